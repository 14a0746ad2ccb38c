from pathlib import Path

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
