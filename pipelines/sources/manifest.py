"""Inputs -> manifest: which files a run reads, and the state that each was in."""

from __future__ import annotations

import functools
import glob
import json
import os
import re
import stat
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path, PurePath
from typing import Any, NamedTuple
from urllib.parse import unquote

from pipelines.errors import InputError, UsageError
from pipelines.sources.storage import LATEST, RUN_FOLDER, SUCCESS, Storage, is_url, local_path, redacted

COMPRESSIONS = (".gz", ".bz2", ".xz", ".zst")
_LITTER = re.compile(r"~\$.*|.*\.(tmp|part|crdownload)|thumbs\.db|desktop\.ini", re.IGNORECASE | re.DOTALL)
_SHOWN_LITTER = 10
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"
_EXTENSION = re.compile(r"\.(?<=..)[A-Za-z][A-Za-z0-9]{0,6}$")
_WILDCARD = re.compile(r"[*?[]")


class SourceFile(NamedTuple):
    name: str  # as messages show it
    store: str  # the URL that leads to its file system; empty for a local file
    path: str
    size: int
    stamp: str  # with `size`, what an edit changes
    sealed: bool  # whether every later edit is sure to change the stamp
    below: str = ""  # its path below the input that led to it: the value of the `path` column
    sheet: str = ""  # set while one sheet of a workbook is read

    @property
    def place(self) -> str:
        """What a line number refers to."""
        return f"{self.name}[{self.sheet}]" if self.sheet else self.name

    @property
    def identity(self) -> tuple[object, ...]:
        """All that the file's records depend on, so that equal identities may share a cached partial."""
        return self.name, self.below, self.path, self.size, self.stamp

    @property
    def folder_columns(self) -> dict[str, str | None]:
        """What folders such as `year=2026/` above the file say, as Hive and Spark write them. None is missing."""
        pairs = (folder.partition("=") for folder in self.name.split("/")[:-1])
        return {
            unquote(column): None if value == _HIVE_NULL else unquote(value)
            for column, equals, value in pairs
            if column and equals
        }

    @property
    def compression(self) -> str | None:
        name = self.name.lower()
        return name[name.rindex(".") :] if name.endswith(COMPRESSIONS) else None

    @property
    def base_name(self) -> str:
        name = self.name.rpartition("/")[2]
        return name[: len(name) - len(self.compression or "")]

    @property
    def extension(self) -> str:
        match = _EXTENSION.search(self.base_name)
        return match[0].lower() if match else ""

    @property
    def stem(self) -> str:
        """The value of the `file` column."""
        return self.base_name[: len(self.base_name) - len(self.extension)]


@dataclass
class Manifest:
    files: list[SourceFile] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    seconds: float = 0.0

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(vars(self)))

    @classmethod
    def load(cls, path: Path) -> Manifest:
        saved = json.loads(path.read_text())
        return cls([SourceFile(*file) for file in saved["files"]], saved["notes"], saved["seconds"])


def local_stamp(status: os.stat_result) -> str:
    # No program can set ctime back, as one can mtime.
    return f"{status.st_ino}:{status.st_mtime_ns}:{status.st_ctime_ns}"


def remote_stamp(info: dict[str, Any]) -> tuple[str, bool]:
    """A stamp, and whether it follows the content rather than a clock."""
    for key in ("ETag", "etag", "generation"):
        if info.get(key):
            return str(info[key]).strip('"'), True
    return str(info.get("mtime") or ""), False


def list_inputs(inputs: Iterable[str], storage: Storage) -> Manifest:
    """The manifest of a run, which needs at least one file."""
    inputs = list(inputs)
    manifest = find_files(inputs, storage)
    if not manifest.files:
        shown = ", ".join(map(redacted, inputs)) or "an empty list of inputs"
        raise InputError(" ".join([f"no files to read in {shown}.", *manifest.notes]))
    return manifest


