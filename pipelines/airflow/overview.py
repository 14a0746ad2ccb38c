"""One page on all jobs, worst first: each one's state, its latest result, and its runs or days over time."""

from __future__ import annotations

import contextlib
import posixpath
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime
from typing import Any, NamedTuple

from pipelines.airflow import status
from pipelines.airflow.connections import connection_storage
from pipelines.airflow.difference import change
from pipelines.airflow.pages import render
from pipelines.airflow.stage import failure_text
from pipelines.airflow.state import JobState, Trouble
from pipelines.errors import TallyflowError, printable
from pipelines.model.summary import Summary
from pipelines.report.text import shortened, shown_rows
from pipelines.sinks import stored
from pipelines.sources.storage import Storage, is_url, redacted
from pipelines.workspace import days
from pipelines.workspace.catalog import job_files
from pipelines.workspace.settings import OVERVIEW, JobSettings, Workspace

_STATES = ("broken", "failing", "late", "running", "fine", "new")
_SHOWN_RUNS = 20
_SHOWN_DAYS = 60
_SHOWN_ROWS = 10
_COMPARED_ROWS = 200_000
_REQUESTS_AT_ONCE = 8


class Activity(NamedTuple):
    """What Airflow knows of a job's DAG."""

    paused: bool
    running: str | None
    latest: str | None
    latest_state: str | None


def page(workspace: Workspace, jobs: Mapping[str, Activity | None], **more: object) -> str:
    sections = [_section(workspace, job, activity) for job, activity in jobs.items()]
    sections.sort(key=lambda section: (_STATES.index(section["state"]), section["name"]))
    return render("overview.html", jobs=sections, written=datetime.now(UTC), **more)


def publish(workspace: Workspace) -> str:
    """The page as a file, with every job and no links."""
    content, settings = page(workspace, dict.fromkeys(job_files(workspace))), workspace.settings(OVERVIEW)
    location, storage = f"{settings.output_root.rstrip('/')}/overview.html", connection_storage(settings.connection)
    with storage.failures("write", location):
        system, path = storage.locate(location)
        if not is_url(location):  # in a store, this would make the bucket
            system.makedirs(posixpath.dirname(path), exist_ok=True)
        system.pipe_file(draft := f"{posixpath.dirname(path)}/.{uuid.uuid4().hex}", content.encode())
        system.mv(draft, path)
    return redacted(location)


def _section(workspace: Workspace, job: str, activity: Activity | None) -> dict[str, Any]:
    """A job whose outputs cannot be read says so, and hides no other."""
    troubles = status.troubles(workspace, job, JobState(workspace.state_folder, job).health())
    section: dict[str, Any] = {"name": printable(job), "activity": activity, "troubles": troubles}
    try:
        settings = workspace.settings(job)
        storage = connection_storage(settings.connection)
        if settings.daily:
            section["days"] = _days(settings, storage, troubles)
            outputs = [day["output"] for day in section["days"] if day["account"]]
        else:
            outputs = stored.good_runs(settings.output_root, storage)[-_SHOWN_RUNS:]
            accounts = zip(outputs, _accounts(outputs, storage), strict=True)
            section["runs"] = [_figures(output, account) for output, account in accounts if account][::-1]
        if outputs:
            section |= _latest(outputs[-2:], storage)
    except TallyflowError as problem:
        if not (troubles and troubles[0].kind == "broken"):
            section["problem"] = failure_text(problem, workspace.root)
    states = ["failing" if trouble.kind == "check" else trouble.kind for trouble in troubles]
    states += ["broken"] * ("problem" in section) + ["running"] * bool(activity and activity.running)
    return section | {"state": min([*states, "fine" if "latest" in section else "new"], key=_STATES.index)}


def _accounts(outputs: list[str], storage: Storage) -> list[Summary | None]:
    """None for an output that is incomplete or damaged."""

    def account(output: str) -> Summary | None:
        with contextlib.suppress(TallyflowError):
            return stored.read_account(output, storage) if days.is_complete(output, storage) else None
        return None

    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
        return list(pool.map(account, outputs))


def _figures(output: str, account: Summary) -> dict[str, Any]:
    return {
        "folder": posixpath.basename(output),
        "started": status.started(account),
        "records": account.records.read,
        "rejects": account.records.rejected,
        "seconds": sum(account.timings.get(stage, 0) for stage in ("ingest", "reduce", "publish")),
    }


def _days(settings: JobSettings, storage: Storage, troubles: list[Trouble]) -> list[dict[str, Any]]:
    """Every day up to yesterday, gaps included. A job that has long been idle shows its last days."""
    names, failed = days.day_names(settings.output_root, storage), {one.day: one for one in troubles if one.day}
    if not (known := names or sorted(failed)):
        return []
    first, last = date.fromisoformat(min([*known, *failed])), date.fromisoformat(known[-1])
    yesterday = days.day_at(settings.zone) - days.ONE_DAY
    if 0 < (yesterday - last).days <= _SHOWN_DAYS // 2:
        last = yesterday
    shown = [str(last - age * days.ONE_DAY) for age in range(min(_SHOWN_DAYS, (last - first).days + 1))][::-1]
    folders = {day: days.day_folder(settings.output_root, day) for day in shown if day in names}
    accounts = dict(zip(folders, _accounts(list(folders.values()), storage), strict=True))
    return [
        {"day": day, "output": folders.get(day), "account": accounts.get(day), "failure": failed.get(day)}
        | {"unfinished": day > str(yesterday)}
        for day in shown
    ]


def _latest(outputs: list[str], storage: Storage) -> dict[str, Any]:
    """The start of the last output's result and, unless they are large, its change from the one before."""
    after = stored.open_result(outputs[-1], storage)
    head, account = shortened(after.scan().head(_SHOWN_ROWS).collect()), after.account
    found: dict[str, Any] = {"description": printable(account.description)}
    found["latest"] = _figures(outputs[-1], account) | {
        "columns": list(map(printable, head.columns)),
        "numeric": [dtype.is_numeric() for dtype in head.dtypes],
        "rows": shown_rows(head),
        "count": account.rows,
    }
    with contextlib.suppress(TallyflowError):
        before = stored.open_result(outputs[0], storage)
        if len(outputs) > 1 and max(before.account.rows, account.rows) <= _COMPARED_ROWS:
            found["change"] = change(before.table, after.table, account.keys)
            found["before"] = posixpath.basename(outputs[0]).partition("day=")[2] or "the run before"
    return found
