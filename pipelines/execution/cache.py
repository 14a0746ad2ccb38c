"""Keeps the partials of files already seen, so that a rerun reads only what is new or changed.

An entry covers a set of whole files: one large file, a bundle of small ones, or all the files of a run. Workers put
its partials on the shelf. It counts once the client has added its index, a zip file with the files' account, and is
used only if each of those is in the manifest, unchanged. There are no locks, and anything here may be deleted.
"""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import io
import json
import logging
import os
import re
import time
import uuid
import zipfile
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import polars as pl

from pipelines.aggregate.partial import slots_of
from pipelines.execution.shelf import Shelf
from pipelines.expressions.trees import calls_python
from pipelines.formats.account import Account
from pipelines.formats.plan import Plan
from pipelines.installation import engine_version
from pipelines.model.measures import Measure
from pipelines.model.options import Scope
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import is_url

log = logging.getLogger("tallyflow")

MOST_BYTES = 2**31
MOST_ENTRIES = 2000
_NAME = re.compile(
    r"(?P<entry>(?P<plan>\w{24})-(?P<first>\w{24})-(?P<files>\d+)-(?P<kind>run|part)-(?P<time>\d+)-\w{8})"
    r"\.(?:(?P<index>zip)|\w{12}\.part)"
)
_MARKER = "shared-"
# Any other field of a job, present or future, is taken to shape its partials.
_AFTER_THE_MERGE = ("name", "description", "finish", "part")


class Entry(NamedTuple):
    name: str
    files: Sequence[SourceFile]
    account: Account
    parts: list[str]


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=12).hexdigest()


def _described(value: object) -> object:
    """The same as plain data, whose repr leaves nothing out."""
    if isinstance(value, pl.Expr):
        return value.meta.serialize()
    if dataclasses.is_dataclass(value):
        return type(value), [_described(getattr(value, field.name)) for field in dataclasses.fields(value)]
    if isinstance(value, Mapping):
        return _described(list(value.items()))
    return [_described(item) for item in value] if isinstance(value, list | tuple) else value


def fingerprint(plan: Plan) -> str | None:
    """What partials depend on beside the files. None if that includes Python code, which could do anything."""
    job = plan.job
    if job.mapper is not None or any(map(calls_python, job.expressions)):
        return None
    fields = {f.name: getattr(job, f.name) for f in dataclasses.fields(job) if f.name not in _AFTER_THE_MERGE}
    fields["measures"] = [measure for measure in job.measures.values() if isinstance(measure, Measure)]
    return _digest((engine_version(), _described(fields), plan.options.changed(Scope.RECORDS), plan.identity))


