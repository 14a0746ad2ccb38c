"""The account of what was read: each file's records, every reject, and what was missing or skipped."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec
import polars as pl

from pipelines import limits
from pipelines.errors import InputError, counted
from pipelines.formats.agreement import Evidence
from pipelines.model.options import Options
from pipelines.model.result import REJECT_SCHEMA, reject_text

SHOWN_REJECTS = 10


@dataclass
class FileEntry:
    layout: str = ""
    records: int = 0
    rejected: int = 0
    totals_rows: int = 0
    repeated_headers: int = 0
    comments: int = 0
    is_spared: bool = False  # the filter rules out its folder
    notes: list[str] = field(default_factory=list)

    def add(self, other: FileEntry) -> None:
        self.layout = self.layout or other.layout
        self.records += other.records
        self.rejected += other.rejected
        self.totals_rows += other.totals_rows
        self.repeated_headers += other.repeated_headers
        self.comments += other.comments
        self.is_spared |= other.is_spared
        self.notes += other.notes

    def all_notes(self) -> list[str]:
        if self.is_spared:
            return ["not opened, since the filter rules out its folder"]
        skipped = {"totals row": self.totals_rows, "repeated header": self.repeated_headers, "comment": self.comments}
        skips = [f"skipped {counted(count, what)}" for what, count in skipped.items() if count]
        return [*self.notes, *skips, *["it has no records"] * (not self.records)]


class Rejects(NamedTuple):
    """Some rejects in the order read. They are compressed, since each block in flight may have a million."""

    packed: bytes
    lines_before: int = 0

    @classmethod
    def of(cls, table: pl.DataFrame) -> Rejects:
        return cls(table.write_ipc(None, compression="zstd").getvalue())

    def table(self) -> pl.DataFrame:
        return pl.read_ipc(self.packed).with_columns(pl.col("line") + self.lines_before)


@dataclass
class Account:
    """`rejected` counts all bad records. `rejects` may lack some once there are too many to publish."""

    files: dict[str, FileEntry] = field(default_factory=dict)
    rejects: list[Rejects] = field(default_factory=list)
    rejected: int = 0
    filtered: int = 0
    missing: Counter[str] = field(default_factory=Counter)
    evidence: Evidence = field(default_factory=Evidence)
    optional: set[str] = field(default_factory=set)  # the columns that were allowed to be absent
    notes: list[str] = field(default_factory=list)  # on the whole run, from `verify`

    @property
    def records(self) -> int:
        return sum(entry.records for entry in self.files.values())

    def entry(self, name: str) -> FileEntry:
        return self.files.get(name) or self.files.setdefault(name, FileEntry())

    def room(self, options: Options) -> int:
        """How many more rejects are worth keeping."""
        return max(0, max(options.allowed_rejects(), SHOWN_REJECTS) - self.rejected)

    def add(self, other: Account, options: Options, lines_before: int = 0) -> None:
        for name, entry in other.files.items():
            self.entry(name).add(entry)
        if self.room(options):
            self.rejects += [Rejects(packed, lines + lines_before) for packed, lines in other.rejects]
        self.rejected += other.rejected
        self.filtered += other.filtered
        self.missing.update(other.missing)
        self.evidence.add(other.evidence)
        self.optional |= other.optional

    def saw_fields(self, names: Iterable[str]) -> None:
        """For formats whose records each name their own fields."""
        self.evidence.seen.update(names)

    def lacked_fields(self, names: Iterable[str]) -> None:
        """The job's fields that no record of a batch had. Some record of the run must have each."""
        self.evidence.lacked.update(names)

    def verify(self, options: Options) -> None:
        """Judge what only the whole run's account shows."""
        self.notes = self.evidence.verdict([*self.optional, *options.optional])

    def reject_table(self) -> pl.DataFrame:
        return _in_order([rejects.table() for rejects in self.rejects])

    @property
    def has_spared_files(self) -> bool:
        return any(entry.is_spared for entry in self.files.values())

    def first_rejects(self) -> list[str]:
        first = pl.DataFrame(schema=REJECT_SCHEMA)
        for rejects in self.rejects:
            first = _in_order([first, rejects.table().head(SHOWN_REJECTS)]).head(SHOWN_REJECTS)
        return [reject_text(reject) for reject in first.to_dicts()]

    def too_many_rejects(self, options: Options, complete: bool) -> InputError:
        count, lines = ("" if complete else "at least ") + counted(self.rejected, "bad record"), self.first_rejects()
        if self.rejected > limits.REJECTS:
            lines.append(f"{count}, past the limit of {limits.REJECTS:,} in one run. Nothing was published.")
        elif options.allowed_rejects():
            lines.append(f"{count}, more than --max-rejects {options.max_rejects}. Nothing was published.")
        else:
            lines.append(f"{count}. Nothing was published. Correct the input, or allow some with --max-rejects.")
        return InputError("\n".join(lines))

    def to_json(self) -> dict[str, Any]:
        """All but `rejects`."""
        files = {name: list(vars(entry).values()) for name, entry in self.files.items()}
        counts = {"files": files, "rejected": self.rejected, "filtered": self.filtered, "missing": self.missing}
        return counts | {"evidence": msgspec.to_builtins(self.evidence), "optional": sorted(self.optional)}

    @classmethod
    def from_json(cls, saved: dict[str, Any], rejects: list[pl.DataFrame]) -> Account:
        return cls(
            {name: FileEntry(*values) for name, values in saved["files"].items()},
            [*map(Rejects.of, rejects)],
            saved["rejected"],
            saved["filtered"],
            Counter(saved["missing"]),
            msgspec.convert(saved["evidence"], Evidence),
            set(saved["optional"]),
        )


def _in_order(tables: list[pl.DataFrame]) -> pl.DataFrame:
    if not tables:
        return pl.DataFrame(schema=REJECT_SCHEMA)
    return pl.concat(tables).sort("file", "line", maintain_order=True)
