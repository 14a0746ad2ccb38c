"""Builds the DAGs: ingest, reduce, publish and report for each job, and one overview."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import operator
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NoReturn

from airflow.sdk import (
    DAG,
    Asset,
    AssetOrTimeSchedule,
    AssetTriggeredTimetable,
    CronTriggerTimetable,
    chain,
    get_parsing_context,
)
from airflow.sdk.exceptions import AirflowTimetableInvalid

from pipelines.airflow import alerts, changes, overview
from pipelines.airflow.arrival import FileArrival
from pipelines.airflow.assets import input_asset, outlet, output_asset
from pipelines.airflow.form import form_fields
from pipelines.airflow.job_run import JobRun, after_failed_run, after_failed_task
from pipelines.airflow.stage import TAG, Stage, failure_text
from pipelines.airflow.state import JobState, Trouble, open_workspace
from pipelines.airflow.timetable import DayTimetable
from pipelines.airflow.watchers import Breakage, Lateness
from pipelines.errors import TallyflowError, UsageError, excerpt, printable
from pipelines.model.job import JOB_NAME
from pipelines.model.options import suggestion
from pipelines.workspace.catalog import LoadedJob, job_files, load_named, stray_settings
from pipelines.workspace.settings import OVERVIEW, SETTINGS_FILE, JobSettings, Workspace

_SETTINGS = "_settings"
_DAYS_AT_ONCE = 4
_LATENESS_SECONDS = 60


def build_dags(folder: Path) -> dict[str, DAG]:
    """The DAGs of the workspace at `folder`. What does not load, or is wrongly set, gets a DAG that shows why."""
    builders: dict[str, Callable[[], DAG]]
    try:
        workspace, slip = open_workspace(folder)
    except UsageError as mistake:
        workspace, slip = Workspace(Workspace.find_root(folder)), mistake
        builders = dict.fromkeys([*job_files(workspace), OVERVIEW], functools.partial(_fail, mistake))
    else:
        builders = {name: functools.partial(_job_dag, workspace, name) for name in job_files(workspace)}
        builders[OVERVIEW] = functools.partial(_overview_dag, workspace)
    if mistakes := [str(slip)] if slip else stray_settings(workspace):
        builders[_SETTINGS] = functools.partial(_fail, UsageError("\n".join(mistakes)))
    if (wanted := get_parsing_context().dag_id) in builders:  # every task parses this file, for its own DAG
        builders = {wanted: builders[wanted]}
    dags = [_or_broken(workspace, name, build) for name, build in builders.items()]
    return {dag.dag_id: dag for dag in dags}


def _job_dag(workspace: Workspace, name: str) -> DAG:
    loaded = load_named(name, workspace)
    settings, names = workspace.settings(name), list(job_files(workspace))
    for leader in settings.after:
        if leader not in names:
            raise UsageError(f"{SETTINGS_FILE}: after names no job: {excerpt(leader)}{suggestion(leader, names)}")
    source = input_asset(name, _arrival(workspace, loaded, settings) if settings.watch else None)
    events = [*map(output_asset, settings.after), *[source] * settings.watch]

    def stage(work: Callable[[JobRun], str | None], **more: Any) -> Stage:
        def step(context: Any) -> str | None:
            with JobState(workspace.state_folder, name).at_work(context["run_id"]):
                return work(JobRun(workspace, loaded, context))

        return Stage(
            task_id=work.__name__,
            root=workspace.root,
            step=step,
            on_failure_callback=lambda context: after_failed_task(workspace, name, context),
            **more,
        )

    # Without days a job has one run at a time, and files that arrive during a run are read by the next.
    more = {
        "max_active_runs": _DAYS_AT_ONCE if settings.daily else 1,
        "params": form_fields(workspace, settings),
        "on_failure_callback": lambda context: after_failed_run(workspace, name, context),
    }
    with _dag(name, loaded.job.description, _schedule(settings, events), **more) as dag:
        chain(
            stage(JobRun.ingest, inlets=[source]),
            stage(JobRun.reduce),
            stage(JobRun.publish, outlets=[outlet(name)]),
            stage(JobRun.report),
        )
    return dag


def _arrival(workspace: Workspace, loaded: LoadedJob, settings: JobSettings) -> FileArrival:
    return FileArrival(
        job=loaded.job.name,
        inputs=list(settings.inputs),
        lookups=list(map(workspace.resolve, changes.lookup_paths(settings.options, loaded.job.lookups))),
        connection=settings.connection,
        settle=settings.settle,
        recipe=changes.recipe(loaded, settings, settings.options),
        state_folder=str(workspace.state_folder),
        zone=settings.zone,
        look_back=settings.look_back if settings.daily else None,
    )


def _overview_dag(workspace: Workspace) -> DAG:
    jobs, freshness = list(filter(JOB_NAME.fullmatch, job_files(workspace))), {}
    for job in jobs:
        with contextlib.suppress(TallyflowError):
            if (settings := workspace.settings(job)).notify and settings.expect.freshness:
                freshness[job] = settings.expect.freshness.total_seconds()
    events = list(map(output_asset, jobs))
    if freshness:
        seconds = min(_LATENESS_SECONDS, min(freshness.values()) / 5)
        events.append(input_asset(OVERVIEW, Lateness(str(workspace.root), list(freshness), seconds)))

    def publish(context: object) -> str:
        for job in jobs:
            alerts.tell(workspace, job)
        return overview.publish(workspace)

    description = "Each job's state and latest result, and the alerts for late jobs"
    schedule = _schedule(workspace.settings(OVERVIEW), events)
    with _dag(OVERVIEW, description, schedule, dag_display_name="overview", max_active_runs=1) as dag:
        Stage(task_id="publish", root=workspace.root, step=publish)
    return dag


def _fail(mistake: TallyflowError) -> NoReturn:
    raise mistake


def _or_broken(workspace: Workspace, name: str, build: Callable[[], DAG]) -> DAG:
    """An error raised from the DAG file would stop every job, so the broken one fails in a DAG of its own."""
    state = JobState(workspace.state_folder, name)
    try:
        dag = build()
    except TallyflowError as caught:
        mistake, reason = caught, failure_text(caught, workspace.root)
    else:
        _note_broken(state, None)
        return dag
    _note_broken(state, reason)

    def fail(context: object) -> NoReturn:
        state.forget_published()  # so that the mended job runs, and turns green
        alerts.tell(workspace, name)
        raise mistake

    digest = hashlib.sha256(printable(name).encode()).hexdigest()[:8]
    dag_id = name if JOB_NAME.fullmatch(name) or name in (OVERVIEW, _SETTINGS) else f"broken.{digest}"
    title = f"{SETTINGS_FILE if name == _SETTINGS else printable(name)} (broken)"
    schedule = AssetTriggeredTimetable(assets=input_asset(dag_id, Breakage(dag_id, reason)), batch_asset_events=True)
    shown = {"dag_display_name": title, "doc_md": f"    {printable(reason)}"}  # indented: not Markdown
    with _dag(dag_id, printable(reason)[:1000], schedule, max_active_runs=1, **shown) as dag:
        Stage(task_id="ingest", root=workspace.root, step=fail)
    dag.tags.add("broken")
    return dag


def _note_broken(state: JobState, reason: str | None) -> None:
    """For the Results page, whose server runs no job file."""
    with contextlib.suppress(OSError):
        if ((known := state.health().broken) and known.cause) != reason:
            with state.changing_health() as health:
                health.broken = Trouble("broken", datetime.now(UTC), reason) if reason else None


def _dag(dag_id: str, description: str, schedule: Any, **more: Any) -> DAG:
    return DAG(
        dag_id, description=description, schedule=schedule, catchup=False, tags={TAG}, auto_register=False, **more
    )


def _schedule(settings: JobSettings, events: list[Asset]) -> Any:
    """Runs at the cron times and on any of the events. Events that wait together share a run, unless each has a day."""
    cron = settings.schedule
    clock: Any = None if cron is None else CronTriggerTimetable(cron, timezone=settings.zone)
    try:
        if clock:
            clock.validate()
    except AirflowTimetableInvalid:
        wanted = 'cron such as "30 6 * * *" or "@daily", or "never"'
        raise UsageError(f"{SETTINGS_FILE}: schedule must be {wanted}, not {cron!r}") from None
    if settings.daily:
        clock = DayTimetable(cron, settings.zone)
    if not events:
        return clock
    any_event = functools.reduce(operator.or_, events)
    if clock is None:
        return AssetTriggeredTimetable(assets=any_event, batch_asset_events=True)
    return AssetOrTimeSchedule(timetable=clock, assets=any_event, batch_asset_events=not settings.daily)