class Cache:
    """The entries for one plan. Trouble with the cache costs time, never the run."""

    def __init__(self, location: str, plan: Plan, plan_fingerprint: str) -> None:
        self._system, self._folder = plan.storage.locate(location)
        self._location, self._storage, self._plan = location, plan.storage, plan_fingerprint
        self._superseded: list[str] = []
        self._begun: set[str] = set()
        self._kept: set[str] = set()
        self._dropped: set[str] = set()
        self._usable = True
        self._listed = list(self._listing())
        kinds = tuple(kind for _, kind in slots_of(plan.job))
        self.shelf = Shelf(location, plan.storage, self._marker(), kinds)

    def reusable(self, files: list[SourceFile]) -> Iterator[Entry]:
        """Entries that cover some of `files` without overlap, the largest first."""
        uncovered = {_digest(file.identity): file for file in files if file.sealed}
        names = [name for name in map(_NAME.fullmatch, self._listed) if name and name["index"]]
        names = [name for name in names if name["plan"] == self._plan and name["first"] in uncovered]
        for name in sorted(names, key=lambda name: (int(name["files"]), name["time"]), reverse=True):
            if name["kind"] == "run":
                self._superseded.append(name["entry"])
            if name["first"] in uncovered and (entry := self._read(name["entry"], uncovered)):
                yield entry

    def begin(self, files: Sequence[SourceFile], whole_run: bool = False) -> str | None:
        """The name of a new entry, unless these files cannot have one."""
        if not self._usable or not all(file.sealed for file in files):
            return None
        covers = f"{_digest(files[0].identity)}-{len(files)}-{'run' if whole_run else 'part'}"
        self._begun.add(name := f"{self._plan}-{covers}-{time.time_ns()}-{uuid.uuid4().hex[:8]}")
        return name

    def commit(self, entry: Entry, whole_run: bool = False) -> None:
        files, content = [_digest(file.identity) for file in entry.files], io.BytesIO()
        with zipfile.ZipFile(content, "w") as archive:
            index = {"files": files, "parts": entry.parts, "account": entry.account.to_json()}
            archive.writestr("index.json", json.dumps(index))
            if entry.account.rejects:
                archive.writestr("rejects.arrow", entry.account.reject_table().write_ipc(None).getbuffer())
        with self._tolerant():
            self._system.pipe_file(f"{self._folder}/{entry.name}.zip", content.getvalue())
            self._kept.update([f"{entry.name}.zip", *entry.parts])
            self._dropped.update(self._superseded if whole_run else ())

    def drop(self, entry: str) -> None:
        self._dropped.add(entry)

    def close(self) -> None:
        """Remove what was dropped or never committed, and then the oldest entries until the rest is within bounds."""
        if not self._begun and not self._dropped:
            return
        entries: dict[tuple[int, str], dict[str, int]] = defaultdict(dict)
        for file, size in self._listing().items():
            if name := _NAME.fullmatch(file):
                if name["entry"] in self._dropped or (name["entry"] in self._begun and file not in self._kept):
                    self._remove([file])
                else:
                    entries[int(name["time"]), name["entry"]][file] = size
        total = 0
        for count, entry in enumerate(sorted(entries, reverse=True)):
            total += sum(entries[entry].values())
            if total > MOST_BYTES or count >= MOST_ENTRIES:
                self._remove(entries[entry])

    @contextlib.contextmanager
    def _tolerant(self) -> Iterator[None]:
        try:
            with self._storage.failures("use the cache at", self._location):
                yield
        except Exception as problem:
            if self._usable:
                log.warning(f"Going on without the cache: {problem}")
            self._usable = False

    def _listing(self) -> dict[str, int]:
        """Each file's size."""
        with self._tolerant(), contextlib.suppress(FileNotFoundError):
            if is_url(self._location):
                return {
                    os.path.basename(file["name"]): file["size"] for file in self._system.ls(self._folder, detail=True)
                }
            sizes = {}
            for file in os.scandir(self._folder):  # fsspec takes ten times as long, and a rerun would feel it
                with contextlib.suppress(FileNotFoundError):
                    sizes[file.name] = file.stat().st_size
            return sizes
        return {}

    def _marker(self) -> str:
        if markers := [name for name in self._listed if name.startswith(_MARKER)]:
            return min(markers)
        marker = _MARKER + uuid.uuid4().hex
        with self._tolerant():
            if not is_url(self._location):
                os.makedirs(self._folder, mode=0o700, exist_ok=True)
            self._system.pipe_file(f"{self._folder}/{marker}", b"")
        return marker

    def _read(self, name: str, uncovered: dict[str, SourceFile]) -> Entry | None:
        """The entry, if all its files are in `uncovered`, from which they are then taken."""
        try:
            with zipfile.ZipFile(io.BytesIO(self._system.cat_file(f"{self._folder}/{name}.zip"))) as archive:
                index = json.loads(archive.read("index.json"))
                if not all(identity in uncovered for identity in index["files"]):
                    return None
                rejects = [pl.read_ipc(archive.read("rejects.arrow"))] if index["account"]["rejected"] else []
                account = Account.from_json(index["account"], rejects)
        except Exception:  # however it is damaged, its files are simply read again
            self.drop(name)
            return None
        return Entry(name, [uncovered.pop(identity) for identity in index["files"]], account, index["parts"])

    def _remove(self, names: Iterable[str]) -> None:
        for name in names:
            with contextlib.suppress(Exception):  # another run may have been quicker
                self._system.rm_file(f"{self._folder}/{name}")
