"""Run a job and publish its output folder."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import sys
import time
from collections.abc import Iterator

from pipelines import stages
from pipelines.cli.standard_input import standard_input
from pipelines.errors import UsageError
from pipelines.model.options import Options, flag
from pipelines.model.result import Result
from pipelines.workspace.request import Request, make_request
from pipelines.workspace.settings import Workspace

_SECONDS_BEFORE_BAR = 0.4


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("job", metavar="JOB", help="A name from `tallyflow jobs`, or a .py file.")
    parser.add_argument(
        "inputs",
        metavar="INPUT",
        nargs="*",
        help="Files, folders, globs, URLs, or - for standard input. Default: include/data/JOB.",
    )
    add_run_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    with standard_input(arguments):
        inputs, options = arguments.inputs or None, given_options(arguments)
        run_and_show(make_request(Workspace.find(), arguments.job, inputs, arguments.output, options), arguments)


def add_run_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--output",
        metavar="DIR|FILE",
        help="A folder, or a .csv, .tsv, .parquet, .xlsx or .jsonl file. "
        "Default: for `run`, a new folder under include/output/JOB; for `group`, none.",
    )
    parser.add_argument(
        "--format",
        choices=("table", "csv", "tsv", "json"),
        help="What standard output gets. Default: a table on a terminal, and otherwise CSV.",
    )
    for option in dataclasses.fields(Options):
        description = option.metadata["help"].replace("%", "%%")
        if isinstance(option.default, bool):
            parser.add_argument(flag(option.name), action=argparse.BooleanOptionalAction, help=description)
        else:
            action = "append" if option.default == () else "store"
            parser.add_argument(flag(option.name), action=action, metavar=option.metadata["metavar"], help=description)


def given_options(arguments: argparse.Namespace) -> dict[str, object]:
    return {option.name: getattr(arguments, option.name) for option in dataclasses.fields(Options)}


def run_and_show(request: Request, arguments: argparse.Namespace, publish: bool = True) -> None:
    from pipelines.sinks.terminal import show

    with _progress_bar(request.job.name) as progress:
        result = stages.run(request, progress) if publish else _answer(request, progress)
    show(result, arguments.format)


def _answer(request: Request, progress: stages.Progress) -> Result:
    """A run that leaves no file behind."""
    from pipelines.sinks import postgres

    if request.options.parts > 1:
        raise UsageError("--parts needs a folder as --output")
    manifest = stages.ingest(request)
    postgres.check(request.options)
    result = stages.reduce(request, manifest, progress)
    with postgres.loading(request.options, result):
        return result


@contextlib.contextmanager
def _progress_bar(title: str) -> Iterator[stages.Progress]:
    """A bar that appears only on a terminal, and only once the work turns out to be long."""
    with contextlib.ExitStack() as stack:
        began, bar = time.monotonic(), None

        def advance(done: int, total: int) -> None:
            nonlocal bar
            if bar is None and done < total and sys.stderr.isatty() and time.monotonic() - began > _SECONDS_BEFORE_BAR:
                from rich.console import Console
                from rich.progress import DownloadColumn, Progress

                columns = *Progress.get_default_columns(), DownloadColumn()
                bar = stack.enter_context(Progress(*columns, console=Console(stderr=True), transient=True))
                bar.add_task(title, total=total)
            if bar is not None:
                bar.update(bar.task_ids[0], completed=done)

        yield advance
