"""Where every kind of input ends up: converted columns become a batch, and bad records become rejects."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.formats.account import Account, Rejects
from pipelines.formats.binding import Binder, heading_of
from pipelines.formats.records import Records
from pipelines.kernels.plain_numbers import NumberConverter
from pipelines.model.columns import FILE
from pipelines.model.job import Job
from pipelines.model.options import Options
from pipelines.model.result import REJECT_SCHEMA
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import Storage
from pipelines.sources.streams import Meter
from pipelines.values import parsing
from pipelines.values.batch import Batch, DictionaryColumn, FixedBook
from pipelines.values.cells import ColumnReader, Converted


@dataclass(frozen=True)
class Plan:
    """All that a worker needs beside a block."""

    job: Job
    options: Options
    storage: Storage

    @property
    def identity(self) -> object:
        """What partials depend on beside the job, the options and the files."""
        return ()


@dataclass
class Span:
    """Which bytes of a split file a block really read, and how many lines they held."""

    start: int | None = None
    stop: int | None = None
    lines: int = 0


class BlockContext:
    """The state of reading one block."""

    def __init__(self, plan: Plan, block: Block) -> None:
        self.plan, self.block = plan, block
        self.account, self.span = Account(), Span()
        self._room = self.account.room(plan.options)
        self.bytes_read = Meter()
        self.beat: Callable[[], None] = lambda: None  # raises once the run is cancelled
        self.converter = NumberConverter()
        self.readers = {name: ColumnReader(column, plan.options) for name, column in plan.job.used.items()}
        if plan.job.uses_file_name:
            self._file_codes = {file.name: code for code, file in enumerate(block.files)}
            self._stems = FixedBook(parsing.clean_text(pl.Series([file.stem for file in block.files]), False))

    @functools.cached_property
    def binder(self) -> Binder:
        return Binder(self.plan.job, self.plan.options.columns)

    def wants(self, file: SourceFile) -> bool:
        """False where the job's filter rules out the file's folders, so that it need not be opened."""
        return True

    def supplied_headings(self, file: SourceFile) -> list[str]:
        """The columns that a file's records get from its folders and from lookup tables."""
        return list(file.folder_columns)

    def accept(self, converted: dict[str, Converted], records: Records, broken: pl.Series | None = None) -> Batch:
        """Count some records, reject the bad ones, and give the others. `broken` says why one could not be split."""
        self.count(records)
        bad = self.bad_cells(converted, broken)
        if bad is not None:
            self.reject(bad, records)
        return self.without(None if bad is None else bad["row"].to_numpy(), converted, records.files, records.counts)

    def count(self, records: Records) -> None:
        for file, count in zip(records.files, records.counts, strict=True):
            self.account.entry(file.name).records += count

    @staticmethod
    def bad_cells(converted: dict[str, Converted], broken: pl.Series | None = None) -> pl.DataFrame | None:
        """The `row`, `column` and `reason` of each bad record's first bad cell."""
        causes = [(None, broken), *((heading_of(name), column.reasons) for name, column in converted.items())]
        found = [
            pl.select(column=pl.lit(name, pl.String), reason=reasons).with_row_index("row").drop_nulls("reason")
            for name, reasons in causes
            if reasons is not None and reasons.count()
        ]
        return pl.concat(found).unique("row", keep="first").sort("row") if found else None

    def without(
        self,
        bad_rows: np.ndarray | None,
        converted: dict[str, Converted],
        files: Sequence[SourceFile],
        counts: Sequence[int],
    ) -> Batch:
        """The good rows as a batch, with their missing cells counted. `counts[i]` rows are from `files[i]`."""
        batch, keep = Batch(int(sum(counts)), {name: column.values for name, column in converted.items()}), None
        if self.plan.job.uses_file_name:
            codes = np.array([self._file_codes[file.name] for file in files], np.int32)
            batch.columns[FILE] = DictionaryColumn(codes.repeat(counts), self._stems)
        if bad_rows is not None:
            keep = pl.repeat(True, batch.rows, eager=True).scatter(bad_rows, False)
            batch = batch.filter(keep)
        for name, column in converted.items():
            if column.missing is not None:
                count = (column.missing if keep is None else column.missing & keep).sum()
                self.account.missing[heading_of(name)] += int(count)
        self._room = self.account.room(self.plan.options)
        return batch

    def reject(self, bad: pl.DataFrame, records: Records) -> None:
        """Enter the bad ones among `records`, each with its `row`, `column` and `reason`, in order."""
        rows = bad["row"].to_numpy().astype(np.int64)
        in_file = np.searchsorted(np.cumsum(records.counts), rows, side="right")
        for file, count in zip(records.files, np.bincount(in_file).tolist(), strict=False):
            self.account.entry(file.name).rejected += count
        if room := self._room:  # it shrinks only between batches, so that a batch's first rejects are kept
            kept = bad.head(room).with_columns(
                file=pl.Series([file.place for file in records.files]).gather(in_file[:room]),
                line=records.lines(rows[:room]),
                text=records.texts(rows[:room]).str.head(limits.REJECT_CHARACTERS),
            )
            self.account.rejects.append(Rejects.of(kept.select(REJECT_SCHEMA.names()).cast(REJECT_SCHEMA)))
        self.account.rejected += len(bad)
