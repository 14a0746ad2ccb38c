"""The measures that need every value: quantiles and distinct counts."""

from __future__ import annotations

from collections.abc import Callable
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
from pipelines.model.measures.extremes import with_gaps
from pipelines.model.measures.kept_values import Chunk, KeptValues
from pipelines.model.measures.measure import Division, Groups, Measure
from pipelines.model.measures.vectors import Vector, are_rounded_together, ranked, whole_digits

_WORTH_THINNING = 2**12
_TRIAL_ROWS = 2**14


class Sorted(NamedTuple):
    """Each group and value as one number, `group * span + rank`, in order. With `times`, each stands once."""

    pairs: np.ndarray
    times: np.ndarray | None
    span: int
    lookup: Callable[[np.ndarray], Vector]

    @classmethod
    def of(cls, chunk: Chunk, size: int) -> Sorted:
        pairs, span, lookup = ranked(chunk.values)
        pairs += chunk.groups * np.int64(span)
        if size * span <= 2 * len(pairs):
            times = np.bincount(pairs, chunk.times)
            pairs = np.flatnonzero(times)
            return cls(pairs, times.take(pairs).astype(np.int64), span, lookup)
        if chunk.times is None:
            return cls(pl.Series(pairs).sort(multithreaded=False).to_numpy(), None, span, lookup)
        order = pl.Series(pairs).arg_sort().to_numpy()
        pairs = pairs.take(order)
        firsts = np.flatnonzero(_is_new(pairs))
        return cls(pairs.take(firsts), np.add.reduceat(chunk.times.take(order), firsts), span, lookup)

    def counted(self) -> Chunk:
        pairs, times = self.pairs, self.times
        if times is None:
            firsts = np.flatnonzero(_is_new(pairs))
            pairs, times = pairs.take(firsts), np.diff(firsts, append=len(pairs))
        groups = pairs // self.span
        return Chunk(groups.astype(np.int32), self.lookup(pairs - groups * self.span).detached(), times)

    def starts(self, size: int) -> np.ndarray:
        """Where each group's pairs begin, and where the last one's end."""
        return np.searchsorted(self.pairs, np.arange(size + 1) * self.span)


def _is_new(pairs: np.ndarray) -> np.ndarray:
    is_new = np.ones(len(pairs), bool)
    np.not_equal(pairs[1:], pairs[:-1], out=is_new[1:])
    return is_new


def _may_repeat(chunk: Chunk, size: int) -> bool:
    """Among n of d different things there are about n * n / 2d repeats, so a sample spares a vain sort."""
    rows = np.random.default_rng(0).choice(len(chunk.groups), _TRIAL_ROWS, replace=False, shuffle=False)
    repeats = _TRIAL_ROWS - len(Sorted.of(chunk.take(rows, chunk.groups.take(rows)), size).counted().groups)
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
        counted = Sorted.of(chunk, size).counted()
        self.repeats = 2 * len(counted.groups) <= len(chunk.groups)
        return counted if self.repeats or chunk.times is not None else chunk

    def gathered(self) -> Chunk:
        self.is_rounded |= are_rounded_together([chunk.values for chunk in self.chunks])
        return super().gathered()

    def merge(self, groups: Groups, other: Occurrences) -> None:
        super().merge(groups, other)
        self.is_rounded |= other.is_rounded
        self.repeats &= any(chunk.times is not None for chunk in other.chunks)
        if len(other.unlisted):
            self.unlisted = np.resize(self.unlisted, groups.size)
            np.add.at(self.unlisted, groups.numbers, other.unlisted)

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
        found = Sorted.of(occurrences.gathered(), len(records))
        starts = found.starts(len(records))
        if found.times is not None:
            reached = np.append(0, found.times.cumsum())
            starts = reached.take(starts)
        counts = np.diff(starts)
        known = counts > 0

        def value_at(positions: np.ndarray) -> pl.Series:
            rows = positions if found.times is None else np.searchsorted(reached, positions, side="right") - 1
            return found.lookup(found.pairs.take(rows) % found.span).series()

        places = max(0, -int(Decimal(str(self.fraction)).as_tuple().exponent))
        whole, step = (pl.Series([int(n * 10**places)], dtype=pl.Int128) for n in (1, Fraction(str(self.fraction))))
        steps = pl.Series(counts[known] - 1) * step
        below, beyond = starts[:-1][known] + (steps // whole).cast(pl.Int64).to_numpy(), steps % whole
        low, high = value_at(below), value_at(below + (beyond > 0).to_numpy())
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
        found = Sorted.of(occurrences.gathered(), len(records))
        if occurrences.is_rounded:
            raise TooWideError
        listed = np.diff(found._replace(pairs=found.pairs[_is_new(found.pairs)]).starts(len(records)))
        return pl.Series(listed + occurrences.unlisted if len(occurrences.unlisted) else listed)
