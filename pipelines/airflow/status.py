"""What is wrong with a job, from its failed runs and from what its output root holds, whoever wrote that."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime, timedelta

from pipelines.airflow.connections import connection_storage
from pipelines.airflow.state import Health, Trouble
from pipelines.errors import TallyflowError
from pipelines.model.summary import Summary
from pipelines.sinks import stored
from pipelines.sources.storage import Storage
from pipelines.workspace import days
from pipelines.workspace.settings import JobSettings, Workspace

_NEWEST_DAYS = 3


def current_output(settings: JobSettings, day: str | None, storage: Storage) -> str | None:
    """The day's output, or the latest of a job without days."""
    if day is None:
        return next(reversed(stored.good_runs(settings.output_root, storage)), None)
    folder = days.day_folder(settings.output_root, day)
    return folder if days.is_complete(folder, storage) else None


def started(account: Summary) -> datetime:
    return datetime.fromisoformat(account.started)


def note_failure(health: Health, failure: Trouble) -> None:
    """One is kept for each day: the latest, with the time of the first."""
    since = min([failure.since, *(earlier.since for earlier in health.failures if earlier.day == failure.day)])
    note_success(health, failure.day)
    health.failures.append(replace(failure, since=since, latest=failure.since))


def note_success(health: Health, day: str | None) -> None:
    health.failures = [failure for failure in health.failures if failure.day != day]


def troubles(workspace: Workspace, job: str, health: Health) -> list[Trouble]:
    """Worst first. Brings `health` up to date on the way."""
    with contextlib.suppress(TallyflowError):  # while the outputs cannot be read, what was last known stands
        settings = workspace.settings(job)
        if health.failures or health.late or settings.expect.freshness:
            storage = connection_storage(settings.connection)
            health.failures = [one for one in health.failures if not _is_made_good(one, settings, storage)]
            health.late = _lateness(settings, storage, health.first_seen)
    return [trouble for trouble in (health.broken, *reversed(health.failures), health.late) if trouble]


def _is_made_good(failure: Trouble, settings: JobSettings, storage: Storage) -> bool:
    """By a later output in its place, or by a whole day that came since. The failed day then remains as a gap."""
    if bool(failure.day) != settings.daily:
        return True
    failed = failure.latest or failure.since
    output = current_output(settings, failure.day, storage)
    if output and started(stored.read_account(output, storage)) > failed:
        return True
    if failure.day is None:
        return False
    first = max(failure.day, str(days.day_at(settings.zone, failed) - days.ONE_DAY))
    later = (day for day in _complete_days(settings, storage) if day < str(days.day_at(settings.zone)))
    return next(later, "") > first


def _complete_days(settings: JobSettings, storage: Storage) -> Iterator[str]:
    """Newest first."""
    names = reversed(days.day_names(settings.output_root, storage))
    return (day for day in names if current_output(settings, day, storage))


def _lateness(settings: JobSettings, storage: Storage, first_seen: datetime) -> Trouble | None:
    if (freshness := settings.expect.freshness) is None:
        return None
    if settings.daily:
        newest = itertools.islice(_complete_days(settings, storage), _NEWEST_DAYS)
        outputs = [days.day_folder(settings.output_root, day) for day in newest]
    else:
        outputs = stored.good_runs(settings.output_root, storage)[-1:]
    accounts = [stored.read_account(output, storage) for output in outputs]
    last = max((started(one) + timedelta(seconds=sum(one.timings.values())) for one in accounts), default=first_seen)
    if datetime.now(UTC) < last + freshness:
        return None
    since = f"since {last:%Y-%m-%d %H:%M} UTC" if accounts else "yet"
    cause = f"nothing has been published {since}, and fresh_within is {settings.expect.fresh_within}"
    return Trouble("late", last + freshness, cause)
