"""The buttons on a task's page. The plugin supplies them, so they work while the task still runs."""

from __future__ import annotations

import os
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from airflow.sdk import BaseOperator, BaseOperatorLink, conf

from pipelines.airflow.stage import Stage

DASHBOARD_VARIABLE = "TALLYFLOW_DASHBOARD_URL"
REPORT_TAB = "tallyflow-report"
RESULTS = "tallyflow-overview"
PAGES = "/tallyflow"


def base_url() -> str:
    return (conf.get("api", "base_url", fallback="") or "").rstrip("/")


def base_path() -> str:
    return urlsplit(base_url()).path


def pages_path() -> str:
    return base_path() + PAGES


def output_url(dag_id: str, folder: str) -> str:
    return f"{pages_path()}/dags/{quote(dag_id)}/outputs/{folder}/"


def report_url(dag_id: str, run_id: str) -> str:
    return f"{run_url(dag_id, run_id)}/plugin/{REPORT_TAB}"


def run_url(dag_id: str, run_id: str) -> str:
    return f"{base_url()}/dags/{dag_id}/runs/{quote(run_id, safe='')}"


def results_url() -> str:
    return f"{base_url()}/plugin/{RESULTS}"


def dashboard_url() -> str:
    return os.environ.get(DASHBOARD_VARIABLE, "")


class ReportLink(BaseOperatorLink):
    name = "Report"
    operators: ClassVar[list[type[BaseOperator]]] = [Stage]

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return report_url(ti_key.dag_id, ti_key.run_id)


class DashboardLink(BaseOperatorLink):
    name = "Dask dashboard"
    operators: ClassVar[list[type[BaseOperator]]] = [Stage]

    def get_link(self, operator: BaseOperator, *, ti_key: Any) -> str:
        return dashboard_url()
