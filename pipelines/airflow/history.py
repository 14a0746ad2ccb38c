"""What became of a run, from Airflow's database, the run's record and the output folder as it now is."""

from __future__ import annotations

import contextlib
from typing import Any, NamedTuple

from airflow.models.dag import DagModel
from airflow.models.dagrun import DagRun
from airflow.models.xcom import XComModel, xcom_entity
from airflow.utils.session import create_session
from sqlalchemy import select

from pipelines.airflow import confinement, status
from pipelines.airflow.connections import connection_storage
from pipelines.airflow.overview import Activity
from pipelines.airflow.stage import FAILURE
from pipelines.airflow.state import JobState, Publication, identity
from pipelines.errors import TallyflowError
from pipelines.sinks import stored
from pipelines.sinks.single_file import is_single_file
from pipelines.sources.storage import Storage
from pipelines.workspace.days import is_complete
from pipelines.workspace.settings import JobSettings, Workspace

_UNDER_WAY = ("queued", "running")
_SEARCHED_RUNS = 20


class Output(NamedTuple):
    location: str
    storage: Storage


class Outcome(NamedTuple):
    """With an `output`, the text is a notice above the report. Without one, it says why there is none."""

    heading: str = ""
    text: str = ""
    failure: str | None = None
    output: Output | None = None
    under_way: bool = False


def activity(dag_id: str) -> Activity:
    runs = select(DagRun.run_id, DagRun.state).where(DagRun.dag_id == dag_id).order_by(DagRun.id.desc()).limit(1)
    with create_session() as session:
        paused = session.scalar(select(DagModel.is_paused).where(DagModel.dag_id == dag_id))
        running = session.scalar(runs.where(DagRun.state.in_(_UNDER_WAY)))
        latest, state = session.execute(runs).first() or (None, None)
    return Activity(bool(paused), running, latest, state)


def job_storage(workspace: Workspace, job: str) -> tuple[JobSettings, Storage]:
    """A wrong setting that has no say in where the outputs are must not close them."""
    table = workspace.stored.get("jobs", {}).get(job, {})
    place = {name: table[name] for name in ("output_root", "connection") if isinstance(table, dict) and name in table}
    settings = Workspace(workspace.root, {**workspace.stored, "jobs": {job: place}}).settings(job)
    return settings, connection_storage(settings.connection)


def outcome(workspace: Workspace, dag_id: str, run_id: str) -> Outcome | None:
    """None if there is no such run."""
    with create_session() as session:
        if not (runs := DagRun.find(dag_id=dag_id, run_id=run_id, session=session)):
            return None
        state, ended = runs[0].state, runs[0].end_date
        skipped = any(task.state == "skipped" for task in runs[0].get_task_instances(session=session))
    record, failure = JobState(workspace.state_folder, dag_id).run(run_id), _xcom(dag_id, run_id, FAILURE)
    # A run from before there were records has only this.
    location = record.published.place if record.published else _xcom(dag_id, run_id, "return_value", "publish")
    if location is None and record.publishing is None:
        return _unpublished(state, failure, skipped, record.skipped)

    settings, storage = job_storage(workspace, dag_id)
    if record.publishing and (found := _search(record.publishing, storage)):
        location = found
    elif location is None:
        return _unpublished(state, failure, skipped, record.skipped)
    else:
        if not record.published:
            confinement.check_published(location, workspace, settings)
        shown = workspace.shown(location)
        if is_single_file(location):
            return Outcome("The run wrote one file", f"It is {shown}. Only an output folder has a report.")
        if not is_complete(location, storage):
            return Outcome("The output is gone", f"The run published {shown}, which has since been removed.")
        account = stored.read_account(location, storage)
        is_later = ended is not None and status.started(account) > ended
        if identity(account) != record.published.identity if record.published else is_later:
            when = f"{status.started(account):%Y-%m-%d %H:%M:%S} UTC"
            return Outcome("The output was replaced", f"The run published {shown}. A run of {when} has replaced it.")
    notice = "A trial: it is not the job's latest, and started no follower." if record.trial else ""
    if state == "failed":
        notice = "The run published this, and then " + ("failed." if failure else "was stopped.")
    return Outcome(text=notice, failure=failure, output=Output(location, storage))


def _unpublished(state: str, failure: str | None, skipped: bool, reason: str | None) -> Outcome:
    if state in _UNDER_WAY:
        return Outcome("The run is under way", failure=failure, under_way=True)
    if state == "failed":
        text = "Nothing was published." if failure else "It was stopped, or a task died, before it had published."
        return Outcome("The run failed", text, failure)
    if failure:
        return Outcome("Nothing was published", "The run failed, and was then marked as a success.", failure)
    if skipped and reason:
        return Outcome("Nothing was published", reason)
    return Outcome(
        "Nothing was published", "The run was skipped." if skipped else "It was marked as a success by hand."
    )


def _search(planned: Publication, storage: Storage) -> str | None:
    """The output of a task that ended, or is still at work, between noting its plan and its success."""
    if is_single_file(planned.place):
        return None
    for location in (planned.place, *reversed(stored.good_runs(planned.place, storage)[-_SEARCHED_RUNS:])):
        with contextlib.suppress(TallyflowError):
            if is_complete(location, storage) and identity(stored.read_account(location, storage)) == planned.identity:
                return location
    return None


def _xcom(dag_id: str, run_id: str, key: str, task_id: str | None = None) -> Any:
    query = XComModel.get_many(dag_ids=dag_id, run_id=run_id, task_ids=task_id, key=key)
    with create_session() as session:
        return session.scalar(query.with_only_columns(xcom_entity(query).value).limit(1))
