"""Jobs as Airflow DAGs, and their pages in its UI. A DAG file imports only the two names below."""

from pipelines.airflow.dags import build_dags
from pipelines.airflow.job_operator import TallyflowOperator

__all__ = ["TallyflowOperator", "build_dags"]
