"""Where every kind of input ends up: converted columns become a batch, and bad records become rejects."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.columns import FILE
from pipelines.compiled.plain_numbers import NumberConverter
from pipelines.job import Job
from pipelines.options import Options
from pipelines.reading import spellings
from pipelines.reading.batch import Batch, Coded, FixedBook
from pipelines.reading.binding import heading_of
from pipelines.reading.blocks import Block
from pipelines.reading.cells import ColumnReader, Converted
from pipelines.reading.ledger import Ledger, Rejects
from pipelines.reading.manifest import SourceFile
from pipelines.reading.streams import Meter
from pipelines.result import REJECT_SCHEMA
from pipelines.storage import Storage


@dataclass(frozen=True)
class Plan:
    """All that a worker needs beside a block."""

    job: Job
    options: Options
    storage: Storage


@dataclass
class Span:
    """Which bytes of a split file a block really read, and how many lines they held."""

    start: int | None = None
    stop: int | None = None
    lines: int = 0


class Intake:
    """The state of reading one block."""

    def __init__(self, plan: Plan, block: Block) -> None:
        self.plan, self.block = plan, block
        self.ledger, self.span = Ledger(), Span()
        self.bytes_read = Meter()
        self.beat: Callable[[], None] = lambda: None  # raises once the run is cancelled
        self.converter = NumberConverter()
        self.readers = {name: ColumnReader(column, plan.options) for name, column in plan.job.used.items()}
        if plan.job.uses_file_name:
            self._file_codes = {file.name: code for code, file in enumerate(block.files)}
            self._stems = FixedBook(spellings.clean_text(pl.Series([file.stem for file in block.files]), False))

    def batch(self, converted: dict[str, Converted], files: Sequence[SourceFile], rows: Sequence[int]) -> Batch:
        """A batch with `rows[i]` records from `files[i]`, the bad ones still among them."""
        batch = Batch(int(sum(rows)), {name: column.values for name, column in converted.items()})
        if self.plan.job.uses_file_name:
            codes = np.array([self._file_codes[file.name] for file in files], np.int32)
            batch.columns[FILE] = Coded(codes.repeat(rows), self._stems)
        return batch

    @staticmethod
    def bad_cells(converted: dict[str, Converted]) -> pl.DataFrame | None:
        """The `row`, `column` and `reason` of each bad record's first bad cell."""
        found = [
            pl.DataFrame({"column": heading_of(name), "reason": column.reasons}).with_row_index("row").drop_nulls()
            for name, column in converted.items()
            if column.reasons is not None and column.reasons.count()
        ]
        return pl.concat(found).unique("row", keep="first").sort("row") if found else None

    def without(self, bad_rows: np.ndarray | None, batch: Batch, converted: dict[str, Converted]) -> Batch:
        """The batch's good records, with their missing cells counted."""
        keep = None
        if bad_rows is not None:
            keep = pl.repeat(True, batch.rows, eager=True).scatter(bad_rows, False)
            batch = batch.filter(keep)
        for name, column in converted.items():
            if column.missing is not None:
                count = (column.missing if keep is None else column.missing & keep).sum()
                self.ledger.missing[heading_of(name)] += int(count)
        return batch

    def reject(
        self,
        bad: pl.DataFrame,
        files: Sequence[SourceFile],
        in_file: np.ndarray,
        texts: Callable[[pl.DataFrame], pl.Series],
    ) -> None:
        """Enter bad records. Record i has a line, column and reason, and is from files[in_file[i]]."""
        for file, count in zip(files, np.bincount(in_file).tolist(), strict=False):
            self.ledger.entry(file.name).rejected += count
        if room := self.ledger.room(self.plan.options):
            kept = bad.head(room)
            kept = kept.with_columns(
                file=pl.Series([file.place for file in files]).gather(in_file[:room]),
                text=texts(kept).str.head(limits.REJECT_CHARACTERS),
            )
            self.ledger.rejects.append(Rejects.of(kept.select(REJECT_SCHEMA.names()).cast(REJECT_SCHEMA)))
        self.ledger.rejected += len(bad)
