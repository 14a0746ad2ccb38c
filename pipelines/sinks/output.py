"""Where a run publishes: the folder that was asked for, or a new one under the job's output root."""

from __future__ import annotations

import os

from pipelines.errors import UsageError, printable
from pipelines.model.result import Result
from pipelines.sinks import contents
from pipelines.sinks.local import LocalFolder
from pipelines.sinks.remote import RemoteFolder
from pipelines.sources.manifest import Manifest, would_read
from pipelines.sources.storage import PART, is_url, local_path, redacted
from pipelines.workspace.request import Request


def check_destination(request: Request, manifest: Manifest) -> None:
    """Refuse a destination that could not be written, or that would lose or feed back data."""
    location = _location(request)
    with request.storage.failures("publish to", location):
        if request.output is None:
            _refuse_feedback(request, f"{location.rstrip('/')}/{contents.next_run_name([])}")
            _folder(request).check_root()
        else:
            _refuse_losing_input(request, manifest)
            _refuse_feedback(request, location.rstrip("/"))
            _folder(request).check()


def publish_result(request: Request, result: Result) -> str:
    """Write the output folder, all or nothing, and give its location."""
    with request.storage.failures("publish to", _location(request)):
        folder = _folder(request)
        return folder.add_run(result, request.keep) if request.output is None else folder.replace(result)


def _location(request: Request) -> str:
    if request.output == "":
        raise UsageError("--output is empty; name a folder, or leave it out")
    return request.output or request.output_root


def _folder(request: Request) -> LocalFolder | RemoteFolder:
    location = _location(request)
    return RemoteFolder(location, request.storage) if is_url(location) else LocalFolder(location)


def _refuse_losing_input(request: Request, manifest: Manifest) -> None:
    location = _location(request)
    path = request.storage.locate(location)[1] if is_url(location) else os.path.realpath(local_path(location))
    inside = path.rstrip("/") + "/"
    for file in manifest.files:
        if file.path.startswith(inside) and bool(file.store) == is_url(location):
            raise contents.refusal(location, f"it holds the input {printable(file.name)}. Pass another --output")


def _refuse_feedback(request: Request, output: str) -> None:
    for source in request.inputs:
        if would_read(source, f"{output}/{PART}", request.storage):
            reason = f"it lies within the input {redacted(source)}, so the next run would read this result"
            remedy = "Pass an --output outside the input, or one whose name starts with _"
            raise contents.refusal(_location(request), f"{reason}. {remedy}")
