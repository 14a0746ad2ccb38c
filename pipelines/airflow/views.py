"""The pages behind the Report tab. Airflow gives a plugin's routes no login, so each asks for it."""

from __future__ import annotations

import posixpath
from pathlib import Path
from typing import Any

from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity
from airflow.api_fastapi.core_api.security import requires_access_dag
from airflow.configuration import conf
from airflow.models.dagrun import DagRun
from airflow.models.xcom import XComModel, xcom_entity
from airflow.utils.session import create_session
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse

from pipelines.airflow import confinement, overview
from pipelines.airflow.connections import connection_storage
from pipelines.airflow.pages import render
from pipelines.airflow.stage import FAILURE
from pipelines.errors import TallyflowError
from pipelines.sinks import contents, stored
from pipelines.sources.storage import PART, Storage
from pipelines.workspace.settings import Workspace

# These pages share Airflow's origin and show users' text, so no script may run in them.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; img-src data:; frame-src 'self'; "
    "frame-ancestors 'self'; base-uri 'none'; form-action 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_RUN = "/dags/{dag_id}/runs/{run_id}/"
_MAY_SEE_RUNS = [Depends(requires_access_dag("GET", DagAccessEntity.RUN))]

app = FastAPI(openapi_url=None)


@app.exception_handler(TallyflowError)
def _explain(request: Request, problem: TallyflowError) -> Response:
    return _page(render("message.html", heading="This cannot be shown", failure=str(problem)), 404)


@app.get("/overview", dependencies=[Depends(requires_access_dag("GET", DagAccessEntity.RUN, overview.DAG_ID))])
def latest_overview() -> Response:
    unwritten = render("message.html", heading="No overview yet", text="It is written when a job first publishes.")
    return _page(overview.read(_workspace()) or unwritten)


@app.get(_RUN, dependencies=_MAY_SEE_RUNS)
def report_tab(dag_id: str, run_id: str) -> Response:
    with create_session() as session:
        if not (runs := DagRun.find(dag_id=dag_id, run_id=run_id, session=session)):
            raise HTTPException(404, "No such run")
        state = runs[0].state
    if dag_id == overview.DAG_ID and state == "success":
        return latest_overview()
    if dag_id != overview.DAG_ID and (published := _published(dag_id, run_id)):
        names = [contents.CSV, contents.PARQUET, PART, contents.SUMMARY]
        names += [contents.REJECTS] if stored.read_summary(*published)["records"]["rejected"] else []
        return _page(render("tab.html", downloads=list(map(posixpath.basename, names))))
    failure = _xcom(dag_id, run_id, FAILURE)
    if state == "failed":
        text = "Nothing was published." if failure else "It was stopped, or a task died. The tasks' logs say more."
        return _page(render("message.html", heading="The run failed", text=text, failure=failure))
    if state == "success":
        text = "No file or setting had changed since the last published run."
        return _page(render("message.html", heading="Nothing was published", text=text))
    return _page(render("message.html", heading="The run is under way", failure=failure, refresh=True))


@app.get(_RUN + "{name}", dependencies=_MAY_SEE_RUNS)
def output_file(dag_id: str, run_id: str, name: str) -> Response:
    if not (published := _published(dag_id, run_id)):
        raise HTTPException(404, "The run has published nothing")
    output, storage = published
    content = stored.read_file(output, name, storage)
    if name == posixpath.basename(contents.REPORT):
        return _page(content)
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{name}"'}
    return Response(content, media_type="application/octet-stream", headers=headers)


def _page(html: str | bytes, status: int = 200) -> Response:
    return HTMLResponse(html, status, _HEADERS)


def _workspace() -> Workspace:
    return Workspace.find(Path(conf.get_mandatory_value("core", "dags_folder")).parent)


def _published(dag_id: str, run_id: str) -> tuple[str, Storage] | None:
    if (output := _xcom(dag_id, run_id, "return_value", "publish")) is None:
        return None
    workspace = _workspace()
    settings = workspace.settings(dag_id)
    confinement.check_published(output, workspace, settings)
    return output, connection_storage(settings.connection)


def _xcom(dag_id: str, run_id: str, key: str, task_id: str | None = None) -> Any:
    query = XComModel.get_many(dag_ids=dag_id, run_id=run_id, task_ids=task_id, key=key)
    with create_session() as session:
        return session.scalar(query.with_only_columns(xcom_entity(query).value).limit(1))
