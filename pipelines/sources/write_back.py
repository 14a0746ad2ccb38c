"""Makes a local file's stamp show the edits that another program goes on making through a memory map.

Linux moves a mapped file's times only at the first write to a clean page. So a program could change a page
that it had changed before, and the cache would go on serving the old sums.
"""

from __future__ import annotations

import contextlib
import ctypes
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
