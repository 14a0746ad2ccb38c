"""The measures that need every value: quantiles and distinct counts."""

from __future__ import annotations

from dataclasses import dataclass, field
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipelines.errors import TooWideError, UsageError
from pipelines.expressions.decimals import as_decimal, scale_of
from pipelines.expressions.rewriting import exact
from pipelines.limits import DIGITS
from pipelines.model.measures.counts import add_counts
from pipelines.model.measures.extremes import with_gaps
from pipelines.model.measures.kept_values import Chunk, KeptValues
from pipelines.model.measures.measure import Division, Groups, Measure
from pipelines.model.measures.ranking import Decode, ordered_words
from pipelines.model.measures.vectors import Vector, are_rounded_together, whole_digits

_WORTH_THINNING = 2**12
_TRIAL_ROWS = 2**14


class Grouped(NamedTuple):
    """A chunk's values as words, group after group. `times` is empty if each stands once. It is good for one use."""

    starts: np.ndarray
    words: np.ndarray
    times: np.ndarray
    decode: Decode

    @classmethod
    def of(cls, chunk: Chunk, size: int, words: np.ndarray, decode: Decode) -> Grouped:
        from pipelines.kernels.by_group import dealt

        times = np.zeros(0, np.int64) if chunk.times is None else dealt(chunk.groups, size, chunk.times)[1]
        return cls(*dealt(chunk.groups, size, words), times, decode)

    def counted(self) -> Grouped:
        """The same with each of a group's words once."""
        from pipelines.kernels.by_group import count_repeats

        slots, counts = np.zeros(4 * np.diff(self.starts).max(initial=0), np.int32), np.empty_like(self.words)
        count_repeats(self.words, self.times, self.starts, slots, counts)
        return self._replace(words=self.words[: self.starts[-1]], times=counts[: self.starts[-1]])

    def groups(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.starts) - 1, dtype=np.int32), np.diff(self.starts))


def _counted(chunk: Chunk, size: int) -> Chunk:
    values = chunk.values
    if values.codes is None or isinstance(values.source, pl.Series):
        words, decode = ordered_words(values)
    else:  # a book's codes all but tell its values apart
        words, decode = values.codes.astype(np.int64), lambda codes: Vector(values.source, codes.astype(np.int32))
    found = Grouped.of(chunk, size, words, decode).counted()
    return Chunk(found.groups(), found.decode(found.words.copy()), found.times.copy())


def _may_repeat(chunk: Chunk, size: int) -> bool:
    """Among n of d different things there are about n * n / 2d repeats, so a sample spares vain work."""
    rows = np.random.default_rng(0).choice(len(chunk.groups), _TRIAL_ROWS, replace=False, shuffle=False)
    repeats = _TRIAL_ROWS - len(_counted(chunk.take(rows, chunk.groups.take(rows)), size).groups)
    return 2 * repeats * len(chunk.groups) > _TRIAL_ROWS**2


@dataclass
class Occurrences(KeptValues):
    """Every value of each group, or a count of each different one where that is smaller."""

    repeats: bool = True  # until thinning has failed
    is_rounded: bool = False
    # How many more different values each group has than stand here: see `aggregate/heavy_keys.py`.
    unlisted: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def thinned(self, chunk: Chunk, size: int) -> Chunk:
        if len(chunk.groups) > 4 * _TRIAL_ROWS and chunk.times is None and not _may_repeat(chunk, size):
            self.repeats = False
            return chunk
        counted = _counted(chunk, size)
        self.repeats = 2 * len(counted.groups) <= len(chunk.groups)
        return counted if self.repeats or chunk.times is not None else chunk

    def gathered(self) -> Chunk:
        self.is_rounded |= are_rounded_together([chunk.values for chunk in self.chunks])
        return super().gathered()

    def grouped(self, size: int) -> Grouped:
        chunk = self.gathered()
        return Grouped.of(chunk, size, *ordered_words(chunk.values))

    def merge(self, groups: Groups, other: Occurrences) -> None:
        super().merge(groups, other)
        self.is_rounded |= other.is_rounded
        self.repeats &= any(chunk.times is not None for chunk in other.chunks)
        if len(other.unlisted):
            self.unlisted = np.resize(self.unlisted, groups.size)
            add_counts(self.unlisted, groups.numbers, other.unlisted)

    def divide(self, division: Division) -> list[Self]:
        parts = super().divide(division)
        for part, rows in zip(parts, division.rows, strict=True):
            part.is_rounded, part.unlisted = (
                self.is_rounded,
                self.unlisted.take(rows) if len(self.unlisted) else part.unlisted,
            )
        return parts

    def seal(self, size: int) -> None:
        if self.repeats and self.rows > _WORTH_THINNING:
            self.thin(size)
        super().seal(size)


