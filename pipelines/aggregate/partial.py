"""A partial holds the bases of some records by key. Any two merge, in any order, to the same result.

It is a few tables. `totals` has the keys and a column for each base, named `operand:base:unit`.
A `values:operand` table has the keys, a `value` and how many `rows` had it. Numbers with different
places go to different columns until the very end, so merging never has to rescale.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import polars as pl

from pipelines.errors import TooManyDigitsError
from pipelines.limits import DIGITS
from pipelines.values.batch import magnitude

TOTALS, VALUE, ROWS = "totals", "value", "all:rows:whole"
_LEAST_ROWS_TO_COMPACT = 2**20


def key_column(index: int) -> str:
    return f"key {index}"


def is_base(column: str) -> bool:
    return ":" in column


@dataclass(frozen=True)
class Partial:
    """Each table is a list of frames, in which a key may stand many times until they are compacted."""

    tables: dict[str, list[pl.DataFrame]] = field(default_factory=dict)

    @property
    def rows(self) -> int:
        return sum(len(frame) for frames in self.tables.values() for frame in frames)

    def compacted(self) -> Partial:
        """The same, with one frame in each table and each key once."""
        return Partial({name: [_compact(frames)] for name, frames in self.tables.items()})

    def split(self, buckets: int) -> list[Partial]:
        """The same, divided by a hash of the keys."""
        parts = [Partial() for _ in range(buckets)]
        for name, frames in self.tables.items():
            for frame in frames:
                for (bucket,), rows in _by_bucket(frame, buckets).items():
                    parts[bucket].tables.setdefault(name, []).append(rows)
        return parts


def merge(left: Partial, right: Partial) -> Partial:
    """Neither is changed. Frames pile up until they outweigh the first, so each row is regrouped few times."""
    tables = dict(left.tables)
    for name, more in right.tables.items():
        frames = tables.get(name, [])
        piled = sum(map(len, frames[1:])) + 1000 * len(frames)
        outweighed = frames and piled > 4 * max(len(frames[0]), _LEAST_ROWS_TO_COMPACT // 4)
        tables[name] = [*([_compact(frames)] if outweighed else frames), *more]
    return Partial(tables)


def sorted_by(frame: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """frame.sort(keys), without the jump in time that comes once text no longer fits the processor's caches."""
    if not keys or frame.schema[keys[0]] != pl.String:
        return frame.sort(keys) if keys else frame
    text = pl.col(keys[0])
    start = (text + "\0" * 16).cast(pl.Binary).bin.slice(0, 16).bin.reinterpret(dtype=pl.UInt128, endianness="big")
    order = frame.select(pl.arg_sort_by(start.alias("start"), *keys)).to_series()
    return frame[order].with_columns(text + "")  # a copy of the text, in its new order


def joined(partials: Iterable[Partial]) -> Partial:
    """Compacted partials that share no key, as one."""
    tables: dict[str, list[pl.DataFrame]] = {}
    for partial in partials:
        for name, frames in partial.tables.items():
            tables.setdefault(name, []).extend(frames)
    return Partial({name: [_stack(frames)] for name, frames in tables.items()})


def _stack(frames: list[pl.DataFrame]) -> pl.DataFrame:
    try:
        return pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.InvalidOperationError:  # keys or values that no one scale can hold
        raise TooManyDigitsError from None


def _compact(frames: list[pl.DataFrame]) -> pl.DataFrame:
    rows = _stack(frames)
    keys = [name for name in rows.columns if not is_base(name)]
    merged, risky = [], []
    for name in filter(is_base, rows.columns):
        column, base = pl.col(name), name.split(":")[1]
        if base in ("min", "max"):
            merged.append(column.min() if base == "min" else column.max())
            continue
        bound = magnitude(rows[name]) * len(rows)  # Polars' own sums wrap without a word
        merged.append((column.cast(pl.Int128) if bound >= 2**63 else column).sum())
        if bound >= 10**DIGITS:
            risky.append(column.cast(pl.Float64).sum().abs().alias(f"size of {name}"))
    if keys:
        run = pl.any_horizontal(pl.col(keys).ne_missing(pl.col(keys).shift())).cum_sum().set_sorted().alias("run")
        result = (
            sorted_by(rows, keys).group_by(run, maintain_order=True).agg(pl.first(*keys), *merged, *risky).drop("run")
        )
    else:
        result = rows.select(*merged, *risky)
    sizes = [size.meta.output_name() for size in risky]
    if any(magnitude(result[size]) > 1.5e38 for size in sizes):
        raise TooManyDigitsError
    return result.drop(sizes)


def _by_bucket(frame: pl.DataFrame, buckets: int) -> dict[tuple[int, ...], pl.DataFrame]:
    """A key must fall in the same bucket whatever width or scale it has in this frame."""
    keys = [
        pl.col(name).floor().cast(pl.Int128) if dtype.is_decimal() or dtype.is_integer() else pl.col(name)
        for name, dtype in frame.schema.items()
        if not is_base(name) and name != VALUE
    ]
    if buckets == 1 or not keys:
        return {(0,): frame}
    bucket = (pl.struct(keys).hash() % buckets).alias("bucket")
    return frame.with_columns(bucket).partition_by("bucket", as_dict=True, include_key=False)
