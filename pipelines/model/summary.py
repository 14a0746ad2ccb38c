"""The account of a run, as `summary.json` holds it. `docs/output.md` describes each field.

A field that was added within a format version has a default, so that earlier outputs still open.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

FORMAT_VERSION = 1


@dataclass(frozen=True)
class RecordCounts:
    read: int
    used: int
    filtered: int
    rejected: int


@dataclass(frozen=True)
class Reuse:
    files: int
    bytes: int


@dataclass(frozen=True)
class FileSummary:
    path: str
    bytes: int
    layout: str
    records: int
    rejected: int
    reused: bool
    notes: list[str]


@dataclass(frozen=True, kw_only=True)
class Summary:
    format_version: int = FORMAT_VERSION
    job: str
    description: str
    inputs: list[str]
    options: dict[str, Any]
    rows: int
    keys: list[str]
    part: list[str]
    records: RecordCounts
    missing: dict[str, int]
    notes: list[str]
    reused: Reuse
    files: list[FileSummary]
    merged: dict[str, list[list[str]]] = field(default_factory=dict)
    started: str
    timings: dict[str, float] = field(default_factory=dict)

    def to_json(self) -> dict[str, Any]:
        import msgspec

        return msgspec.to_builtins(self)

    @classmethod
    def from_json(cls, saved: object) -> Summary:
        """Raises ValueError where it is no summary."""
        import msgspec

        return msgspec.convert(saved, cls)
