"""Parses the command line, and turns errors into messages and exit codes."""

from __future__ import annotations

import argparse
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence

from pipelines.errors import TallyflowError, UsageError, printable

COMMANDS = ("run", "group", "jobs", "new", "init", "up")


def parser() -> argparse.ArgumentParser:
    main_parser = argparse.ArgumentParser(prog="tallyflow", description="Add up files by key, exactly.")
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
