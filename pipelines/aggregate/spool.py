"""Keeps frames for later: in memory while there is room, and then on disk."""

from __future__ import annotations

import os
import tempfile
import weakref
from collections.abc import Callable

import polars as pl

from pipelines.errors import TransientError
from pipelines.model.measures.vectors import size_of

Spooled = Callable[[], pl.DataFrame]


class Spool:
    """Its file has no name, so nobody else can open it, and it is gone however the process ends."""

    def __init__(self, room: int, folder: str | None = None) -> None:
        self.room, self.nbytes = room, 0
        self._folder, self._descriptor, self._end = folder, -1, 0

    def fresh(self) -> Spool:
        return Spool(self.room, self._folder)

    @property
    def has_overflowed(self) -> bool:
        return self.nbytes > self.room

    def put(self, frame: pl.DataFrame) -> Spooled:
        self.nbytes += sum(map(size_of, frame))
        if not self.has_overflowed:
            return lambda: frame
        content, start = frame.write_ipc(None).getbuffer(), self._end
        try:
            if self._descriptor < 0:
                with tempfile.TemporaryFile(dir=self._folder) as file:
                    self._descriptor = os.dup(file.fileno())
                weakref.finalize(self, os.close, self._descriptor)
            while self._end - start < len(content):
                self._end += os.pwrite(self._descriptor, content[self._end - start :], self._end)
        except OSError as problem:
            raise TransientError(
                f"cannot keep a large result in {self._folder or tempfile.gettempdir()}: {problem.strerror}. "
                "Make room there, or name another folder in DASK_TEMPORARY_DIRECTORY"
            ) from None
        size = len(content)
        return lambda: pl.read_ipc(os.pread(self._descriptor, size, start))
