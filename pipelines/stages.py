"""The stages of a run. The command, the API and the DAG tasks all call these.

Each imports its own machinery when it is called, so that listing jobs and parsing DAGs stay quick.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pipelines.model.result import Result
from pipelines.sources.listing import list_inputs
from pipelines.sources.manifest import Manifest
from pipelines.workspace import days
from pipelines.workspace.request import Request

# Called with the bytes done and the bytes in all.
Progress = Callable[[int, int], None]


def check_output(request: Request, manifest: Manifest) -> None:
    """Refuse an output that could not be published, before any work is done."""
    from pipelines.sinks.output import check_destination

    check_destination(request, manifest)


def ingest(request: Request) -> Manifest:
    """Fix which files the run reads, and in what state."""
    if request.options.day and len(request.inputs) > 1:
        for location in request.inputs:  # one input's files must not hide that another has none for the day
            list_inputs([location], request.storage)
    return request.manifest or list_inputs(request.inputs, request.storage)


def reduce(request: Request, manifest: Manifest, progress: Progress = lambda done, total: None) -> Result:
    """Add the files up on a Dask cluster."""
    from pipelines.execution.run import reduce_manifest

    return reduce_manifest(request, manifest, progress)


def publish(request: Request, result: Result) -> Result:
    """Write the output folder with its report, all or nothing, unless the result fails the job's checks."""
    from pipelines.sinks.output import publish_result

    request.expect.check(result.account.records.read, _run_before(request) if request.expect.max_change else None)
    return replace(result, output=publish_result(request, result))


def run(request: Request, progress: Progress = lambda done, total: None) -> Result:
    """All the stages in one process."""
    manifest = ingest(request)
    check_output(request, manifest)
    return publish(request, reduce(request, manifest, progress))


def _run_before(request: Request) -> tuple[str, int] | None:
    """The latest good run or, for a daily job, the nearest earlier day: in words, and its records."""
    from pipelines.sinks import stored

    root, storage = request.output_root, request.storage
    if day := request.options.day:
        earlier = [(name, days.day_folder(root, name)) for name in days.day_names(root, storage) if name < day]
    else:
        earlier = [("the latest good run", output) for output in stored.good_runs(root, storage)]
    for name, output in reversed(earlier):
        if days.is_complete(output, storage):
            return name, stored.read_account(output, storage).records.read
    return None
