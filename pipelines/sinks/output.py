"""Where a run publishes: a folder or a file that was asked for, or a new folder under the job's output root.

It may load a database table too.
"""

from __future__ import annotations

import os

from pipelines.errors import UsageError, printable
from pipelines.model.options import lookup_parts
from pipelines.model.result import Result
from pipelines.sinks import contents, postgres
from pipelines.sinks.local import LocalFolder
from pipelines.sinks.parts import MOST_PARTS
from pipelines.sinks.remote import RemoteFolder
from pipelines.sinks.single_file import SingleFile, is_single_file
from pipelines.sources.listing import find_files, would_read
from pipelines.sources.manifest import Manifest
from pipelines.sources.storage import is_url, local_path, redacted
from pipelines.workspace.request import Request


def check_destination(request: Request, manifest: Manifest) -> None:
    """Refuse a destination that could not be written, or that would lose or feed back data."""
    location, part = _location(request), contents.part_name(0)
    single = request.output is not None and is_single_file(location)
    if request.options.parts > (1 if single else MOST_PARTS):
        raise UsageError("--parts needs a folder as --output" if single else f"--parts is at most {MOST_PARTS:,}")
    with request.storage.failures("publish to", location):
        if request.output is None:
            _refuse_feedback(request, f"{location.rstrip('/')}/{contents.next_run_name([])}/{part}")
            _folder(request).check_root()
        else:
            _refuse_losing_input(request, manifest)
            _refuse_feedback(request, location if single else f"{location.rstrip('/')}/{part}")
            _output(request).check()
    postgres.check(request.options)


def publish_result(request: Request, result: Result) -> str:
    """Write the output, all or nothing, and give its location. A table's new rows count only once that is done."""
    with postgres.loading(request.options, result), request.storage.failures("publish to", _location(request)):
        if request.output is None:
            return _folder(request).add_run(result, request.keep)
        output = _output(request).replace(result)
        return output + "/" * (is_single_file(output) and not is_single_file(request.output))


def _output(request: Request) -> SingleFile | LocalFolder | RemoteFolder:
    location = _location(request)
    return SingleFile(location, request.storage) if is_single_file(location) else _folder(request)


def _location(request: Request) -> str:
    if request.output == "":
        raise UsageError("--output is empty; name a folder or a file, or leave it out")
    return request.output or request.output_root


def _folder(request: Request) -> LocalFolder | RemoteFolder:
    location = _location(request)
    return RemoteFolder(location, request.storage) if is_url(location) else LocalFolder(location)


def _refuse_losing_input(request: Request, manifest: Manifest) -> None:
    location = _location(request)
    path = request.storage.locate(location)[1] if is_url(location) else os.path.realpath(local_path(location))
    inside = path.rstrip("/") + "/"
    lookups = [
        *(str(lookup.path) for lookup in request.job.lookups),
        *(lookup_parts(t)[0] for t in request.options.lookup),
    ]
    for file in [*manifest.files, *find_files(lookups, request.storage).files]:
        if f"{file.path}/".startswith(inside) and bool(file.store) == is_url(location):
            verb = "is" if file.path == path else "holds"
            raise contents.refusal(location, f"it {verb} the input {printable(file.name)}. Pass another --output")


def _refuse_feedback(request: Request, file: str) -> None:
    for source in request.inputs:
        if would_read(source, file, request.storage):
            reason = f"it lies within the input {redacted(source)}, so the next run would read this result"
            remedy = "Pass an --output outside the input, or one whose name starts with _"
            raise contents.refusal(_location(request), f"{reason}. {remedy}")
