"""Adds the Report tab, the overview and the tasks' links to Airflow's UI. Airflow finds it by its entry point."""

from __future__ import annotations

from typing import Any

from airflow.plugins_manager import AirflowPlugin

from pipelines.airflow import links
from pipelines.airflow.stage import TAG
from pipelines.airflow.timetable import DayTimetable


async def pages(scope: Any, receive: Any, send: Any) -> None:
    """Every task loads this plugin, and only the API server should pay for importing FastAPI."""
    from pipelines.airflow.views import app

    await app(scope, receive, send)


class TallyflowPlugin(AirflowPlugin):
    name = "tallyflow"

    def __init__(self) -> None:
        self.fastapi_apps = [{"name": "Tallyflow", "app": pages, "url_prefix": links.PAGES}]
        self.operator_extra_links = [links.ReportLink(), links.DashboardLink()]
        self.timetables = [DayTimetable]
        self.external_views = [
            {
                "name": "Report",
                "destination": "dag_run",
                "url_route": links.REPORT_TAB,
                "href": links.pages_path() + "/dags/{DAG_ID}/runs/{RUN_ID}/",
                "applies_to": {"dag.tags.name": [TAG]},
            },
            {
                "name": "Results",
                "destination": "nav",
                "nav_top_level": True,
                "url_route": links.RESULTS,
                "href": links.pages_path() + "/overview",
            },
        ]
        if links.dashboard_url():
            self.external_views.append(
                {"name": "Dask", "destination": "nav", "nav_top_level": True, "href": links.dashboard_url()}
            )