def find_files(inputs: Iterable[str], storage: Storage) -> Manifest:
    """The files under each file, folder, glob or URL, once each, in order of name."""
    began = time.perf_counter()
    found: dict[tuple[object, str], SourceFile] = {}
    litter: list[str] = []
    for location in inputs:
        if not location:  # an unset shell variable must not mean the current directory
            raise UsageError("an input is empty; name a file, folder, glob or URL")
        with storage.failures("list", location):
            tree = _RemoteTree(location, storage) if is_url(location) else _LocalTree(location)
            for file in _walk(tree, _matches(tree, location, litter), litter, set()):
                found.setdefault((tree.identity, file.path), file)
    notes = []
    if litter := list(dict.fromkeys(litter)):
        more = f" and {len(litter) - _SHOWN_LITTER:,} more" if len(litter) > _SHOWN_LITTER else ""
        notes.append(f"Skipped as temporary or system files: {', '.join(litter[:_SHOWN_LITTER])}{more}")
    return Manifest(sorted(_named_apart(found.values())), notes, time.perf_counter() - began)


def _named_apart(files: Iterable[SourceFile]) -> Iterator[SourceFile]:
    """The account goes by name, and two URLs may differ only in the query, which is never shown."""
    times: Counter[str] = Counter()
    for file in files:
        times[file.name] += 1
        yield file if times[file.name] == 1 else file._replace(name=f"({times[file.name]}) {file.name}")


def would_read(location: str, file: str, storage: Storage) -> bool:
    """Whether the input `location` would take in `file`, which need not exist yet."""
    if is_url(location) != is_url(file):
        return False
    if is_url(location):
        (system, root), (other, path) = storage.locate(location), storage.locate(file)
        start, pattern = (root, "") if system.exists(root) else _split_remote_glob(root)
        starts, paths = {start}, {path} if system.protocol == other.protocol else set()
    else:
        root = local_path(location)
        start, pattern = (root, "") if os.path.lexists(root) else _split_local_glob(root)
        starts, paths = ({path, os.path.realpath(path)} for path in (start, local_path(file)))
    below = (PurePath(p).relative_to(s).parts for s in starts for p in paths if PurePath(p).is_relative_to(s))
    return any(_is_taken(names, pattern) for names in below)


def _is_taken(names: tuple[str, ...], pattern: str) -> bool:
    """Whether `pattern` leads to the file at `names`, or to a folder above it."""
    if not all(_is_wanted(name, name, []) for name in names if name not in pattern.split("/")):
        return False
    if not pattern:
        return True
    from fsspec.utils import glob_translate

    expression = glob_translate(re.sub(r"(?<=[^/])\*\*|\*\*(?=[^/])", "*", pattern))
    return any(re.match(expression, "/".join(names[:depth])) for depth in range(1, len(names) + 1))


def _split_local_glob(root: str) -> tuple[str, str]:
    """The folder that a pattern starts from, which may have brackets in its own name, and the rest."""
    start = next(str(folder) for folder in Path(root).parents if folder.is_dir())
    return start, os.path.relpath(root, start)


def _split_remote_glob(root: str) -> tuple[str, str]:
    start = re.split(r"[^/]*[*?[]", root)[0]
    return start, root[len(start) :]


class _Entry(NamedTuple):
    name: str
    path: str
    info: Any = None


class _LocalTree:
    identity = None

    def __init__(self, location: str) -> None:
        self.root = local_path(location)
        self._relative = not os.path.isabs(location) and self.root == os.path.abspath(location)

    def _entry(self, path: str) -> _Entry:
        name = os.path.relpath(path) if self._relative else path
        return _Entry(_shown(name), os.path.realpath(path))

    def existing(self, path: str) -> _Entry | None:
        return self._entry(path) if os.path.lexists(path) else None

    def glob(self) -> Iterator[tuple[str, _Entry]]:
        start, pattern = _split_local_glob(self.root)
        # Resolving a path is slow, so each folder is resolved and listed once.
        listed = functools.cache(lambda folder: dict(self.children(self._entry(os.path.join(start, folder)))))
        for match in sorted(glob.glob(pattern, root_dir=start, recursive=True)):
            folder, _, name = match.rstrip("/").rpartition("/")
            yield match, listed(folder).get(name) or self._entry(os.path.join(start, match))

    def children(self, folder: _Entry) -> list[tuple[str, _Entry]]:
        prefix = "" if folder.name == "." else folder.name.rstrip("/") + "/"
        with os.scandir(folder.path) as entries:
            return [
                (e.name, _Entry(prefix + _shown(e.name), os.path.realpath(e.path) if e.is_symlink() else e.path))
                for e in entries
            ]

    def file(self, entry: _Entry) -> SourceFile | None:
        """None for a folder."""
        try:
            status = os.stat(entry.path)
        except FileNotFoundError:
            raise InputError("it has just vanished, or is a link to nothing", entry.name) from None
        if stat.S_ISDIR(status.st_mode):
            return None
        if not stat.S_ISREG(status.st_mode):
            raise InputError("it is a pipe or a device, not a file; save its content first", entry.name)
        # Two edits within one tick of the file system's clock share a stamp.
        tick_ns = 20_000_000 if status.st_ctime_ns % 10**9 else 2 * 10**9
        sealed = time.time_ns() - status.st_ctime_ns > tick_ns
        return SourceFile(entry.name, "", entry.path, status.st_size, local_stamp(status), sealed)


