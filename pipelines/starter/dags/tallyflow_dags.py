"""One Airflow DAG for each Tallyflow job, and the overview of them all."""

from pathlib import Path

from pipelines.airflow.dags import build_dags
from pipelines.workspace.settings import Workspace

globals().update(build_dags(Workspace.find(Path(__file__).parents[1])))
