"""The stages of a run. The command, the API and the DAG tasks all call these.

Each imports its own machinery when it is called, so that listing jobs and parsing DAGs stay quick.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pipelines.model.result import Result
from pipelines.sources.manifest import Manifest, list_inputs
from pipelines.workspace.request import Request

# Called with the bytes done and the bytes in all.
Progress = Callable[[int, int], None]


def check_output(request: Request, manifest: Manifest) -> None:
    """Refuse an output that could not be published, before any work is done."""
    from pipelines.sinks.output import check_destination

    check_destination(request, manifest)


def ingest(request: Request) -> Manifest:
    """Fix which files the run reads, and in what state."""
    return list_inputs(request.inputs, request.storage)


def reduce(request: Request, manifest: Manifest, progress: Progress = lambda done, total: None) -> Result:
    """Add the files up on a Dask cluster."""
    from pipelines.execution.run import reduce_manifest

    return reduce_manifest(request, manifest, progress)


def publish(request: Request, result: Result) -> Result:
    """Write the output folder with its report, all or nothing."""
    from pipelines.sinks.output import publish_result

    return replace(result, output=publish_result(request, result))


def run(request: Request, progress: Progress = lambda done, total: None) -> Result:
    """All the stages in one process."""
    manifest = ingest(request)
    check_output(request, manifest)
    return publish(request, reduce(request, manifest, progress))
