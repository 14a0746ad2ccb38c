"""Runs the built-in jobs' DAGs through Airflow on a local Dask cluster, and prints their results."""

from __future__ import annotations

import os
import sys
import traceback
from typing import Any, TextIO

import pipelines
from pipelines.errors import TallyflowError
from pipelines.sinks import stored, terminal
from pipelines.sources.storage import Storage
from pipelines.stack.environment import airflow_home, find_workspace
from pipelines.stack.upgrade import upgrade_dag_files, upgrade_database
from pipelines.workspace.settings import Workspace

JOBS = ("cricket", "average", "even_odd")


def main(out: TextIO, err: TextIO) -> None:
    workspace = find_workspace()
    home = workspace.state_folder / "demo"
    # The demo must never touch the database of an Airflow that the user has set up.
    for name in [name for name in os.environ if name.startswith("AIRFLOW_")]:
        del os.environ[name]
    os.environ |= airflow_home(workspace, home)
    print(f"Running {len(JOBS)} DAGs through Airflow on a local Dask cluster. The log is {home}/demo.log", file=err)
    with (home / "demo.log").open("w") as log:
        # By file descriptor and for good, because Airflow and Dask log until the process has ended.
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    from airflow.utils import db

    upgrade_dag_files(workspace.dags_folder)
    db.initdb()
    upgrade_database()
    with pipelines.cluster():
        for job in JOBS:
            result = stored.open_result(_run_dag(workspace, job), Storage())
            print(f"\n== {job}: {result.account.description} ==\n\n{terminal.plain_text(result)}", file=out)


def _run_dag(workspace: Workspace, job: str) -> str:
    from airflow.dag_processing.dagbag import DagBag

    from pipelines.airflow.stage import FAILURE

    bag = DagBag(workspace.dags_folder)
    if job not in bag.dags:
        raise TallyflowError("\n".join([f"{workspace.dags_folder} has no DAG {job}", *bag.import_errors.values()]))
    dag: Any = bag.dags[job]
    tasks = dag.test(logical_date=None).get_task_instances()
    for task in tasks:
        if task.state == "failed":
            raise TallyflowError(f"{job}: {task.xcom_pull(task.task_id, key=FAILURE)}")
    return tasks[0].xcom_pull("publish")


if __name__ == "__main__":
    with open(os.dup(1), "w", buffering=1) as out, open(os.dup(2), "w", buffering=1) as err:
        try:
            main(out, err)
        except Exception as failure:
            print(f"error: {failure}" if isinstance(failure, TallyflowError) else traceback.format_exc(), file=err)
            sys.exit(1)
