import csv
import gzip
import io
import shlex
from pathlib import Path
from typing import NamedTuple

import pytest

import pipelines
from pipelines.errors import TallyflowError


@pytest.fixture
def compute(folder):
    """Runs a job on one file, `data.txt`, or on {name: content}."""

    def run(job, content, **options):
        files = content if isinstance(content, dict) else {"data.txt": content}
        return pipelines.compute(job, folder(files).name, cache=False, **options)

    return run


@pytest.fixture
def refusal(compute):
    """The message with which such a run fails."""

    def run(job, content, **options):
        with pytest.raises(TallyflowError) as caught:
            compute(job, content, **options)
        return str(caught.value)

    return run


@pytest.fixture
def part_file(folder, command):
    """The part file that the command writes into `out`."""

    def run(job, files, *flags):
        status, _, said = command("run", job, folder(files), "--output", "out", *flags)
        assert status == 0, said
        return Path("out/part-r-00000").read_bytes().decode()

    return run


class Answer(NamedTuple):
    rows: list | None  # None where the run stopped
    said: str


@pytest.fixture
def ask(folder, command):
    """Asks `tallyflow group` about one file, `t.csv`, or {name: content}."""

    def run(flags, files):
        root = folder(files if isinstance(files, dict) else {"t.csv": files})
        status, shown, said = command("group", root.name, *shlex.split(flags), "--format", "csv", "--no-cache")
        assert status in (0, 1, 2)
        return Answer(None if status else [",".join(row) for row in csv.reader(io.StringIO(shown))][1:], said)

    return run


@pytest.fixture(params=["whole", "in blocks", "compressed"])
def ask_each_way(request, ask):
    """The same for one file, in each way that a large one is read."""

    def run(flags, text):
        if request.param == "compressed":
            return ask(flags, {"t.csv.gz": gzip.compress(text.encode())})
        return ask(f"{flags} --block-size {len(text) // 7 + 1 if request.param == 'in blocks' else '1GB'}", text)

    return run
