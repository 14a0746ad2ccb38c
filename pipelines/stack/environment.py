"""The environment variables that set up Airflow and Dask for a workspace."""

from __future__ import annotations

import os
from pathlib import Path

from pipelines.errors import UsageError
from pipelines.stack.credentials import USER, Credentials, private_folder
from pipelines.workspace.settings import HOME_VARIABLE, Workspace

SPILL = "spill"

# Tasks are forked from a process that has imported these. None may start a thread when it is imported.
_PRELOADED = (
    "airflow.executors.local_executor",
    "airflow.sdk.execution_time.task_runner",
    "airflow.dag_processing.dagbag",
    "dask.bag",
    "distributed",
    "numba",
    "polars",
    "pyarrow.parquet",
    "pipelines.airflow",
    "pipelines.execution.run",
    "pipelines.sinks.output",
)
_CHATTY = (
    "http.access",
    "airflow.api_fastapi",
    "airflow.dag_processing",
    "airflow.serialization",
    "airflow.models.dag",
    "py.warnings",
)

# A variable of the same name in the user's environment wins over these.
_DEFAULTS = {
    "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": f"{USER}:admin",
    "AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION": "False",
    "AIRFLOW__CORE__HOSTNAME_CALLABLE": "socket.gethostname",
    "AIRFLOW__CORE__PARALLELISM": "4",
    "AIRFLOW__SCHEDULER__MP_START_METHOD": "forkserver",
    "AIRFLOW__SCHEDULER__MP_FORKSERVER_PRELOAD": ",".join(_PRELOADED),
    "AIRFLOW__SCHEDULER__SCHEDULER_IDLE_SLEEP_TIME": "0.1",
    "AIRFLOW__DATABASE__SQL_ALCHEMY_CONNECT_ARGS": "pipelines.stack.sqlite_write_lock.CONNECT_ARGS",
    "AIRFLOW__DATABASE__SQL_ALCHEMY_CONNECT_ARGS_ASYNC": "pipelines.stack.sqlite_write_lock.CONNECT_ARGS",
    # A task learns at its next heartbeat that it was marked failed.
    "AIRFLOW__WORKERS__MIN_HEARTBEAT_INTERVAL": "2",
    # What a stopped scheduler or triggerer was doing is soon taken up by the next one.
    "AIRFLOW__SCHEDULER__ORPHANED_TASKS_CHECK_INTERVAL": "15",
    "AIRFLOW__TRIGGERER__TRIGGERER_HEALTH_CHECK_THRESHOLD": "15",
    # A new job file or setting shows when the DAG file is next parsed.
    "AIRFLOW__DAG_PROCESSOR__MIN_FILE_PROCESS_INTERVAL": "15",
    "AIRFLOW__DAG_PROCESSOR__REFRESH_INTERVAL": "15",
    "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
    # The components' own logs are not rotated, so they must not grow while nothing happens.
    "AIRFLOW__LOGGING__NAMESPACE_LEVELS": " ".join(f"{logger}=ERROR" for logger in _CHATTY),
    "AIRFLOW__DAG_PROCESSOR__PRINT_STATS_INTERVAL": "0",
}


def find_workspace() -> Workspace:
    """Its folders only. A slip in its settings must not keep the pages that show the slip from starting."""
    workspace = Workspace(Workspace.find_root())
    if not workspace.dags_folder.is_dir():
        raise UsageError(f"{workspace.root} has no dags folder; make a workspace with `tallyflow init`")
    return workspace


def airflow_home(workspace: Workspace, home: Path) -> dict[str, str]:
    """Enough for an Airflow that keeps its state in `home` and sees the workspace's DAGs only."""
    return {
        HOME_VARIABLE: str(workspace.root),
        "AIRFLOW_HOME": str(private_folder(home)),
        "AIRFLOW__CORE__DAGS_FOLDER": str(workspace.dags_folder),
        "AIRFLOW__CORE__LOAD_EXAMPLES": "False",
    }


def stack_environment(workspace: Workspace, credentials: Credentials) -> dict[str, str]:
    """What every component shares, apart from addresses."""
    keys = {
        "AIRFLOW__CORE__FERNET_KEY": credentials.key("fernet", 32),
        "AIRFLOW__API__SECRET_KEY": credentials.key("api"),
        "AIRFLOW__API_AUTH__JWT_SECRET": credentials.key("jwt"),
    }
    fixed = {
        "AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_PASSWORDS_FILE": str(credentials.logins),
        "DASK_TEMPORARY_DIRECTORY": str(private_folder(workspace.state_folder / SPILL)),
        "DASK_DISTRIBUTED__COMM__TLS__CA_FILE": str(credentials.dask_certificate),
    }
    for role in ("CLIENT", "SCHEDULER", "WORKER"):
        fixed[f"DASK_DISTRIBUTED__COMM__TLS__{role}__CERT"] = str(credentials.dask_certificate)
    return _DEFAULTS | keys | dict(os.environ) | airflow_home(workspace, workspace.state_folder / "airflow") | fixed
