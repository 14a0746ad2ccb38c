"""A local file whose large reads are copied from a memory map: some kernels' own copy is six times slower.

Touching a map of a file that has just been cut short kills the process. So each copy is made under a read
lease, which holds any writer off for those microseconds. Where the system grants none, it is an ordinary read.
"""

from __future__ import annotations

import fcntl
import io
import mmap
import os
import signal
import sys
from typing import Any

import numpy as np

_LEAST_BYTES = 2**18
_WINDOW_BYTES = 2**24


class LocalFile(io.FileIO):
    _window, _window_start = np.zeros(0, np.uint8), 0

    def readinto(self, buffer: Any) -> int:
        if len(buffer) < _LEAST_BYTES or not self._take_lease():
            return super().readinto(buffer)
        try:
            position, size = self.tell(), os.fstat(self.fileno()).st_size
            if position >= size:
                return 0
            if not 0 <= position - self._window_start < len(self._window):
                self._window_start = start = position - position % _WINDOW_BYTES
                mapped = mmap.mmap(self.fileno(), min(_WINDOW_BYTES, size - start), prot=mmap.PROT_READ, offset=start)
                self._window = np.frombuffer(mapped, np.uint8)
            part = self._window[position - self._window_start :][: min(len(buffer), size - position)]
            np.frombuffer(buffer, np.uint8)[: len(part)] = part
            self.seek(position + len(part))
            return len(part)
        finally:
            fcntl.fcntl(self, fcntl.F_SETLEASE, fcntl.F_UNLCK)

    def _take_lease(self) -> bool:
        if sys.platform != "linux":
            return False
        try:
            fcntl.fcntl(self, fcntl.F_SETSIG, signal.SIGURG)  # a writer's arrival is signalled, and this is ignored
            fcntl.fcntl(self, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        except OSError:
            return False
        return True
