"""How kernels are compiled and cached. Each is compiled once for this machine, and loaded when it is first called."""

from __future__ import annotations

import contextlib
import fcntl
import functools
import logging
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba import types

from pipelines.installation import PACKAGE, cache_home, source_digest

log = logging.getLogger("tallyflow")

# Kernels allocate nothing, so they go without reference counts, which make some loops many times slower.
# numba's `register_jitable` documents the option.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}

INT, FLAG = types.int64, types.boolean
BYTES, INDEXES, WORDS = (types.Array(item, 1, "C", readonly=True) for item in (types.uint8, types.int32, INT))
BYTES_OUT, INDEXES_OUT, WORDS_OUT, FLOATS_OUT = (
    types.Array(item, 1, "C") for item in (types.uint8, types.int32, INT, types.float64)
)

# Helpers of kernels: `inline` ones melt into their caller, and `apart` ones have the registers to themselves.
inline: Callable[[Any], Any] = numba.njit(forceinline=True, **_OPTIONS)
apart: Callable[[Any], Any] = numba.njit(**_OPTIONS)


def kernel(*arguments: types.Type, brief: bool = False) -> Callable[[Callable[..., Any]], Any]:
    """A function that is compiled for these argument types.

    A `brief` one keeps the GIL, which would take longer to get back than the call takes.
    """

    def wrap(function: Callable[..., Any]) -> Any:
        @functools.cache
        def compiled() -> Any:
            with _cache(function) as cached:
                return numba.njit([arguments], nogil=not brief, cache=cached, **_OPTIONS)(function)

        if not os.path.exists(_receipt(function)):  # so that only the first run waits, whatever it asks
            compiled()
        return functools.wraps(function)(lambda *values: compiled()(*values))

    return wrap


def _receipt(function: Callable[..., Any]) -> Path:
    """A file that says that the function has been compiled."""
    return _folder() / f"{function.__module__}.{function.__name__}"


@contextlib.contextmanager
def _cache(function: Callable[..., Any]) -> Iterator[bool]:
    """Point numba at a folder for this exact source, since it only notices edits to a kernel's own file.

    The lock lets one of several cold starts compile while the others wait and load.
    """
    folder, receipt = _folder(), _receipt(function)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock = (folder / "lock").open("w")
    except OSError:
        _say_once(f"Compiling for this machine. The code would be kept for later runs if {folder} were writable.")
        yield False
        return
    config: Any = numba.config
    with lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not receipt.exists():
            _say_once("Compiling for this machine. Only the first run waits for this.")
        users_own, config.CACHE_DIR = config.CACHE_DIR, str(folder)
        try:
            yield True
            receipt.touch()
        finally:
            config.CACHE_DIR = users_own


@functools.cache
def _folder() -> Path:
    """numba compiles anew for each place and each Python, so the receipts must differ by those too."""
    build = (PACKAGE, sys.version, numba.__version__, getattr(numba.config, "BOUNDSCHECK", None))
    name = f"{source_digest('kernels/*.py', 'limits.py')}-{zlib.crc32(repr(build).encode()):x}"
    return cache_home() / "kernels" / name


@functools.cache
def _say_once(message: str) -> None:
    log.warning(message)
