"""Adds the Report tab, the overview and the tasks' links to Airflow's UI. Airflow finds it by its entry point."""

from __future__ import annotations

from typing import Any
from urllib.parse import urlsplit

from airflow.plugins_manager import AirflowPlugin

from pipelines.airflow.links import REPORT_TAB, DashboardLink, ReportLink, base_url
from pipelines.airflow.stage import TAG

_PREFIX = "/tallyflow"
_PAGES = urlsplit(base_url()).path + _PREFIX


async def pages(scope: Any, receive: Any, send: Any) -> None:
    """Every task loads this plugin, and only the API server should pay for importing FastAPI."""
    from pipelines.airflow.views import app

    await app(scope, receive, send)


class TallyflowPlugin(AirflowPlugin):
    name = "tallyflow"

    def __init__(self) -> None:
        self.fastapi_apps = [{"name": "Tallyflow", "app": pages, "url_prefix": _PREFIX}]
        self.operator_extra_links = [ReportLink(), DashboardLink()]
        self.external_views = [
            {
                "name": "Report",
                "destination": "dag_run",
                "url_route": REPORT_TAB,
                "href": _PAGES + "/dags/{DAG_ID}/runs/{RUN_ID}/",
                "applies_to": {"dag.tags.name": [TAG]},
            },
            {"name": "Results", "destination": "nav", "url_route": "tallyflow-overview", "href": _PAGES + "/overview"},
        ]
