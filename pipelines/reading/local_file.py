"""A local file whose large reads are copied from a memory map: some kernels' own copy is six times slower.

Touching a map of a file that has just been cut short kills the process. So each copy is made under a read
lease, which holds a writer off for those microseconds. Where the system grants none, reads are ordinary.
"""

from __future__ import annotations

import contextlib
import ctypes
import fcntl
import mmap
import os
import signal
import sys
from typing import Any

import numpy as np

_LEAST_BYTES = 2**18
_WINDOW_BYTES = 2**24
_NO_WINDOW = np.zeros(0, np.uint8)
# Calls through PyDLL keep the GIL, which takes longer to get back than these calls take.
_system = ctypes.PyDLL(None)
_system.lseek.argtypes, _system.lseek.restype = (ctypes.c_int, ctypes.c_long, ctypes.c_int), ctypes.c_long


class LocalFile(contextlib.AbstractContextManager["LocalFile"]):
    def __init__(self, path: str) -> None:
        self._descriptor = os.open(path, os.O_RDONLY)
        self._position, self._window, self._window_start = 0, _NO_WINDOW, 0

    def __exit__(self, *failure: object) -> None:
        self._window = _NO_WINDOW
        os.close(self._descriptor)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size()}[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        if len(buffer) >= _LEAST_BYTES and self._take_lease():
            try:
                part = self._mapped()[: len(buffer)]
                np.frombuffer(buffer, np.uint8)[: (count := len(part))] = part
            finally:
                _system.fcntl(self._descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        else:
            count = os.preadv(self._descriptor, [buffer], self._position)
        self._position += count
        return count

    def _size(self) -> int:
        return _system.lseek(self._descriptor, 0, os.SEEK_END)

    def _take_lease(self) -> bool:
        return (
            sys.platform == "linux"
            # A writer's arrival is signalled, and this signal is harmless.
            and not _system.fcntl(self._descriptor, fcntl.F_SETSIG, signal.SIGURG)
            and not _system.fcntl(self._descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        )

    def _mapped(self) -> np.ndarray:
        """Some bytes from the position on. Only a window is mapped, so that memory does not seem to grow."""
        if self._position >= (size := self._size()):
            return _NO_WINDOW
        if not 0 <= self._position - self._window_start < len(self._window):
            self._window_start = start = self._position - self._position % _WINDOW_BYTES
            mapped = mmap.mmap(self._descriptor, min(_WINDOW_BYTES, size - start), prot=mmap.PROT_READ, offset=start)
            self._window = np.frombuffer(mapped, np.uint8)
        return self._window[self._position - self._window_start : size - self._window_start]
