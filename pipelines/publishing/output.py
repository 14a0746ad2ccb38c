"""Where a run publishes: the folder that was asked for, or a new one under the job's output root."""

from __future__ import annotations

from pipelines.publishing.local import LocalFolder
from pipelines.reading.manifest import Manifest
from pipelines.request import Request
from pipelines.result import Result


def check_destination(request: Request, manifest: Manifest) -> None:
    """Refuse a destination that could not be written, or whose replacement would lose something."""
    folder = LocalFolder(request.output or request.output_root)
    folder.check_root() if request.output is None else folder.check()


def publish_result(request: Request, result: Result) -> str:
    """Write the output folder, all or nothing, and give its location."""
    location = request.output or request.output_root
    with request.storage.failures("publish to", location):
        folder = LocalFolder(location)
        return folder.add_run(result, request.keep) if request.output is None else folder.replace(result)
