"""Opens a manifest's file as a stream of bytes, and makes sure that it is still the file that was listed."""

from __future__ import annotations

import codecs
import contextlib
import functools
import io
import os
import socket
import tempfile
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from pipelines.errors import InputError, TallyflowError
from pipelines.sources import web
from pipelines.sources.compression import DECOMPRESSORS, UNREAD
from pipelines.sources.download import CHANGED, Download
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import WEB, Storage, scheme_of
from pipelines.sources.trees import local_stamp, remote_stamp

Stream = Any  # a binary file object

START_BYTES = 2**16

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
        return self._inner.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        with self._explain():
            self._inner.seek(offset, whence)
            return self._inner.tell()  # paramiko's seek gives nothing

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

    def __init__(self, inner: Stream, download: Download | None = None) -> None:
        self._inner, self._download, self._unread = inner, download, memoryview(b"")

    def expect(self, ranges: Iterable[tuple[int, int]]) -> None:
        """Say that only these ranges will be read, so that a store is asked for them at once and for no more."""
        if self._download:
            self._download.expect(ranges)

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
        return self._inner.seekable()

    def tell(self) -> int:
        return self._inner.tell() - len(self._unread)

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = self._inner.seek(offset - len(self._unread) * (whence == os.SEEK_CUR), whence)
        self._unread = self._unread[:0]
        return position

    def readinto(self, buffer: Any) -> int:
        if not (count := min(len(buffer), len(self._unread))):
            return self._inner.readinto(buffer)
        buffer[:count], self._unread = self._unread[:count], self._unread[count:]
        return count


@contextlib.contextmanager
def open_content(
    file: SourceFile, storage: Storage, meter: Meter | None = None, download: Download | None = None
) -> Iterator[Content]:
    """The file's content, decompressed. Its `download` may have been begun."""
    with _open_unchanged(file, storage, download) as raw:
        stream = _Explained(raw, lambda: storage.failures("read", file.name), meter)
        if file.compression and file.size:
            with DECOMPRESSORS[file.compression](stream) as packed:
                yield Content(_Explained(packed, lambda: damage(file, f"a {file.compression} file")))
            return
        content = Content(stream, raw if isinstance(raw, Download) else None)
        # Some writers of Parquet end the name with the codec that they used inside.
        if file.name.lower().endswith(UNREAD) and not content.start.startswith(b"PAR1"):
            reason = f"Tallyflow cannot unpack {file.extension} files"
            raise InputError(f"{reason}. Unpack it with `hadoop fs -text`, or have it written as .gz", file.name)
        yield content


def as_utf8(content: Content, file: SourceFile, encoding: str) -> Content:
    if encoding == "utf-8":
        return content
    if content.start.startswith(codecs.BOM_UTF8):
        raise InputError(f"it starts with UTF-8's BOM, so it is not in --encoding {encoding}", file.name)
    recoded = _Recoded(io.BufferedReader(content), encoding)
    return Content(_Explained(recoded, lambda: damage(file, f"in --encoding {encoding}")))


@contextlib.contextmanager
def _open_unchanged(file: SourceFile, storage: Storage, download: Download | None) -> Iterator[Stream]:
    if scheme_of(file.store) in WEB and not file.has_ranges:
        with tempfile.TemporaryFile() as copy:
            with storage.failures("read", file.name):
                size, stamp = web.save(file.path, storage, copy)
            if size != file.size or file.stamp not in ("", stamp):
                raise InputError(CHANGED, file.name)
            copy.seek(0)
            yield copy
        return
    try:
        with storage.failures("read", file.name):
            raw = download or _opened(file, storage)
        with raw:
            yield raw
    except TallyflowError:
        if scheme_of(file.store) not in WEB:
            _check(file, storage)  # a change explains any other trouble
        raise
    if not isinstance(raw, Download):
        _check(file, storage)


def _opened(file: SourceFile, storage: Storage) -> Stream:
    if not file.store:
        return io.FileIO(file.path)
    return Download(file, storage) if Download.suits(file) else storage.locate(file.store)[0].open(file.path, "rb")


def _check(file: SourceFile, storage: Storage) -> None:
    with storage.failures("read", file.name):
        try:
            if file.store:
                info = storage.locate(file.store)[0].info(file.path)
                state = info["size"], remote_stamp(info)[0]
            else:
                status = os.stat(file.path)
                state = status.st_size, local_stamp(status)
        except FileNotFoundError:
            raise InputError(
                f"the worker on {socket.gethostname()} cannot find it. Either it was removed during the "
                "run, or that host lacks it: give all hosts the same folder, or use a bucket",
                file.name,
            ) from None
    if state != (file.size, file.stamp):
        raise InputError(CHANGED, file.name)
