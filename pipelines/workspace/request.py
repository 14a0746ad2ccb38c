"""One run as it was asked for, with the workspace's stored settings filled in."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from pipelines.errors import UsageError
from pipelines.model.job import Job
from pipelines.model.options import Options
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import Storage, is_url, local_path
from pipelines.workspace.catalog import find_job
from pipelines.workspace.checks import Expectations
from pipelines.workspace.days import day_folder, is_daily, on_day
from pipelines.workspace.settings import SETTINGS_FILE, JobSettings, Workspace, moved_lookup, names_connection

log = logging.getLogger("tallyflow")

Location = str | os.PathLike[str]

# No input takes in a folder whose name starts so.
TRIALS = "_trials"


@dataclass(frozen=True)
class Request:
    """Without an `output`, the run gets a folder of its own under `output_root`, which keeps `keep` runs."""

    job: Job
    inputs: tuple[str, ...]
    options: Options
    storage: Storage
    cache: str
    output: str | None
    output_root: str
    keep: int | None
    expect: Expectations = field(default_factory=Expectations)
    trial: bool = False
    manifest: Manifest | None = None  # of the inputs, if they have been listed already


def make_request(
    workspace: Workspace,
    job: Job | Location,
    inputs: Location | Iterable[Location] | None = None,
    output: Location | None = None,
    options: Mapping[str, object] | None = None,
    storage_options: Mapping[str, Any] | None = None,
    *,
    settings: JobSettings | None = None,
) -> Request:
    """A run on other files than the stored `input` is a trial, which leaves the job's own results alone."""
    if not isinstance(job, Job):
        job = find_job(os.fspath(job), workspace)
    settings, given = settings or workspace.settings(job.name), options or {}
    if isinstance(inputs, str | os.PathLike):
        inputs = [inputs]
    # Short paths, because messages and reports show them, and get forwarded.
    locations = tuple(map(workspace.short, settings.inputs) if inputs is None else (os.fspath(one) for one in inputs))
    lookups = tuple(moved_lookup(text, workspace.short) for text in settings.options.lookup)
    chosen = replace(settings.options, lookup=lookups).updated(given)
    _check_day(job.name, chosen.day, is_daily(locations), settings)
    locations = tuple(on_day(location, chosen.day) for location in locations)
    chosen = replace(chosen, lookup=tuple(on_day(lookup, chosen.day) for lookup in chosen.lookup))
    if job.lookups:
        paths = (on_day(workspace.short(os.fspath(lookup.path)), chosen.day) for lookup in job.lookups)
        job = replace(job, lookups=[replace(one, path=path) for one, path in zip(job.lookups, paths, strict=True)])

    own = [on_day(location, chosen.day) for location in settings.inputs]
    trial = settings.input_is_fixed and _places(locations) != _places(own)
    spared = trial and chosen.table == settings.options.table
    if chosen.load and not given.get("load") and (spared or names_connection(chosen.load)):
        if not spared:
            log.warning("%s is not loaded: only Airflow knows its connection. Pass --load URL.", chosen.table)
        chosen = replace(chosen, load=None, table=None)
    if output is None and chosen.day and not trial:
        output = day_folder(settings.output_root, chosen.day)
    return Request(
        job=job,
        inputs=locations,
        options=chosen,
        storage=Storage(storage_options or {}),
        cache=workspace.cache,
        output=None if output is None else os.fspath(output),
        output_root=f"{settings.output_root.rstrip('/')}/{TRIALS}" if trial else settings.output_root,
        keep=settings.keep,
        expect=settings.expect if chosen.checks and not trial else Expectations(),
        trial=trial,
    )


def no_days(job: str) -> UsageError:
    example = f'input = "landing/{{{{ ds }}}}" under [jobs.{job}] in {SETTINGS_FILE}'
    return UsageError(f"{job} has no days. To give it days, put the day in its input, such as {example}")


def _check_day(job: str, day: str | None, needed: bool, settings: JobSettings) -> None:
    if needed and not day:
        raise UsageError(f"{job} reads one day at a time; say which, such as --day 2026-03-01")
    if day and not (needed or settings.daily):
        raise no_days(job)


def _places(locations: Iterable[str]) -> set[str]:
    return {place.rstrip("/") if is_url(place) else os.path.realpath(local_path(place)) for place in locations}
