"""One run as it was asked for, with the workspace's stored settings filled in."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from pipelines.model.job import Job
from pipelines.model.options import Options
from pipelines.sources.storage import Storage
from pipelines.workspace.catalog import find_job
from pipelines.workspace.settings import Workspace

Location = str | os.PathLike[str]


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


def make_request(
    workspace: Workspace,
    job: Job | Location,
    inputs: Location | Iterable[Location] | None = None,
    output: Location | None = None,
    options: Mapping[str, object] | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> Request:
    if not isinstance(job, Job):
        job = find_job(os.fspath(job), workspace)
    settings = workspace.settings(job.name)
    if isinstance(inputs, str | os.PathLike):
        inputs = [inputs]
    return Request(
        job=job,
        inputs=settings.inputs if inputs is None else tuple(os.fspath(location) for location in inputs),
        options=settings.options.updated(options or {}),
        storage=Storage(storage_options or {}),
        cache=workspace.cache,
        output=None if output is None else os.fspath(output),
        output_root=settings.output_root,
        keep=settings.keep,
    )
