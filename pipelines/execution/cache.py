"""Keeps the partials of files already seen, so that a rerun reads only what is new or changed.

An entry is a zip file that covers a set of whole files: one large file, a bundle of small ones, or all
the files of a run. It is used only if each of those is in the manifest, unchanged. Zip's checksums
expose a damaged or half-written entry, so there are no locks, and anything here may be deleted.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import json
import logging
import os
import re
import time
import uuid
import zipfile
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import polars as pl

from pipelines.aggregate.partial import Partial, merge
from pipelines.expressions.trees import calls_python
from pipelines.formats.account import Account
from pipelines.formats.context import Plan
from pipelines.installation import engine_version
from pipelines.model.options import Scope
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import is_url

log = logging.getLogger("tallyflow")

MOST_BYTES = 2**31
MOST_ENTRIES = 2000
_NAME = re.compile(r"(?P<plan>\w{24})-(?P<first>\w{24})-(?P<files>\d+)-(?P<kind>run|part)-(?P<time>\d+)-\w{8}\.zip")


class Entry(NamedTuple):
    files: list[SourceFile]
    partial: Partial
    account: Account


def _digest(value: object) -> str:
    return hashlib.blake2b(repr(value).encode(), digest_size=12).hexdigest()


def _identity(file: SourceFile) -> str:
    return _digest((file.name, file.path, file.size, file.stamp))


def fingerprint(plan: Plan) -> str | None:
    """What partials depend on beside the files. None if that includes Python code, which could do anything."""
    job = plan.job
    if job.mapper is not None or any(map(calls_python, job.expressions)):
        return None
    operands = [(operand.value is None, operand.where is None, operand.needs) for operand in job.operands]
    rules = job.where is None, len(job.keys), job.totals, job.labels, job.many_per_line, job.positional
    expressions = [expression.meta.serialize() for expression in job.expressions]
    options = plan.options.changed(Scope.RECORDS)
    return _digest((engine_version(), dict(job.columns), expressions, operands, rules, options))


class Cache:
    """The entries for one plan. Trouble with the cache costs time, never the run."""

    def __init__(self, location: str, plan: Plan, plan_fingerprint: str) -> None:
        self._system, self._folder = plan.storage.locate(location)
        self._location, self._storage, self._plan = location, plan.storage, plan_fingerprint
        self._superseded: list[str] = []
        self._usable, self._written = True, False

    def reusable(self, files: list[SourceFile]) -> Iterator[Entry]:
        """Entries that cover some of `files` without overlap, the largest first."""
        uncovered = {_identity(file): file for file in files if file.sealed}
        names = [name for name in self._names() if name["plan"] == self._plan and name["first"] in uncovered]
        for name in sorted(names, key=lambda name: (int(name["files"]), name["time"]), reverse=True):
            if name["kind"] == "run":
                self._superseded.append(name[0])
            if name["first"] in uncovered and (entry := self._read(name[0], uncovered)):
                yield entry

    @contextlib.contextmanager
    def writing(self, files: Sequence[SourceFile], whole_run: bool = False) -> Iterator[EntryWriter]:
        """A new entry, which counts only once its account is written."""
        writer = EntryWriter(self, [_identity(file) for file in files])
        if self._usable and all(file.sealed for file in files):
            kind = "run" if whole_run else "part"
            name = f"{self._plan}-{_identity(files[0])}-{len(files)}-{kind}-{time.time_ns()}-{uuid.uuid4().hex[:8]}.zip"
        else:
            name = ""
        with contextlib.ExitStack() as stack:
            if name:
                with self.tolerant():
                    if not is_url(self._location):
                        os.makedirs(self._folder, mode=0o700, exist_ok=True)
                    target = stack.enter_context(self._system.open(f"{self._folder}/{name}", "wb"))
                    writer.archive = stack.enter_context(zipfile.ZipFile(target, "w"))
            try:
                yield writer
            finally:
                with self.tolerant():
                    stack.close()
                self._written |= bool(name)
                if name and not (writer.is_whole and self._usable):
                    self._remove([name])
                elif name and whole_run:
                    self._remove(self._superseded)

    def trim(self) -> None:
        """Drop the oldest entries until the cache is within its bounds."""
        if not self._written:
            return
        with self.tolerant(), contextlib.suppress(FileNotFoundError):
            listed = self._system.ls(self._folder, detail=True)
            entries = [
                (m["time"], m[0], e["size"]) for e in listed if (m := _NAME.fullmatch(os.path.basename(e["name"])))
            ]
            total = 0
            for count, (_, name, size) in enumerate(sorted(entries, reverse=True)):
                total += size
                if total > MOST_BYTES or count >= MOST_ENTRIES:
                    self._remove([name])

    @contextlib.contextmanager
    def tolerant(self) -> Iterator[None]:
        try:
            with self._storage.failures("use the cache at", self._location):
                yield
        except Exception as problem:
            if self._usable:
                log.warning(f"Going on without the cache: {problem}")
            self._usable = False

    def _names(self) -> list[re.Match[str]]:
        paths = []
        with self.tolerant(), contextlib.suppress(FileNotFoundError):
            paths = self._system.ls(self._folder, detail=False)
        return [match for path in paths if (match := _NAME.fullmatch(os.path.basename(path)))]

    def _read(self, name: str, uncovered: dict[str, SourceFile]) -> Entry | None:
        """The entry, if all its files are in `uncovered`, from which they are then taken."""
        try:
            with self._system.open(f"{self._folder}/{name}", "rb") as source, zipfile.ZipFile(source) as archive:
                index = json.loads(archive.read("index.json"))
                if not all(identity in uncovered for identity in index["files"]):
                    return None
                partial, rejects = Partial(), []
                for member, table in index["frames"].items():
                    frame = pl.read_ipc(archive.read(member))
                    if table is None:
                        rejects.append(frame)
                    else:
                        partial = merge(partial, Partial({table: [frame]}))
                account = Account.from_json(index["account"], rejects)
        except Exception:  # however it is damaged, its files are simply read again
            self._remove([name])
            return None
        return Entry([uncovered.pop(identity) for identity in index["files"]], partial, account)

    def _remove(self, names: list[str]) -> None:
        for name in names:
            with contextlib.suppress(Exception):  # another run may have been quicker
                self._system.rm_file(f"{self._folder}/{name}")


class EntryWriter:
    def __init__(self, cache: Cache, files: list[str]) -> None:
        self.archive: zipfile.ZipFile | None = None
        self.is_whole = False
        self._cache, self._files = cache, files
        self._frames: dict[str, str | None] = {}
        self._bytes = 0

    def add(self, partial: Partial) -> None:
        for table, frames in partial.tables.items():
            for frame in frames:
                self._write(table, frame)

    def finish(self, account: Account) -> None:
        if account.rejects:
            self._write(None, account.reject_table())
        if self.archive is not None:
            index = {"files": self._files, "frames": self._frames, "account": account.to_json()}
            with self._cache.tolerant():
                self.archive.writestr("index.json", json.dumps(index))
                self.is_whole = True

    def _write(self, table: str | None, frame: pl.DataFrame) -> None:
        self._bytes += int(frame.estimated_size())
        if self._bytes > MOST_BYTES // 4:  # it would only push out everything else
            self.archive = None
        if self.archive is not None:
            member, content = f"{len(self._frames)}.arrow", io.BytesIO()
            self._frames[member] = table
            frame.write_ipc(content)
            with self._cache.tolerant():
                self.archive.writestr(member, content.getbuffer())
