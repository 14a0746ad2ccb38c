"""How long a user of `tallyflow up` waits."""

from __future__ import annotations

import shutil
import statistics
import tempfile
import time
from datetime import datetime
from pathlib import Path

from benchmarks import features
from benchmarks.timing import header, row
from benchmarks.workloads import JOBS
from tests.airflow.stack import FINISHED, Stack, make_workspace, part, running, until

TRIGGER_TARGET, DROP_TARGET = 5, 30
_REPEATS = 5
_ORDERS_JOB = """
from pipelines import Job, Number, Sum, Text

job = Job(name="by_{0}", columns={{"{0}": Text(), "decimal": Number()}}, key="{0}", measures={{"sum": Sum("decimal")}})
"""


def time_dag_run(stack: Stack, job: str, folder: Path, **form: object) -> float:
    """Seconds from a trigger to the run's success, with no cache. `folder` must lie in the stack's data_roots."""
    _wait_until_idle(stack)
    began = time.time()
    run = stack.airflow.succeeded(job, input=[str(folder)], cache=False, **form)
    return datetime.fromisoformat(run["end_date"]).timestamp() - began


def time_file_drop(stack: Stack, number: int) -> float:
    """Seconds from writing a file into the input of `average` to a published result that holds its record."""
    _wait_until_idle(stack)
    began = time.time()
    (stack.root / f"include/data/average/dropped{number}.txt").write_text(f"Dropped{number} 50\n")
    until(lambda: f"Dropped{number}\t50" in part(stack.root / "include/output/average/latest"))
    return time.time() - began


def _wait_until_idle(stack: Stack) -> None:
    def is_idle() -> bool:
        time.sleep(2)  # the overview's run follows a job's
        return all(run["state"] in FINISHED for run in stack.airflow.runs("~"))

    until(is_idle)


def _show(what: str, seconds: list[float], target: int) -> None:
    spread = f"{min(seconds):.1f} to {max(seconds):.1f} over {len(seconds)} runs"
    print(f"{what}: median {statistics.median(seconds):.1f} s ({spread}); target {target} s", flush=True)


def _time_formats(stack: Stack) -> None:
    header("Input", "DAG run", f"On {features.FEW_ROWS:,} rows")
    (folder := stack.root / "include/data/orders").mkdir()
    for feature in features.READING:
        form = feature.all_options()
        if "lookup" in form:
            form = {"lookup": f"{shutil.copy(features.shops_file(), folder)} ON shop"}
        files = (Path(shutil.copy(feature.file(rows), folder)) for rows in (features.ROWS, features.FEW_ROWS))
        row(feature.name, *(time_dag_run(stack, f"by_{feature.by}", file, **form) for file in files))


def dags() -> None:
    jobs = {f"jobs/by_{key}.py": _ORDERS_JOB.format(key) for key in ("shop", "region")}
    with tempfile.TemporaryDirectory() as folder, running(make_workspace(Path(folder), files=jobs)) as stack:
        until(stack.airflow.dags)
        stack.airflow.nth_run("average", 1)  # the samples' own arrival warms the system
        samples = stack.root / "include/data/average"
        _show("trigger to success", [time_dag_run(stack, "average", samples) for _ in range(_REPEATS)], TRIGGER_TARGET)
        _show("file drop to published", [time_file_drop(stack, number) for number in range(3)], DROP_TARGET)
        for work in JOBS:
            large = shutil.copytree(work.data.folder(), stack.root / "include/data/large")
            seconds = statistics.median(time_dag_run(stack, str(work.job), large) for _ in range(3))
            print(f"{work.job} on {work.data.megabytes:g} MB: {seconds:.1f} s", flush=True)
            shutil.rmtree(large)
        _time_formats(stack)
