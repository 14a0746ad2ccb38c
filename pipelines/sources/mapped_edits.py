"""Keeps the cache from missing the edits that another program goes on making through a memory map.

Linux moves a mapped file's times only at the first write to a clean page, so a second write to it leaves no trace.
`has_writer` answers only the file's owner and root. `start_write_back` works for anyone, but not on tmpfs or overlays.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import signal
import sys

from pipelines.sources.manifest import SourceFile

_WAIT_BEFORE_AND_WRITE = 3

if sys.platform == "linux":
    _sync_file_range = ctypes.CDLL(None).sync_file_range
    _sync_file_range.argtypes = [ctypes.c_int, ctypes.c_int64, ctypes.c_int64, ctypes.c_uint]


def start_write_back(file: SourceFile) -> None:
    """Its pages are clean from now on. Unlike fsync, this takes microseconds for a small file."""
    if sys.platform == "linux" and file.sealed and not file.store:
        with contextlib.suppress(OSError), open(file.path, "rb", 0) as opened:  # reading it will say what is wrong
            _sync_file_range(opened.fileno(), 0, 0, _WAIT_BEFORE_AND_WRITE)


def has_writer(file: SourceFile) -> bool:
    """Whether a program has a local file open for writing.

    Linux tells by refusing a lease, which is given back at once.
    """
    if file.store or sys.platform != "linux":
        return False
    try:
        with open(file.path, "rb", buffering=0) as opened:
            fcntl.fcntl(opened, fcntl.F_SETSIG, signal.SIGURG)  # a writer's arrival would otherwise end this process
            fcntl.fcntl(opened, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as refusal:
        return isinstance(refusal, BlockingIOError)
    return False
