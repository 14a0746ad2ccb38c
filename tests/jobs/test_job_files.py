import os
import subprocess
import sys
from pathlib import Path

import pytest
from distributed import LocalCluster

import pipelines
from pipelines.workspace.catalog import load_job

COUNTING = """\
from pipelines import *
job = Job(name="{}", description="Counts", columns={{"n": Whole()}}, measures={{"count": Count()}})
"""


def write_jobs(files):
    for name, code in files.items():
        Path("jobs", name).parent.mkdir(parents=True, exist_ok=True)
        Path("jobs", name).write_text(code)


@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("\ndef broken(:\n", "bad.py:2: SyntaxError"),
        ("\n\nimport absent_library\n", "bad.py:3: ModuleNotFoundError"),
        ("raise SystemExit(3)", "bad.py:1: SystemExit"),
        ("x = 1", "must assign `job = Job(...)`"),
        (COUNTING.format("other"), "name it as its file is named"),
        (COUNTING.format("bad").replace("Count()", "Sum('m')"), "bad.py:2: job 'bad': no column 'm'"),
        (COUNTING.format("bad").replace("measures", "measure"), "unexpected keyword argument 'measure'"),
    ],
)
def test_a_broken_file_hides_no_other_job(command, code, said):
    write_jobs({"bad.py": code, "good.py": COUNTING.format("good")})
    status, listed, complaint = command("jobs")
    assert (status, said in complaint) == (2, True)
    assert [line.split()[0] for line in listed.splitlines()] == ["average", "bad", "cricket", "even_odd", "good"]
    assert said in command("run", "bad")[2]


def test_a_job_may_take_the_name_of_a_built_in_or_a_library(folder):
    write_jobs(
        {"average.py": COUNTING.format("average"), "wave.py": "from wave import Error\n" + COUNTING.format("wave")}
    )
    source = folder({"a.txt": "1\n2\n"})
    assert pipelines.compute("average", source).table.item() == pipelines.compute("wave", source).table.item() == 2


def test_an_edit_to_a_shared_module_is_seen(folder):
    source = folder({"a.txt": "1\n20\n300\n"})
    job = "import polars as pl\nfrom _limits import LEAST\n" + COUNTING.format("big")
    for least, count in ((10, 2), (100, 1)):
        write_jobs(
            {"big.py": job.replace("Count()", "Count(where=pl.col('n') > LEAST)"), "_limits.py": f"LEAST={least}"}
        )
        assert pipelines.compute("big", source).table.item() == count


TRAVELLING = """\
import os
from dataclasses import dataclass

import polars as pl
import _text
from _rules.scores import bonus
from pipelines import *

@dataclass
class Line:
    name: str
    score: int

def mapper(line):
    assert os.getpid() != {pid} and not os.path.exists(__file__)
    parsed = Line(*_text.fields(line))
    yield parsed.name, parsed

def shout(name):
    return _text.loud(name)

mapped = Job(name="far", mapper=mapper, reducer=lambda name, lines: sum(bonus(line.score) for line in lines))
job = Job(
    name="far",
    columns={{"name": Text(), "score": Whole()}},
    key=pl.col("name").map_elements(shout, return_dtype=pl.String),
    measures={{"total": Sum("score")}},
)
"""


def test_a_job_and_its_imports_run_on_workers_that_lack_them(folder):
    code = TRAVELLING.format(pid=os.getpid())
    write_jobs(
        {
            "far.py": code,
            "mapped.py": code + "job = mapped\n",
            "_text.py": "fields = lambda line: (line.split()[0], int(line.split()[1]))\ndef loud(s): return s.upper()",
            "_rules/scores.py": "def bonus(score): return score + 100",
        }
    )
    declared, mapped = load_job(Path("jobs/far.py")), load_job(Path("jobs/mapped.py"))
    Path("jobs").rename("gone")
    source, local = folder({"a.txt": "wu 1\nli 2\nwu 3\n"}), "127.0.0.1"
    with LocalCluster(
        n_workers=0, processes=False, protocol="tcp://", host=local, dashboard_address=f"{local}:0"
    ) as cluster:
        line = [sys.executable, "-m", "distributed.cli.dask_worker", cluster.scheduler_address, "--no-nanny"]
        line += [f"--host={local}", "--no-dashboard", f"--dashboard-address={local}:0"]
        with subprocess.Popen(line, stderr=subprocess.DEVNULL) as worker:
            try:
                tables = [
                    pipelines.compute(j, source, scheduler=cluster.scheduler_address).table for j in (declared, mapped)
                ]
            finally:
                worker.kill()
    assert [table.rows() for table in tables] == [[("LI", 2), ("WU", 4)], [("li", 102), ("wu", 204)]]
