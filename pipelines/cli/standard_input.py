"""`-` as an input. Workers cannot share a pipe, and a file is read more than once, so it is saved first."""

from __future__ import annotations

import argparse
import contextlib
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from pipelines.errors import InputError, UsageError
from pipelines.sources.trees import STANDARD_INPUT


@contextlib.contextmanager
def standard_input(arguments: argparse.Namespace) -> Iterator[None]:
    """Puts a private temporary file in the place of `-` among `arguments.inputs`."""
    if "-" not in arguments.inputs:
        yield
        return
    from pipelines.sinks.staging import staging_folder

    if sys.stdin is None or sys.stdin.isatty():
        raise UsageError("the input - is standard input, and nothing is piped in")
    with staging_folder(Path(tempfile.gettempdir())) as folder:
        path = str(folder / STANDARD_INPUT)
        try:
            with open(path, "wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file, 2**20)
        except OSError as problem:
            raise InputError(f"cannot save standard input: {problem.strerror}. Set TMPDIR to a larger disk") from None
        arguments.inputs = [path if location == "-" else location for location in arguments.inputs]
        arguments.cache = False
        yield
