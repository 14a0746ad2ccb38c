"""A Tallyflow job between two ordinary Airflow tasks. Copy this file into a workspace's dags folder."""

from pathlib import Path

import polars as pl
from airflow.sdk import DAG, task

from pipelines.airflow import TallyflowOperator

WORKSPACE = Path(__file__).parents[1]

with DAG("exam_results", schedule=None, params={"term": "spring"}):

    @task
    def export() -> str:
        """Stands for whatever fetches the files."""
        folder = WORKSPACE / "include/data/exams"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "scores.txt").write_text("Ann 71\nAnn 93\nBo 64\nBo absent\n")
        return str(folder)

    averages = TallyflowOperator(
        task_id="averages",
        job="average",
        inputs=export(),
        output="include/output/exams/{{ params.term }}",
        max_rejects=1,
    )

    @task
    def count_pupils(output: str) -> int:
        return len(pl.read_parquet(f"{output}/_report/result.parquet"))

    count_pupils(averages.output)
