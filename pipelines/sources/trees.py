"""The folders and files of each kind of store, in the one shape that a listing walks."""

from __future__ import annotations

import os
import re
import stat
import time
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pipelines.errors import InputError
from pipelines.sources import s3, web
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import REQUESTS_AT_ONCE, S3, WEB, Storage, is_url, local_path, redacted, scheme_of

T = TypeVar("T")
STANDARD_INPUT = "<stdin>"  # the name of the temporary file that holds it


class Entry(NamedTuple):
    label: str  # its name in its folder
    name: str  # as messages show it
    path: str
    is_folder: bool
    info: Any = None


def local_stamp(status: os.stat_result) -> str:
    # No program can set ctime back, as one can mtime.
    return f"{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def remote_stamp(info: dict[str, Any]) -> tuple[str, bool]:
    """A stamp, and whether it follows the content rather than a clock."""
    for key in ("ETag", "etag", "generation"):
        if info.get(key):
            return str(info[key]).strip('"'), True
    return str(info.get("mtime") or ""), False


def shown(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


class Tree:
    """The store that holds an input, whose path in it is `root`."""

    identity: object = None
    root: str

    def existing(self, path: str) -> Entry | None:
        raise NotImplementedError

    def folder(self, path: str) -> Entry:
        """It need not exist."""
        raise NotImplementedError

    def children(self, folder: Entry, deep: bool = False) -> list[Entry]:
        """`deep` says that the folders below will be asked for too. An object and a folder may share a label."""
        raise NotImplementedError

    def file(self, entry: Entry, below: str) -> SourceFile:
        raise NotImplementedError

    def split_glob(self) -> tuple[str, str]:
        """The folder that the input's pattern starts from, and the rest of it."""
        start = re.split(r"[^/]*[*?[]", self.root)[0]
        return start.removesuffix("/"), self.root[len(start) :]

    def each(self, ask: Callable[[Any], T], items: Sequence[Any]) -> Iterable[T]:
        return map(ask, items)


def tree_of(location: str, storage: Storage) -> Tree:
    if not is_url(location):
        return _LocalTree(location)
    scheme = scheme_of(location)
    return (_WebTree if scheme in WEB else _BucketTree if scheme in S3 else _RemoteTree)(location, storage)


class _LocalTree(Tree):
    def __init__(self, location: str) -> None:
        self.root = local_path(location)
        self._relative = not os.path.isabs(location) and self.root == os.path.abspath(location)

    def existing(self, path: str) -> Entry | None:
        return self.folder(path)._replace(is_folder=os.path.isdir(path)) if os.path.lexists(path) else None

    def folder(self, path: str) -> Entry:
        label, name = os.path.basename(path), os.path.relpath(path) if self._relative else path
        return Entry(label, label if label == STANDARD_INPUT else shown(name), os.path.realpath(path), True)

    def children(self, folder: Entry, deep: bool = False) -> list[Entry]:
        prefix = "" if folder.name == "." else folder.name.rstrip("/") + "/"
        with os.scandir(folder.path) as entries:
            return [
                Entry(e.name, prefix + shown(e.name), os.path.realpath(e.path), os.path.isdir(e.path))
                if e.is_symlink()
                else Entry(e.name, prefix + shown(e.name), e.path, e.is_dir())
                for e in entries
            ]

    def file(self, entry: Entry, below: str) -> SourceFile:
        try:
            status = os.stat(entry.path)
        except FileNotFoundError:
            raise InputError("it has just vanished, or is a link to nothing", entry.name) from None
        if not stat.S_ISREG(status.st_mode):
            raise InputError("it is a pipe or a device, not a file; save its content first", entry.name)
        # Two edits within one tick of the file system's clock share a stamp.
        tick_ns = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
        sealed = time.time_ns() - status.st_ctime_ns > tick_ns
        return SourceFile(entry.name, "", entry.path, status.st_size, local_stamp(status), sealed, below)

    def split_glob(self) -> tuple[str, str]:
        """The folder may have brackets in its own name."""
        start = next(str(folder) for folder in Path(self.root).parents if folder.is_dir())
        return start, os.path.relpath(self.root, start)


class _RemoteTree(Tree):
    def __init__(self, location: str, storage: Storage) -> None:
        self._location = location
        self._system, self.root = storage.locate(location)
        self.identity, self.root = self._system, self.root.rstrip("/") or self.root
        name = redacted(location).rstrip("/")
        self._prefix = name.removesuffix(self.root.rstrip("/")) if name.endswith(self.root.rstrip("/")) else ""

    def _entry(self, info: dict[str, Any]) -> Entry:
        path = info["name"]
        if info["type"] == "link":
            info = self._system.info(path)
        return Entry(path.rpartition("/")[2], redacted(self._prefix + path), path, info["type"] == "directory", info)

    def existing(self, path: str) -> Entry | None:
        try:
            return self._entry({**self._system.info(path), "name": path})
        except FileNotFoundError:
            return None

    def folder(self, path: str) -> Entry:
        return self._entry({"name": path, "type": "directory"})

    def children(self, folder: Entry, deep: bool = False) -> list[Entry]:
        listed = ({**info, "name": info["name"].rstrip("/")} for info in self._system.ls(folder.path or "/", True))
        return [self._entry(info) for info in listed if info["name"] != folder.path]

    def file(self, entry: Entry, below: str) -> SourceFile:
        if entry.info.get("size") is None:
            raise InputError("its server does not tell its size; download it first", entry.name)
        return SourceFile(entry.name, self._location, entry.path, entry.info["size"], *remote_stamp(entry.info), below)


class _BucketTree(_RemoteTree):
    """One request lists a thousand objects, however many folders they are in."""

    def __init__(self, location: str, storage: Storage) -> None:
        super().__init__(location, storage)
        self._folders: dict[str, list[Entry]] = {}

    def children(self, folder: Entry, deep: bool = False) -> list[Entry]:
        if folder.path not in self._folders:
            found: dict[str, list[Entry]] = {folder.path: []}
            for info in s3.listed(self._system, folder.path, deep):
                entry, parent = self._entry(info), info["name"].rpartition("/")[0]
                while parent not in found:
                    found[parent] = [entry]
                    entry, parent = self.folder(parent), parent.rpartition("/")[0]
                found[parent].append(entry)
            self._folders |= found
        # Consoles mark a folder with an object whose key ends in a slash.
        return [entry for entry in self._folders[folder.path] if entry.label or entry.is_folder]

    def each(self, ask: Callable[[Any], T], items: Sequence[Any]) -> Iterable[T]:
        with ThreadPoolExecutor(REQUESTS_AT_ONCE) as threads:
            return list(threads.map(ask, items))


class _WebTree(Tree):
    """A URL is one file."""

    identity = WEB

    def __init__(self, location: str, storage: Storage) -> None:
        self.root, self._storage = location, storage

    def existing(self, path: str) -> Entry | None:
        return Entry(redacted(path).rpartition("/")[2], redacted(path), path, False)

    def file(self, entry: Entry, below: str) -> SourceFile:
        size, stamp, sealed, has_ranges = web.state(entry.path, self._storage)
        return SourceFile(entry.name, entry.path, entry.path, size, stamp, sealed, below, has_ranges)
