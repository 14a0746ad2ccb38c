"""A file in S3 or on a web server, as a stream whose ranges are asked for before they are needed."""

from __future__ import annotations

import functools
import io
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from pipelines.errors import InputError, TransientError
from pipelines.sources import s3, web
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import REQUESTS_AT_ONCE, S3, WEB, Storage, scheme_of

CHANGED = "it changed while the run was reading it; run again once it is complete"
SMALL_BYTES = 2**20  # fetching less than this saves no time worth a second request
_PART_BYTES = 4 * 2**20
_AHEAD_BYTES = 32 * 2**20
_LEAST_BYTES = 2**16
_TRIES = 3

_threads = ThreadPoolExecutor(REQUESTS_AT_ONCE, "tallyflow-download")


@dataclass(eq=False)
class _Part:
    start: int
    stop: int
    data: Future[bytes] | None = None


class Download(io.RawIOBase):
    """Each answer carries the file's stamp, so a change is seen at no further request.

    Unless told what to `expect`, it takes a reader that has passed the file's start to go on to `stop`.
    """

    def __init__(self, file: SourceFile, storage: Storage, stop: int | None = None) -> None:
        self._file, self._storage, self._position = file, storage, 0
        self._stop = file.size if stop is None else min(file.size, stop + _LEAST_BYTES)
        self._waiting: deque[_Part] = deque()
        self._asked: list[_Part] = []
        self._latest = _Part(0, 0)
        self._fetch: Callable[[int, int], tuple[bytes, int, str]] = (
            functools.partial(s3.fetch, storage.locate(file.store)[0], file.path)
            if scheme_of(file.store) in S3
            else functools.partial(web.fetch, file.path, storage)
        )
        if file.size <= SMALL_BYTES:
            self.fetch_all()

    @staticmethod
    def suits(file: SourceFile) -> bool:
        return bool(file.store) and file.has_ranges and scheme_of(file.store) in (*S3, *WEB)

    @property
    def _is_whole(self) -> bool:
        return self._latest.stop - self._latest.start == self._file.size

    def fetch_all(self) -> None:
        if not self._is_whole:
            self._latest = self._ask(_Part(0, self._file.size))

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        """These will be read, in about this order, and little else."""
        self._forget()
        self._stop = 0
        for start, stop in () if self._is_whole else ranges:
            last = self._waiting[-1] if self._waiting else None
            if last and 0 <= start - last.stop <= _LEAST_BYTES // 4 and stop - last.start <= SMALL_BYTES:
                last.stop = stop
            else:
                self._waiting += (_Part(at, min(stop, at + _PART_BYTES)) for at in range(start, stop, _PART_BYTES))
        self._ask_ahead()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._file.size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        filled = 0
        while filled < len(buffer) and self._position < self._file.size:
            part = self._latest = self._part_at(self._position, len(buffer) - filled)
            assert part.data is not None
            data = memoryview(part.data.result())[self._position - part.start :][: len(buffer) - filled]
            memoryview(buffer).cast("B")[filled : filled + len(data)] = data
            filled += len(data)
            self._position += len(data)
            if self._position == part.stop and part in self._asked:
                self._asked.remove(part)
                self._ask_ahead()
        return filled

    def close(self) -> None:
        self._forget()
        if self._latest.data:
            self._latest.data.cancel()
        self._latest = _Part(0, 0)
        super().close()

    def _part_at(self, position: int, wanted: int) -> _Part:
        for part in (self._latest, *self._asked):
            if part.start <= position < part.stop:
                return part
        if 0 < position < self._stop:
            self.expect([(position, self._stop)])
            return self._asked[0]
        for part in self._waiting:
            if part.start <= position < part.stop:
                self._waiting.remove(part)
                self._asked.append(self._ask(part))
                return part
        return self._ask(_Part(position, min(self._file.size, position + max(wanted, _LEAST_BYTES))))

    def _ask_ahead(self) -> None:
        while self._waiting and len(self._asked) < REQUESTS_AT_ONCE:
            if sum(part.stop - part.start for part in self._asked) >= _AHEAD_BYTES:
                return
            self._asked.append(self._ask(self._waiting.popleft()))

    def _ask(self, part: _Part) -> _Part:
        part.data = _threads.submit(self._checked, part.start, part.stop)
        return part

    def _forget(self) -> None:
        for part in self._asked:
            if part.data and part is not self._latest:
                part.data.cancel()
        self._waiting.clear()
        self._asked.clear()

    def _checked(self, start: int, stop: int, tries: int = _TRIES) -> bytes:
        file = self._file
        try:
            with self._storage.failures("read", file.name):
                data, size, stamp = self._fetch(start, stop)
        except TransientError:
            if tries == 1:
                raise
            return self._checked(start, stop, tries - 1)
        if (len(data), size) != (stop - start, file.size) or file.stamp not in ("", stamp):
            raise InputError(CHANGED, file.name)
        return data


def downloads(
    files: Iterable[SourceFile], storage: Storage, stop: int | None, is_read_whole: Callable[[SourceFile], bool]
) -> Iterator[tuple[SourceFile, Download | None]]:
    """Each file in turn, with its download if it needs one. Those of the next small files are under way."""
    begun: deque[tuple[SourceFile, Download | None]] = deque()
    try:
        for file in files:
            download = None
            if Download.suits(file):
                with storage.failures("read", file.name):
                    download = Download(file, storage, stop)
                if stop is None and file.size <= 2 * _PART_BYTES and is_read_whole(file):
                    download.fetch_all()
            begun.append((file, download))
            while begun and (
                download is None or len(begun) > REQUESTS_AT_ONCE or sum(f.size for f, _ in begun) > _AHEAD_BYTES
            ):
                yield begun.popleft()
        while begun:
            yield begun.popleft()
    finally:
        for _, download in begun:
            if download:
                download.close()
