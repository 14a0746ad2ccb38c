"""The Results page and the pages behind the Report tab. Airflow gives a plugin's routes no login, so each asks."""

from __future__ import annotations

import posixpath
import re
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import quote, urlencode

from airflow.api_fastapi.app import get_auth_manager
from airflow.api_fastapi.auth.managers.models.resource_details import DagAccessEntity, DagDetails
from airflow.api_fastapi.core_api.security import get_user
from airflow.configuration import conf
from airflow.models.dag import DagModel
from fastapi import APIRouter, Depends, FastAPI, HTTPException, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse, StreamingResponse

from pipelines.airflow import history, links, overview
from pipelines.airflow.history import Outcome, Output
from pipelines.airflow.pages import SCRIPT_HASH, render
from pipelines.airflow.stage import failure_text
from pipelines.airflow.state import open_workspace
from pipelines.errors import TallyflowError, UsageError
from pipelines.report.rows import render_rows
from pipelines.sinks import contents, stored
from pipelines.sources.storage import RUN_FOLDER
from pipelines.workspace.catalog import job_files, stray_settings
from pipelines.workspace.settings import OVERVIEW, Workspace

# These pages share Airflow's origin and show users' text, so no script but our own may run in them.
_HEADERS = {
    "Content-Security-Policy": f"default-src 'none'; script-src '{SCRIPT_HASH}'; style-src 'unsafe-inline'; "
    "img-src data:; frame-src 'self'; frame-ancestors 'self'; base-uri 'none'; form-action 'self'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}
_ZIP = "all.zip"

User = Annotated[Any, Depends(get_user)]

app = FastAPI(openapi_url=None)
outputs = APIRouter()


@app.exception_handler(TallyflowError)
def _explain(request: Request, problem: TallyflowError) -> Response:
    return _message(Outcome("This cannot be shown", failure=failure_text(problem, _workspace()[0].root)), 404)


@app.exception_handler(HTTPException)
def _refuse(request: Request, refusal: HTTPException) -> Response:
    """A browser without a valid login goes to the login page, and comes back."""
    logged_out = refusal.status_code == 401 or refusal.detail == "Invalid JWT token"
    if logged_out and "text/html" in request.headers.get("accept", ""):
        back = quote(request.url.path) + f"?{request.url.query}".rstrip("?")
        return RedirectResponse(f"{links.base_path()}/api/v2/auth/login?{urlencode({'next': back})}")
    return _message(Outcome(refusal.detail), refusal.status_code)


@app.get("/overview")
def results(user: User) -> Response:
    workspace, slip = _workspace()
    jobs = {job: history.activity(job) for job in job_files(workspace) if _may_see(user, job)}
    mistakes = [failure_text(slip, workspace.root)] if slip else stray_settings(workspace)
    shown = {"mistakes": mistakes, "slip": slip} if _may_see(user, OVERVIEW) else {}
    return _page(overview.page(workspace, jobs, live=True, **shown))


def _outcome(request: Request, dag_id: str, user: User) -> Outcome:
    """Of a DAG run, or of a folder in the job's output root, whoever wrote that."""
    if not _may_see(user, dag_id):
        raise HTTPException(403, "You may not see this job's results")
    workspace, _ = _workspace()
    if (folder := request.path_params.get("folder")) is None:
        if outcome := history.outcome(workspace, dag_id, request.path_params["run_id"]):
            return outcome
    elif dag_id in job_files(workspace) and (RUN_FOLDER.fullmatch(folder) or re.fullmatch(r"day=[0-9-]{10}", folder)):
        settings, storage = history.job_storage(workspace, dag_id)
        return Outcome(output=Output(f"{settings.output_root.rstrip('/')}/{folder}", storage))
    raise HTTPException(404, "No such run")


def _output(outcome: Annotated[Outcome, Depends(_outcome)]) -> Output:
    if outcome.output is None:
        raise HTTPException(404, outcome.heading)
    return outcome.output


@app.get(f"/dags/{OVERVIEW}/runs/{{run_id}}/")
def overview_tab(user: User) -> Response:
    return results(user)


@outputs.get("/")
def report_tab(outcome: Annotated[Outcome, Depends(_outcome)]) -> Response:
    if outcome.output is None:
        return _message(outcome)
    return _page(render("tab.html", outcome=outcome, downloads=stored.file_names(*outcome.output), archive=_ZIP))


@outputs.get("/rows")
def rows(output: Annotated[Output, Depends(_output)], find: str = "", page: int = 1) -> Response:
    return _page(render_rows(stored.open_result(*output), find, page))


@outputs.get("/{name}")
def output_file(dag_id: str, name: str, output: Annotated[Output, Depends(_output)]) -> Response:
    if name == posixpath.basename(contents.REPORT):
        return _page(stored.read_file(output.location, name, output.storage))
    if name == _ZIP:
        chunks, name = stored.stream_zip(*output), f"{dag_id}-{posixpath.basename(output.location)}.zip"
    else:
        chunks = stored.stream_file(output.location, name, output.storage)
    headers = _HEADERS | {"Content-Disposition": f'attachment; filename="{quote(name, safe="=")}"'}
    return StreamingResponse(chunks, media_type="application/octet-stream", headers=headers)


app.include_router(outputs, prefix="/dags/{dag_id}/runs/{run_id}")
app.include_router(outputs, prefix="/dags/{dag_id}/outputs/{folder}")


def _may_see(user: Any, dag_id: str) -> bool:
    """A result is data that the DAG's tasks made, as an XCom is, so it takes that right too."""
    details = DagDetails(id=dag_id, team_name=DagModel.get_team_name(dag_id))
    return all(
        get_auth_manager().is_authorized_dag(method="GET", user=user, access_entity=entity, details=details)
        for entity in (DagAccessEntity.RUN, DagAccessEntity.XCOM)
    )


def _page(html: str | bytes, status: int = 200) -> Response:
    return HTMLResponse(html, status, _HEADERS)


def _message(outcome: Outcome, status: int = 200) -> Response:
    return _page(render("message.html", outcome=outcome, refresh=2 * outcome.under_way), status)


def _workspace() -> tuple[Workspace, UsageError | None]:
    start = Path(conf.get_mandatory_value("core", "dags_folder")).parent
    try:
        return open_workspace(start)
    except UsageError as slip:
        return Workspace(Workspace.find_root(start)), slip
