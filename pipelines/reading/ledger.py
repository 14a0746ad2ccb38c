"""The account of what was read: each file's records, every reject, and what was missing or skipped."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from pipelines import limits
from pipelines.errors import InputError, printable
from pipelines.options import Options
from pipelines.result import REJECT_SCHEMA

SHOWN_REJECTS = 10


@dataclass
class FileEntry:
    layout: str = ""
    records: int = 0
    rejected: int = 0
    totals_rows: int = 0
    repeated_headers: int = 0
    notes: list[str] = field(default_factory=list)

    def add(self, other: FileEntry) -> None:
        self.layout = self.layout or other.layout
        self.records += other.records
        self.rejected += other.rejected
        self.totals_rows += other.totals_rows
        self.repeated_headers += other.repeated_headers
        self.notes += other.notes

    def all_notes(self) -> list[str]:
        skipped = {"totals row": self.totals_rows, "repeated header": self.repeated_headers}
        counted = [f"skipped {count:,} {what}{'s' * (count > 1)}" for what, count in skipped.items() if count]
        return [*self.notes, *counted, *["it has no records"] * (not self.records)]


@dataclass
class Ledger:
    """`rejected` counts all bad records. `rejects` may lack some once there are too many to publish."""

    files: dict[str, FileEntry] = field(default_factory=dict)
    rejects: list[pl.DataFrame] = field(default_factory=list)
    rejected: int = 0
    filtered: int = 0
    missing: Counter[str] = field(default_factory=Counter)

    @property
    def records(self) -> int:
        return sum(entry.records for entry in self.files.values())

    def entry(self, name: str) -> FileEntry:
        return self.files.get(name) or self.files.setdefault(name, FileEntry())

    def room(self, options: Options) -> int:
        """How many more rejects are worth keeping."""
        return max(0, max(options.allowed_rejects(), SHOWN_REJECTS) - self.rejected)

    def add(self, other: Ledger, options: Options, lines_before: int = 0) -> None:
        for name, entry in other.files.items():
            self.entry(name).add(entry)
        if other.rejects and self.room(options):
            self.rejects.append(other.reject_table().with_columns(pl.col("line") + lines_before))
        self.rejected += other.rejected
        self.filtered += other.filtered
        self.missing.update(other.missing)

    def reject_table(self) -> pl.DataFrame:
        table = pl.concat([pl.DataFrame(schema=REJECT_SCHEMA), *self.rejects])
        return table.sort("file", "line", maintain_order=True) if self.rejects else table

    def too_many_rejects(self, options: Options, complete: bool) -> InputError:
        count = f"{'' if complete else 'at least '}{self.rejected:,} bad record{'s' * (self.rejected > 1)}"
        first = self.reject_table().head(SHOWN_REJECTS)
        lines = [
            printable(f"{file}:{line}: {f'{column} ' if column else ''}{reason}")
            for file, line, column, reason, _ in first.rows()
        ]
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
        return {"files": files, "rejected": self.rejected, "filtered": self.filtered, "missing": self.missing}

    @classmethod
    def from_json(cls, saved: dict[str, Any], rejects: list[pl.DataFrame]) -> Ledger:
        files = {name: FileEntry(*values) for name, values in saved["files"].items()}
        return cls(files, rejects, saved["rejected"], saved["filtered"], Counter(saved["missing"]))
