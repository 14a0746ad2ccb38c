"""Opens a manifest's file as a stream of bytes, and makes sure that it is still the file that was listed."""

from __future__ import annotations

import codecs
import contextlib
import functools
import importlib
import io
import os
import socket
import sys
from collections.abc import Callable, Iterator
from typing import Any

from pipelines.errors import InputError, TallyflowError
from pipelines.sources.manifest import SourceFile, local_stamp, remote_stamp
from pipelines.sources.storage import Storage

Stream = Any  # a binary file object

_DECOMPRESSORS = {
    ".gz": "isal.igzip",
    ".bz2": "bz2",
    ".xz": "lzma",
    ".zst": "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd",
}
START_BYTES = 2**16
_RANGE_BYTES = 8 * 2**20
_CHANGED = "it changed while the run was reading it; run again once it is complete"

# Bytes that do not decode stay undecodable, so that they only matter in a cell that the job uses.
codecs.register_error("tallyflow", lambda error: ("\udcff", error.end))


class Meter:
    """Counts bytes as they come from storage, for the progress bar."""

    count = 0


class _Explained(io.RawIOBase):
    """A stream whose failures are worded by `explain`."""

    def __init__(self, inner: Stream, explain: Callable[[], Any], meter: Meter | None = None) -> None:
        self._inner, self._explain, self._meter = inner, explain, meter or Meter()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = 0) -> int:
        with self._explain():
            return self._inner.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        try:
            count = self._inner.readinto(buffer)
        except Exception:
            with self._explain():
                raise
        self._meter.count += count
        return count


class _Recoded(io.RawIOBase):
    """A stream in another encoding, as UTF-8."""

    def __init__(self, inner: Stream, encoding: str) -> None:
        self._text = io.TextIOWrapper(inner, encoding, errors="tallyflow", newline="")
        self._ready = io.BytesIO()

    def readinto(self, buffer: Any) -> int:
        while not (count := self._ready.readinto(buffer)) and (text := self._text.read(2**18)):
            self._ready = io.BytesIO(text.encode(errors="surrogatepass"))
        return count


@contextlib.contextmanager
def damage(file: SourceFile, what: str) -> Iterator[None]:
    """Word a library's refusal of a file. Each has exception types of its own."""
    try:
        yield
    except (TallyflowError, MemoryError):
        raise
    except Exception as problem:
        cause = (str(problem) or type(problem).__name__).splitlines()[0]
        raise InputError(f"it is cut short, damaged or not {what} ({cause})", file.name) from None


class Content(io.RawIOBase):
    """A file's bytes. Its `start` can be looked at without using them up."""

    def __init__(self, inner: Stream) -> None:
        self._inner, self._unread = inner, memoryview(b"")

    @functools.cached_property
    def start(self) -> bytes:
        """Up to START_BYTES. Ask for it before the first read."""
        data = b""
        while len(data) < START_BYTES and (more := self._inner.read(START_BYTES - len(data))):
            data += more
        self._unread = memoryview(data)
        return data

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        offset -= len(self._unread) * (whence == os.SEEK_CUR)
        self._unread = self._unread[:0]
        return self._inner.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        if not (count := min(len(buffer), len(self._unread))):
            return self._inner.readinto(buffer)
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


@contextlib.contextmanager
def open_content(file: SourceFile, storage: Storage, meter: Meter | None = None) -> Iterator[Content]:
    """The file's content, decompressed."""
    with _open_unchanged(file, storage) as raw:
        stream = _Explained(raw, lambda: storage.failures("read", file.name), meter)
        if file.compression is None or not file.size:
            yield Content(stream)
        else:
            with importlib.import_module(_DECOMPRESSORS[file.compression]).open(stream, "rb") as packed:
                yield Content(_Explained(packed, lambda: damage(file, f"a {file.compression} file")))


def as_utf8(content: Content, file: SourceFile, encoding: str) -> Content:
    if encoding == "utf-8":
        return content
    if content.start.startswith(codecs.BOM_UTF8):
        raise InputError(f"it starts with UTF-8's BOM, so it is not in --encoding {encoding}", file.name)
    recoded = _Recoded(io.BufferedReader(content), encoding)
    return Content(_Explained(recoded, lambda: damage(file, f"in --encoding {encoding}")))


@contextlib.contextmanager
def _open_unchanged(file: SourceFile, storage: Storage) -> Iterator[Stream]:
    system = storage.locate(file.store)[0] if file.store else None

    def check() -> None:
        with storage.failures("read", file.name):
            try:
                if system is None:
                    status = os.stat(file.path)
                    state = status.st_size, local_stamp(status)
                else:
                    info = system.info(file.path)
                    state = info["size"], remote_stamp(info)[0]
            except FileNotFoundError:
                raise InputError(
                    f"the worker on {socket.gethostname()} cannot find it. Either it was removed during the "
                    "run, or that host lacks it: give all hosts the same folder, or use a bucket",
                    file.name,
                ) from None
        if state != (file.size, file.stamp):
            raise InputError(_CHANGED, file.name)

    try:
        with storage.failures("read", file.name):
            raw = io.FileIO(file.path) if system is None else system.open(file.path, "rb", block_size=_RANGE_BYTES)
        with raw:
            yield raw
    except TallyflowError:
        check()  # a change explains any other trouble
        raise
    check()
