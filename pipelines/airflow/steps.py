"""The stages of a run as a task does them, with connections and a log. A job's DAG and the operator share these."""

from __future__ import annotations

import logging
import time
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pipelines import stages
from pipelines.airflow.connections import connection_storage, database_url
from pipelines.airflow.form import in_form_words
from pipelines.errors import counted
from pipelines.model.job import Job
from pipelines.model.result import Result
from pipelines.report import wording
from pipelines.sinks import terminal
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import redacted
from pipelines.workspace.request import Request, make_request
from pipelines.workspace.settings import JobSettings, Workspace

log = logging.getLogger("tallyflow")

_PROGRESS_SECONDS = 5


def request_for(
    workspace: Workspace,
    job: Job,
    settings: JobSettings,
    inputs: Iterable[str] | None,
    output: str | None,
    options: Mapping[str, Any],
) -> Request:
    if options.get("load"):
        options = {**options, "load": database_url(options["load"])}
    elif settings.options.load:
        settings = replace(settings, options=replace(settings.options, load=database_url(settings.options.load)))
    storage = connection_storage(settings.connection)
    return make_request(workspace, job, inputs, output, options, storage.options, settings=settings)


def accept(request: Request, manifest: Manifest) -> None:
    stages.check_output(request, manifest)
    size = wording.size_text(sum(file.size for file in manifest.files))
    day = f" for {request.options.day}" if request.options.day else ""
    log.info("Found %s (%s)%s", counted(len(manifest.files), "file"), size, day)


def reduce(request: Request, manifest: Manifest) -> Result:
    due = 0.0

    def progress(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _PROGRESS_SECONDS
            log.info("Read %s of %s", wording.size_text(done), wording.size_text(total))

    result = stages.reduce(request, manifest, progress)
    log.info("Records: %s", wording.balance_text(result.account))
    return replace(result, account=replace(result.account, notes=list(map(in_form_words, result.account.notes))))


def publish(request: Request, result: Result) -> Result:
    published = stages.publish(request, result)
    log.info("Published %s", output := redacted(str(published.output)))
    return replace(published, output=output)


def report(result: Result) -> None:
    for line in terminal.plain_text(result).split("\n"):
        log.info("%s", line)
