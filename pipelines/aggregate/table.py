"""Buckets -> the result table. Each bucket is finished where it is held, and only its rows travel."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl
from polars.io.plugins import register_io_source

from pipelines.aggregate.buckets import Buckets
from pipelines.aggregate.finishing import bucket_rows, needs_whole_table, whole_table
from pipelines.aggregate.ordering import Order, in_order, order_of, sorted_frames
from pipelines.aggregate.partial import Partial
from pipelines.aggregate.reducer import reducer_table, run_reducer
from pipelines.aggregate.spool import Spool, Spooled
from pipelines.errors import TooManyDigitsError, UsageError
from pipelines.limits import DIGITS
from pipelines.model.job import Job
from pipelines.model.measures.vectors import common_dtype, whole_digits
from pipelines.model.options import Options, suggestion

_PART_ROWS = 2**18


class Table(NamedTuple):
    rows: pl.LazyFrame
    height: int
    schema: pl.Schema


def check_order(job: Job, options: Options) -> None:
    """Refuse a wrong --sort before any work, where the result's columns are known."""
    if not job.finish and not job.reducer:
        order_of(options.sort, [*job.keys, *job.measures])


def result_table(job: Job, options: Options, buckets: Buckets, spool: Spool) -> Table:
    frames: Iterable[pl.DataFrame]
    if job.reducer:
        emitted = buckets.each(functools.partial(run_reducer, reducer=job.reducer))
        frames = [whole_table(job, reducer_table([pair for pairs in emitted for pair in pairs]))]
    elif needs_whole_table(job):
        parts = _Parts(buckets.each(functools.partial(bucket_rows, job=job)), spool.fresh())
        frames = [whole_table(job, parts.named(pl.concat(part() for part in parts.all())))]
    else:
        order = order_of(options.sort, [*job.keys, *job.measures])
        frames = buckets.each(functools.partial(_first_rows, job=job, order=order, top=options.top))
    parts = _Parts(frames, spool)
    for name in job.part:
        if name not in parts.names:
            raise UsageError(f"job '{job.name}': no column '{name}' for part{suggestion(name, parts.names)}")
    if order := order_of(options.sort, parts.names):
        parts = _Parts(map(parts.named, sorted_frames(parts.all(), order, spool)), spool.fresh())
    return parts.table(options.top)


def _first_rows(partial: Partial, job: Job, order: Order, top: int | None) -> pl.DataFrame:
    """All of a bucket's rows that can be in the result."""
    rows = bucket_rows(partial, job)
    return rows if top is None else in_order(rows, order).head(top)


class _Parts:
    """Frames of the same columns in a spool. A column's type may differ among them, and is settled here."""

    def __init__(self, frames: Iterable[pl.DataFrame], spool: Spool) -> None:
        self._spool, self._parts, self._height = spool, list[Spooled](), 0
        self.names: list[str] = []
        forms = []
        for frame in frames:
            self.names = frame.columns
            forms.append([(series.dtype, whole_digits(series)) for series in frame])
            frame = pl.DataFrame({str(at): series for at, series in enumerate(frame)})  # `*` would be a pattern
            self._parts += [spool.put(frame.slice(at, _PART_ROWS)) for at in range(0, len(frame) or 1, _PART_ROWS)]
            self._height += len(frame)
        self._dtypes = []
        for column in zip(*forms, strict=True):
            digits = max(digits for _, digits in column)
            if digits > DIGITS:
                raise TooManyDigitsError
            self._dtypes.append(common_dtype([dtype for dtype, _ in column], digits))

    def all(self) -> list[Spooled]:
        return [functools.partial(self._typed, part) for part in self._parts]

    def named(self, frame: pl.DataFrame) -> pl.DataFrame:
        return pl.DataFrame(dict(zip(self.names, frame, strict=True)))

    def table(self, top: int | None) -> Table:
        # Few Parquet readers know Int128.
        self._dtypes = [pl.Decimal(DIGITS, 0) if dtype == pl.Int128 else dtype for dtype in self._dtypes]
        schema = pl.Schema(zip(self.names, self._dtypes, strict=True))
        self._height = min(self._height, top or self._height)
        if self._spool.has_overflowed:
            return Table(register_io_source(self._scan, schema=schema), self._height, schema)
        rows = self.named(pl.concat(part() for part in self.all()).head(self._height))
        return Table(rows.lazy(), self._height, schema)

    def _typed(self, part: Spooled) -> pl.DataFrame:
        return pl.DataFrame([series.cast(dtype) for series, dtype in zip(part(), self._dtypes, strict=True)])

    def _scan(
        self, columns: list[str] | None, predicate: pl.Expr | None, most: int | None, _: int | None
    ) -> Iterator[pl.DataFrame]:
        left = self._height if most is None else min(most, self._height)
        for part in self.all():
            frame = self.named(part().head(left))
            left -= len(frame)
            frame = frame if predicate is None else frame.filter(predicate)
            yield frame if columns is None else pl.DataFrame([frame.get_column(name) for name in columns])
            if not left:
                return