@dataclass(frozen=True, eq=False)
class Quantile(Measure):
    """The value at `fraction` of the way through the sorted values, between its two neighbours."""

    states = (Occurrences,)
    fraction: float

    def __post_init__(self) -> None:
        if not isinstance(self.fraction, int | float | Decimal) or not 0 <= self.fraction <= 1:
            raise UsageError(f"a Quantile's fraction must be from 0 to 1, not {self.fraction!r}")

    def finish(self, records: np.ndarray, occurrences: Occurrences) -> pl.Series:
        from pipelines.kernels.by_group import select

        starts, words, times, decode = occurrences.grouped(len(records))
        counts = np.diff(np.append(0, times.cumsum()).take(starts) if len(times) else starts)
        known = counts > 0
        places = max(0, -int(Decimal(str(self.fraction)).as_tuple().exponent))
        whole, step = (pl.Series([int(n * 10**places)], dtype=pl.Int128) for n in (1, Fraction(str(self.fraction))))
        steps = pl.Series(counts[known] - 1) * step
        beyond, (lows, highs) = steps % whole, np.empty((2, len(steps)), np.int64)
        select(words, times, starts, (steps // whole).cast(pl.Int64).to_numpy(), lows, highs)
        low, high = decode(lows).series(), decode(np.where((beyond > 0).to_numpy(), highs, lows)).series()
        return with_gaps(_between(low, high, as_decimal(beyond, places)), known)


def _between(low: pl.Series, high: pl.Series, weight: pl.Series) -> pl.Series:
    if low.dtype in (pl.Duration, pl.Boolean):
        numbers = _between(low.to_physical().cast(pl.Int64), high.to_physical().cast(pl.Int64), weight)
        return numbers if low.dtype == pl.Boolean else numbers.round().cast(pl.Int64).cast(low.dtype)
    ends = pl.DataFrame({"low": low, "high": high, "weight": weight})
    between = pl.col("low") + (pl.col("high") - pl.col("low")) * pl.col("weight")
    digits = max(whole_digits(low), whole_digits(high)) + scale_of(low.dtype) + scale_of(weight.dtype)
    if low.dtype.is_float() or digits >= DIGITS:
        return ends.cast(pl.Float64).select_seq(between.fill_nan(pl.col("low"))).to_series()  # NaN from an infinity
    return ends.select_seq(exact(between, ends.schema)).to_series()


@dataclass(frozen=True, eq=False)
class Median(Quantile):
    """The middle value, or the mean of the middle two."""

    fraction: float = field(default=0.5, init=False)


class Distinct(Measure):
    """How many different values there are. Missing values and empty text are none."""

    states = (Occurrences,)

    def accepts(self, dtype: pl.DataType) -> bool:
        return not dtype.is_nested()

    def finish(self, records: np.ndarray, occurrences: Occurrences) -> pl.Series:
        listed = np.diff(occurrences.grouped(len(records)).counted().starts)
        if occurrences.is_rounded:
            raise TooWideError
        return pl.Series(listed + occurrences.unlisted if len(occurrences.unlisted) else listed)
