"""Running jobs from Python."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any

from pipelines import stages
from pipelines.model.job import Job
from pipelines.model.options import Options
from pipelines.model.result import Result
from pipelines.workspace.request import Location, make_request
from pipelines.workspace.settings import Workspace

if TYPE_CHECKING:
    from distributed import Client


def cluster(memory: int | str | None = None) -> AbstractContextManager[Client]:
    """The default local Dask cluster, for runs inside a `with` block to share. `memory` is as `--memory`."""
    from pipelines.execution.cluster import local_cluster

    return local_cluster(Options().updated({"memory": memory}).memory)


def compute(
    job: Job | Location,
    inputs: Location | Iterable[Location] | None = None,
    *,
    storage_options: Mapping[str, Any] | None = None,
    **options: object,
) -> Result:
    """Run a job (a Job, a name or a .py file) and write no output. `options` are the command's flags."""
    request = make_request(Workspace.find(), job, inputs, None, options, storage_options)
    return stages.reduce(request, stages.ingest(request))


def run(
    job: Job | Location,
    inputs: Location | Iterable[Location] | None = None,
    *,
    output: Location | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **options: object,
) -> Result:
    """`compute`, and publish the output folder with its report."""
    return stages.run(make_request(Workspace.find(), job, inputs, output, options, storage_options))


def group(
    inputs: Location | Iterable[Location],
    *,
    output: Location | None = None,
    storage_options: Mapping[str, Any] | None = None,
    **arguments: Any,
) -> Result:
    """`tallyflow group`, with its flags and options as arguments. Without `output` it writes nothing."""
    from pipelines.sql.builder import flags_among, group_request

    flags = flags_among(arguments)
    request = group_request(inputs, output, arguments, storage_options, **flags)
    return stages.run(request) if output is not None else stages.reduce(request, stages.ingest(request))
