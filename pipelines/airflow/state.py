"""What the DAGs remember of a job, as small files in the workspace's state folder.

XComs would not do: clearing a task erases them, and a task that is being stopped can no longer write one.
"""

from __future__ import annotations

import contextlib
import fcntl
import hashlib
import os
import shutil
import uuid
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TypeVar

import msgspec

from pipelines.errors import UsageError
from pipelines.model.summary import Summary
from pipelines.workspace.settings import SETTINGS_FILE, Workspace

T = TypeVar("T")


def identity(account: Summary) -> str:
    """Tells one run's result from another's in the same folder."""
    return f"{account.started} {account.timings.get('ingest')} {account.timings.get('reduce')} {account.records.read}"


@dataclass
class Reading:
    """Digests of all that a result depends on, and when the files were listed."""

    files: str
    recipe: str
    listed: datetime = field(default_factory=lambda: datetime.now(UTC), compare=False)


@dataclass
class Publication:
    """`place` is the output, or else the output root in which it is about to get a folder."""

    identity: str
    place: str
    reading: Reading


@dataclass
class RunRecord:
    trial: bool = False
    reading: Reading | None = None
    publishing: Publication | None = None
    published: Publication | None = None
    skipped: str | None = None


@dataclass
class Trouble:
    kind: str  # broken, failing, check or late
    since: datetime
    cause: str
    latest: datetime | None = None
    run_id: str | None = None
    day: str | None = None


@dataclass
class Health:
    """`told` holds the kinds of trouble that each connection has heard of."""

    first_seen: datetime = field(default_factory=lambda: datetime.now(UTC))
    broken: Trouble | None = None
    late: Trouble | None = None
    failures: list[Trouble] = field(default_factory=list)
    told: dict[str, list[str]] = field(default_factory=dict)


class JobState:
    def __init__(self, state_folder: Path, job: str) -> None:
        self._folder, self._handovers = state_folder / "jobs" / job, state_folder / "handover" / job

    def handover(self, run_id: str) -> Path:
        """Where a run's task leaves files for the next."""
        return self._handovers / _file_name(run_id)

    def run(self, run_id: str) -> RunRecord:
        return self._read(f"runs/{_file_name(run_id)}", RunRecord) or RunRecord()

    def save_run(self, run_id: str, record: RunRecord) -> None:
        self._write(f"runs/{_file_name(run_id)}", record)

    @contextlib.contextmanager
    def at_work(self, run_id: str) -> Iterator[None]:
        """Leaves a mark behind only if the process is killed."""
        (mark := _made(self._folder / "working" / _file_name(run_id))).touch()
        try:
            yield
        finally:
            mark.unlink(missing_ok=True)

    def was_killed(self, run_id: str) -> bool:
        return (self._folder / "working" / _file_name(run_id)).exists()

    def published(self, day: str | None) -> Publication | None:
        """What a DAG run last published as the job's latest, or as that day."""
        return self._read(f"published/{day or 'latest'}", Publication)

    def save_published(self, day: str | None, publication: Publication) -> None:
        self._write(f"published/{day or 'latest'}", publication)

    def forget_published(self) -> None:
        shutil.rmtree(self._folder / "published", ignore_errors=True)

    def health(self) -> Health:
        return self._read("health", Health) or Health()

    @contextlib.contextmanager
    def changing_health(self) -> Iterator[Health]:
        with self.lock("health"):
            yield (health := self.health())
            if health != self._read("health", Health):
                self._write("health", health)

    @contextlib.contextmanager
    def lock(self, name: str) -> Iterator[None]:
        with _made(self._folder / "locks" / name).open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield

    def _read(self, name: str, kind: type[T]) -> T | None:
        try:
            return msgspec.json.decode((self._folder / f"{name}.json").read_bytes(), type=kind)
        except (FileNotFoundError, msgspec.DecodeError):  # a power cut may leave an empty file
            return None

    def _write(self, name: str, value: object) -> None:
        _replace(self._folder / f"{name}.json", msgspec.json.encode(value))


def open_workspace(start: Path) -> tuple[Workspace, UsageError | None]:
    """The workspace, and any slip in its settings file. Until that is mended, the last settings that loaded apply."""
    root = Workspace.find_root(start)
    last_good = Workspace(root).state_folder / "last-good"
    try:
        workspace = Workspace.at(root)
    except UsageError as slip:
        if not (last_good / SETTINGS_FILE).exists():
            raise
        return Workspace.parse(root, (last_good / SETTINGS_FILE).read_text("utf-8")), slip
    with contextlib.suppress(OSError):
        copy = last_good / SETTINGS_FILE
        if not copy.exists() or copy.read_text("utf-8") != workspace.text:
            _replace(copy, workspace.text.encode())
    return workspace, None


def _file_name(run_id: str) -> str:
    """A run's id may be any text."""
    return hashlib.sha256(run_id.encode()).hexdigest()[:16]


def _made(path: Path) -> Path:
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def _replace(path: Path, content: bytes) -> None:
    draft = _made(path).with_name(f".{uuid.uuid4().hex}")
    draft.write_bytes(content)
    os.replace(draft, path)
