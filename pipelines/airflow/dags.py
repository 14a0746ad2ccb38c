"""Builds the DAGs: ingest, reduce, publish and report for each job, and one overview."""

from __future__ import annotations

import functools
import hashlib
import operator
from collections.abc import Callable
from typing import Any, NoReturn

from airflow.sdk import (
    DAG,
    Asset,
    AssetOrTimeSchedule,
    AssetTriggeredTimetable,
    AssetWatcher,
    CronTriggerTimetable,
    chain,
)
from airflow.sdk.exceptions import AirflowTimetableInvalid

from pipelines.airflow import overview
from pipelines.airflow.arrival import FileArrival
from pipelines.airflow.assets import input_asset, output_asset
from pipelines.airflow.form import form_fields
from pipelines.airflow.job_run import JobRun
from pipelines.airflow.stage import TAG, Stage
from pipelines.errors import TallyflowError, UsageError, excerpt, printable
from pipelines.model.job import JOB_NAME, Job
from pipelines.model.options import suggestion
from pipelines.workspace.catalog import all_jobs, job_files
from pipelines.workspace.settings import SETTINGS_FILE, Workspace


def build_dags(workspace: Workspace) -> dict[str, DAG]:
    """A job that does not load, or whose settings are wrong, gets a DAG that shows why."""
    dags = [_or_broken(name, functools.partial(_job_dag, workspace, job)) for name, job in all_jobs(workspace).items()]
    dags.append(_or_broken(overview.DAG_ID, functools.partial(_overview_dag, workspace)))
    return {dag.dag_id: dag for dag in dags}


def _job_dag(workspace: Workspace, job: Job | TallyflowError) -> DAG:
    if isinstance(job, TallyflowError):
        raise job
    settings, names = workspace.settings(job.name), list(job_files(workspace))
    for name in settings.after:
        if name not in names:
            raise UsageError(f"{SETTINGS_FILE}: after names no job: {excerpt(name)}{suggestion(name, names)}")
    events = [output_asset(name) for name in settings.after]
    if settings.watch:
        trigger = FileArrival(job.name, list(settings.inputs), settings.connection, settings.settle)
        events.append(input_asset(job.name, [AssetWatcher(name=f"{job.name} files", trigger=trigger)]))
    source = events[-1] if settings.watch else input_asset(job.name)

    def stage(work: Callable[[JobRun], str | None], **more: Any) -> Stage:
        return Stage(task_id=work.__name__, work=lambda context: work(JobRun(workspace, job, context)), **more)

    schedule = _schedule(settings.schedule, events)
    with _dag(job.name, job.description, schedule=schedule, params=form_fields(workspace, settings)) as dag:
        chain(
            stage(JobRun.ingest, inlets=[source]),
            stage(JobRun.reduce),
            stage(JobRun.publish, inlets=[source], outlets=[output_asset(job.name)]),
            stage(JobRun.report),
        )
    return dag


def _overview_dag(workspace: Workspace) -> DAG:
    outputs = [output_asset(name) for name in job_files(workspace) if JOB_NAME.fullmatch(name)]
    schedule = _schedule(workspace.settings(overview.DAG_ID).schedule, outputs)
    description = "Each job's latest result, its change, and its runs over time"
    with _dag(overview.DAG_ID, description, schedule=schedule, dag_display_name="overview") as dag:
        Stage(task_id="publish", work=lambda context: overview.publish(workspace))
    return dag


def _or_broken(name: str, build: Callable[[], DAG]) -> DAG:
    """An error raised from the DAG file would stop every job, so the broken one fails in a DAG of its own."""
    try:
        return build()
    except TallyflowError as caught:
        mistake = caught

    def fail(context: object) -> NoReturn:
        raise mistake

    usable = JOB_NAME.fullmatch(name) or name == overview.DAG_ID
    dag_id = name if usable else "broken." + hashlib.sha256(printable(name).encode()).hexdigest()[:8]
    reason = printable(str(mistake))
    shown = {"dag_display_name": f"{printable(name)} (broken)", "doc_md": f"    {reason}"}  # indented: not Markdown
    with _dag(dag_id, reason[:1000], schedule="@daily", **shown) as dag:
        Stage(task_id="ingest", work=fail)
    dag.tags.add("broken")
    return dag


def _dag(dag_id: str, description: str, schedule: Any, **more: Any) -> DAG:
    return DAG(
        dag_id,
        description=description,
        schedule=schedule,
        catchup=False,
        max_active_runs=1,  # files that arrive during a run are read by the next
        tags={TAG},
        auto_register=False,
        **more,
    )


def _schedule(cron: str | None, events: list[Asset]) -> Any:
    """Runs at the cron times and on any of the events. Events that wait together share a run."""
    clock = None if cron is None else CronTriggerTimetable(cron, timezone="UTC")
    try:
        if clock:
            clock.validate()
    except AirflowTimetableInvalid:
        wanted = 'cron such as "30 6 * * *" or "@daily", or "never"'
        raise UsageError(f"{SETTINGS_FILE}: schedule must be {wanted}, not {cron!r}") from None
    if not events:
        return clock
    any_event = functools.reduce(operator.or_, events)
    if clock is None:
        return AssetTriggeredTimetable(assets=any_event, batch_asset_events=True)
    return AssetOrTimeSchedule(timetable=clock, assets=any_event, batch_asset_events=True)
