"""Add up any columns by any keys, with no job file."""

from __future__ import annotations

import argparse

from pipelines.cli.run import add_run_arguments, given_options, run_and_show
from pipelines.cli.standard_input import standard_input
from pipelines.model.measures import BY_FLAG

_EPILOG = """X is a column or an SQL expression, and `file` is the file's name. Repeat any flag that takes X.
For example: tallyflow group sales/ --by Shop --sum "Price * Qty AS revenue" --where "Day >= '2025-03-01'" """


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = _EPILOG
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="A file, folder, glob or URL, or - for a pipe.")
    parser.add_argument("--by", action="append", default=[], metavar="X", help="A key. Default: one row in all.")
    parser.add_argument("--where", action="append", default=[], metavar="SQL", help="Use only the records that pass.")
    parser.add_argument("--count", action="store_true", help="Count the records. The default with no other measure.")
    helps = {flag: str(measure.__doc__).splitlines()[0] for flag, measure in BY_FLAG.items()}
    for flag, described in (helps | {"percentile": "The value that P percent of the values lie below."}).items():
        parser.add_argument(
            f"--{flag}",
            dest="measures",
            action="append",
            default=[],
            type=lambda text, flag=flag: (flag, text),  # type: ignore[misc]
            metavar="X" if flag in BY_FLAG else "P:X",
            help=described,
        )
    add_run_arguments(parser)


def execute(arguments: argparse.Namespace) -> None:
    from pipelines.sql.builder import group_request

    with standard_input(arguments):
        request = group_request(
            arguments.inputs,
            arguments.output,
            given_options(arguments),
            by=arguments.by,
            where=arguments.where,
            count=arguments.count,
            measures=arguments.measures,
        )
        run_and_show(request, arguments, publish=arguments.output is not None)