class _RemoteTree:
    def __init__(self, location: str, storage: Storage) -> None:
        self._location = location
        self.identity, self.root = storage.locate(location)
        shown = redacted(location).rstrip("/")
        self._prefix = shown[: -len(self.root.rstrip("/"))] if shown.endswith(self.root.rstrip("/")) else ""

    def _entry(self, info: dict[str, Any]) -> _Entry:
        return _Entry(redacted(self._prefix + info["name"]), info["name"], info)

    def existing(self, path: str) -> _Entry | None:
        try:
            return self._entry(self.identity.info(path))
        except FileNotFoundError:
            return None

    def glob(self) -> Iterator[tuple[str, _Entry]]:
        start, _ = _split_remote_glob(self.root)
        for path, info in sorted(self.identity.glob(self.root, detail=True).items()):
            if not path.endswith("/"):  # an empty object that only marks a folder
                yield path[len(start) :], self._entry(info)

    def children(self, folder: _Entry) -> list[tuple[str, _Entry]]:
        """An object and a folder may have the same name."""
        listed = self.identity.ls(folder.path, detail=True)
        inside = (info for info in listed if info["name"].rstrip("/") != folder.path.rstrip("/"))
        return [(info["name"].rstrip("/").rpartition("/")[2], self._entry(info)) for info in inside]

    def file(self, entry: _Entry) -> SourceFile | None:
        if entry.info["type"] == "directory":
            return None
        if entry.info.get("size") is None:
            raise InputError("its server does not tell its size; download it first", entry.name)
        return SourceFile(entry.name, self._location, entry.path, entry.info["size"], *remote_stamp(entry.info))


def _shown(name: str) -> str:
    return name if name.isascii() else os.fsencode(name).decode(errors="backslashreplace")


def _is_wanted(name: str, shown: str, litter: list[str]) -> bool:
    if name.startswith(("_", ".")):
        return False
    if _LITTER.fullmatch(name):
        litter.append(shown)
        return False
    return True


def _matches(tree: _LocalTree | _RemoteTree, location: str, litter: list[str]) -> list[tuple[str, _Entry]]:
    if entry := tree.existing(tree.root):
        return [("", entry)]
    matches = list(tree.glob()) if _WILDCARD.search(location) else []
    if not matches:
        raise InputError(f"no such file or folder: {redacted(location)}")
    spelt_out = set(location.split("/"))  # `*/_report/result.csv` means what it says
    return [
        (below.strip("/"), entry)
        for below, entry in matches
        if all(name in spelt_out or _is_wanted(name, entry.name, litter) for name in below.split("/"))
    ]


def _walk(
    tree: _LocalTree | _RemoteTree, entries: list[tuple[str, _Entry]], litter: list[str], seen: set[str]
) -> Iterator[SourceFile]:
    for below, entry in entries:
        if file := tree.file(entry):
            yield file._replace(below=_shown(below) or file.name.rpartition("/")[2])
        elif entry.path not in seen:  # links can make a loop
            seen.add(entry.path)
            children = tree.children(entry)
            if runs := {name: child for name, child in children if RUN_FOLDER.fullmatch(name)}:
                good = (run for run in sorted(runs, reverse=True) if tree.existing(f"{runs[run].path}/{SUCCESS}"))
                older = {*runs, LATEST} - {next(good, None)}
                children = [(name, child) for name, child in children if name not in older]
            children.sort(key=lambda named: named[0])
            wanted = [
                (f"{below}/{name}" if below else name, child)
                for name, child in children
                if _is_wanted(name, child.name, litter)
            ]
            yield from _walk(tree, wanted, litter, seen)
