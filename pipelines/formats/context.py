"""Where every kind of input ends up: converted columns become a batch, and bad records become rejects."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.formats.account import Account, Rejects
from pipelines.formats.binding import Binder, heading_of
from pipelines.formats.plan import Plan
from pipelines.formats.records import Records
from pipelines.formats.supplied import SuppliedColumns
from pipelines.kernels.plain_numbers import NumberConverter
from pipelines.model.result import REJECT_SCHEMA
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Meter
from pipelines.values.batch import Batch, Converted, as_series
from pipelines.values.column_reader import ColumnReader
from pipelines.values.evaluation import Evaluator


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
        self.bytes_read = Meter()
        self.beat: Callable[[], None] = lambda: None  # raises once the run is cancelled
        self.converter = NumberConverter()
        self.readers = {name: ColumnReader(column, plan.options) for name, column in plan.columns.items()}
        self._headings = {name: heading_of(name, column) for name, column in plan.columns.items()}
        self._supplied = SuppliedColumns(plan, block.files, self.readers, self.account)
        self._binders: dict[frozenset[str], Binder] = {}
        self._room = self.account.room(plan.options)

    def wants(self, file: SourceFile) -> bool:
        """False where the job's filter rules out the file's folders, so that it need not be opened."""
        if not (wanted := self._supplied.passes_filter(file)):
            self.account.entry(file.name).is_spared = True
        return wanted

    def supplied_headings(self, file: SourceFile) -> list[str]:
        """The columns that a file's records get from its folders and from lookup tables."""
        return [*file.folder_columns, *(heading for table in self.plan.lookups for heading in table.headings)]

    def may_lack(self, file: SourceFile) -> frozenset[str]:
        """The columns that `accept` fills in if the file lacks them."""
        return self._supplied.may_lack(file)

    def binder_for(self, file: SourceFile, headings: Callable[[], Iterable[str]]) -> Binder:
        """A column that the file may lack is looked for only if it is among `headings`."""
        absent: frozenset[str] = frozenset()
        if may_lack := self.may_lack(file):
            absent = may_lack - self._binder(may_lack).named_by(headings())
        binder = self._binder(absent)
        self.account.saw_fields(map(binder.heading, binder.required))
        return binder

    def _binder(self, absent: frozenset[str]) -> Binder:
        if absent not in self._binders:
            self._binders[absent] = Binder(self.plan, absent)
        return self._binders[absent]

    def accept(self, converted: dict[str, Converted], records: Records, broken: pl.Series | None = None) -> Batch:
        """Count some records, reject the bad ones, and give the others. `broken` says why one could not be split."""
        self.count(records)
        self._supplied.complete(converted, records.files, records.counts)
        bad = self.bad_cells(converted, broken)
        if bad is not None:
            self.reject(bad, records)
        return self.without(None if bad is None else bad["row"].to_numpy(), converted, records.files, records.counts)

    def count(self, records: Records) -> None:
        for file, count in zip(records.files, records.counts, strict=True):
            self.account.entry(file.name).records += count

    def bad_cells(self, converted: dict[str, Converted], broken: pl.Series | None = None) -> pl.DataFrame | None:
        """The `row`, `column` and `reason` of each bad record's first bad cell that the job needs."""
        found = []
        for name, reasons in [(None, broken), *((name, column.reasons) for name, column in converted.items())]:
            if reasons is not None and reasons.count():
                column = pl.lit(name and self._headings[name], pl.String)
                bad = pl.select(column=column, reason=reasons).with_row_index("row").drop_nulls("reason")
                found.append(bad if name is None else self._needed(bad, name, converted))
        bad = pl.concat(found).unique("row", keep="first").sort("row") if found else pl.DataFrame()
        return bad if len(bad) else None

    def _needed(self, bad: pl.DataFrame, name: str, converted: dict[str, Converted]) -> pl.DataFrame:
        condition = self.plan.job.needed_when.get(name)
        if condition is None or not converted.keys() >= (names := set(condition.meta.root_names())):
            return bad
        rows = bad["row"].to_numpy()
        (needed,) = Evaluator([condition])(Batch(len(rows), {n: converted[n].values.gather(rows) for n in names}))
        return bad if needed is None else bad.filter(as_series(needed))

    def without(
        self,
        bad_rows: np.ndarray | None,
        converted: dict[str, Converted],
        files: Sequence[SourceFile],
        counts: Sequence[int],
    ) -> Batch:
        """The good rows as a batch, with their missing cells counted. `counts[i]` rows are from `files[i]`."""
        self._supplied.complete(converted, files, counts)
        batch, keep = Batch(int(sum(counts)), {name: column.values for name, column in converted.items()}), None
        if bad_rows is not None:
            keep = pl.repeat(True, batch.rows, eager=True).scatter(bad_rows, False)
            batch = batch.filter(keep)
        missing: dict[str, int] = {}  # a field that is read in two ways counts once
        for name, column in converted.items():
            if column.missing is not None:
                count, heading = (column.missing if keep is None else column.missing & keep).sum(), self._headings[name]
                missing.setdefault(heading, int(count))
        self.account.missing.update(missing)
        for name, reader in self.readers.items():
            if reader.currencies:
                self.account.evidence.currencies.setdefault(self._headings[name], set()).update(reader.currencies)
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
            for pattern, advice in records.advice:
                applies = pl.col("text").str.contains(pattern)
                kept = kept.with_columns(
                    reason=pl.when(applies).then(pl.col("reason") + f"; {advice}").otherwise("reason")
                )
            self.account.rejects.append(Rejects.of(kept.select(REJECT_SCHEMA.names()).cast(REJECT_SCHEMA)))
        self.account.rejected += len(bad)
