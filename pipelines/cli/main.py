"""Parses the command line, and turns errors into messages and exit codes."""

from __future__ import annotations

import argparse
import gc
import importlib
import logging
import os
import re
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

from pipelines.errors import TallyflowError, UsageError, printable
from pipelines.model.options import suggestion
from pipelines.sources.storage import redacted

COMMANDS = ("run", "group", "jobs", "new", "init", "up")


class _Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, where argparse would print the whole usage first."""

    def error(self, message: str) -> NoReturn:
        if unknown := re.match(r"unrecognized arguments: (?:\S+ )*?(--[\w-]+)", message):
            message = f"no flag {unknown[1]}{suggestion(unknown[1], re.findall(r'--[a-z-]+', self.format_help()))}"
        elif unknown := re.match(r"argument COMMAND: invalid choice: '(.*?)'", message):
            close = suggestion(unknown[1], list(COMMANDS))
            message = f"no command '{unknown[1]}'{close}; there are {', '.join(COMMANDS)}"
        raise UsageError(f"{redacted(message)}. See `{self.prog} --help`")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> NoReturn:
        import importlib.metadata  # which is too slow for every start

        print("tallyflow", importlib.metadata.version("tallyflow"))
        parser.exit()


def parser() -> argparse.ArgumentParser:
    main_parser = _Parser(prog="tallyflow", description="Add up files by key, exactly.")
    main_parser.add_argument("--version", action=_Version, nargs=0, help="Show the version and exit.")
    commands = main_parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in COMMANDS:
        module = importlib.import_module(f"pipelines.cli.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(execute=module.execute, parser=command)
    return main_parser


def execute(words: Sequence[str]) -> int:
    """Run one command line, and return its exit status."""
    try:
        arguments, rest = parser().parse_known_args(words)
        if rest:  # argparse takes inputs after a flag only in this second way, which has no subcommands
            execute_command, command = arguments.execute, arguments.parser
            arguments = command.parse_intermixed_args(words[1:], argparse.Namespace(execute=execute_command))
        arguments.execute(arguments)
    except SystemExit as request:
        return request.code if isinstance(request.code, int) else int(request.code is not None)
    except TallyflowError as failure:
        print("\n".join(map(printable, f"error: {failure}".split("\n"))), file=sys.stderr)
        return 2 if isinstance(failure, UsageError) else 1
    except MemoryError:
        print("error: out of memory. It grows with the number of keys and of distinct values", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("Interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0


def main() -> None:
    # Imports make many objects and no garbage, and a short run would spend a tenth of its time looking for some.
    gc.set_threshold(200_000, 20, 100)
    # Take Ctrl-C back from Polars, which would raise it in a task too. That ends Dask's event loop, and closing hangs.
    signal.signal(signal.SIGINT, signal.getsignal(signal.SIGINT))
    signal.signal(signal.SIGTERM, lambda number, frame: sys.exit(128 + number))
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    logging.getLogger("tallyflow").addHandler(logging.StreamHandler())
    try:
        status = execute(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:  # such as `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        status = 0
    gc.freeze()
    sys.exit(status)
