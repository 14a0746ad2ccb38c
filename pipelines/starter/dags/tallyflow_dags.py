"""One Airflow DAG for each Tallyflow job, and the overview of them all."""

from pathlib import Path

from pipelines.airflow import build_dags

globals().update(build_dags(Path(__file__).parents[1]))
