"""Exact sums, and the measures that come from them. Nothing is rounded before the finish."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import IntEnum
from typing import ClassVar, NamedTuple, Self

import numpy as np
import polars as pl

from pipelines.errors import InputError, TooManyDigitsError
from pipelines.expressions.decimals import as_decimal, magnitude, words_of
from pipelines.limits import DIGITS
from pipelines.model.measures.counts import Gaps, with_room
from pipelines.model.measures.long_numbers import LongNumbers
from pipelines.model.measures.measure import Division, Groups, Measure, State
from pipelines.model.measures.vectors import Ragged, Vector, joined

_NO_WORDS = np.zeros(0, np.int64)
_NO_SHIFTS = np.zeros(0, np.uint8)
_EXACT_FLOATS = 2**53
_INFINITE = 2047 - 1075
_SLICE_ROWS = 2**14


class Kind(IntEnum):
    """What was added up. A mixture is of the later kind."""

    WHOLE, DECIMAL, FLOAT, DURATION = range(4)


class Unit(NamedTuple):
    """2**twos * 10**tens. Carries are kept apart from other sums of their unit, so that they cannot overflow."""

    twos: int
    tens: int
    carries: bool = False


@dataclass
class Sums(State):
    """A group's sum is that of words[unit][group] * unit. Decimals keep their places, and floats their exponents."""

    squared: ClassVar[bool] = False
    kind: Kind = Kind.WHOLE
    words: dict[Unit, np.ndarray] = field(default_factory=dict)
    # A kernel's table, until it is sealed: `width` lanes for each group, from the unit 2**base * 10**tens.
    lanes: np.ndarray = field(default_factory=_NO_WORDS.copy)
    base: int = 0
    tens: int = 0
    width: int = 0

    def update(self, groups: Groups, values: Vector | Ragged) -> None:
        series, shifts = (values.written, values.shifts) if isinstance(values, Ragged) else (values.plain(), _NO_SHIFTS)
        if series.dtype.is_float():
            self.kind = Kind.FLOAT
            self._add_floats(groups, series.to_numpy().view(np.int64))
            return
        if series.dtype == pl.Duration:
            self.kind, series = Kind.DURATION, series.cast(pl.Duration("us")).to_physical()
        self.kind = max(self.kind, Kind.WHOLE if values.places is None else Kind.DECIMAL)
        tens = -(values.places or 0) * (1 + self.squared)
        if self.squared or len(shifts) or series.dtype == pl.Int128:
            self._add_wide(groups, series, shifts, tens)
        else:
            self._add(groups, series.cast(pl.Int64).to_numpy(), 0, tens)

    def merge(self, groups: Groups, other: Self) -> None:
        self.kind = max(self.kind, other.kind)
        for unit, words in other.words.items():
            self._add(groups, words, unit.twos, unit.tens)

    def seal(self, size: int) -> None:
        self._empty_lanes(size)
        self.words = {unit: with_room(words, size)[:size] for unit, words in self.words.items() if words[:size].any()}

    def divide(self, division: Division) -> list[Self]:
        parts = ({unit: words.take(rows) for unit, words in self.words.items()} for rows in division.rows)
        return [type(self)(self.kind, words) for words in parts]

    @property
    def nbytes(self) -> int:
        return sum(words.nbytes for words in self.words.values())

    def exact(self, rows: slice) -> LongNumbers:
        terms = [LongNumbers.of(words[rows], unit.twos, unit.tens) for unit, words in self.words.items()]
        return LongNumbers.total(terms or [LongNumbers.of(np.zeros(rows.stop - rows.start, np.int64))])

    def digits(self) -> tuple[np.ndarray, int] | None:
        """The sums as digits and places, if they are held as just that."""
        match list(self.words.items()):
            case [(Unit(0, tens), words)] if -DIGITS <= tens <= 0 and self.kind != Kind.FLOAT:
                return words, -tens
        return None

    def _room(self, unit: Unit, size: int) -> np.ndarray:
        self.words[unit] = with_room(self.words.get(unit, _NO_WORDS), size)
        return self.words[unit]

    def _add(self, groups: Groups, words: np.ndarray, twos: int, tens: int) -> None:
        from pipelines.kernels import accumulate

        if not len(words):
            return
        sums, carries = (self._room(unit, groups.size) for unit in (Unit(twos, tens), Unit(twos + 64, tens, True)))
        if groups.size == 1:
            lower, upper = accumulate.halves(words)
            carry, low = divmod(int(sums[0]) + lower + (upper << 32) + 2**63, 2**64)
            sums[0], carries[0] = low - 2**63, carries[0] + carry
        else:
            counts, groups.uncounted = groups.uncounted, None
            accumulate.add(groups.numbers, words, sums, carries, _NO_WORDS if counts is None else counts)

    def _add_floats(self, groups: Groups, bits: np.ndarray) -> None:
        from pipelines.kernels.accumulate import LANE_BITS, add_floats, exponent_range

        least, most = exponent_range(bits)
        if most == _INFINITE:
            raise InputError("a value to add up is infinite, as the logarithm of 0 is; leave it out with a filter")
        if most < -1073 and not (bits << 1).any():
            return
        least, most = (2 * least, 2 * most + 54) if self.squared else (least, most)
        self._make_lanes(groups.size, least // LANE_BITS, most // LANE_BITS + 3, 0)
        add_floats(groups.numbers, bits, self.squared, self.base, self.width, self.lanes)

    def _add_wide(self, groups: Groups, digits: pl.Series, shifts: np.ndarray, tens: int) -> None:
        from pipelines.kernels.wide import add_wide

        if digits.dtype == pl.Int128:
            (lows, highs), bits = words_of(digits), 127
        else:
            lows, highs = digits.cast(pl.Int64).to_numpy(), _NO_WORDS
            bits = min(127, (magnitude(digits.cast(pl.Int64)) * 10 ** int(shifts.max(initial=0))).bit_length())
        if self.base:  # left by floats
            self._empty_lanes(groups.size)
        self._make_lanes(groups.size, 0, 2 + bits * (1 + self.squared) // 64 * 2, tens)
        add_wide(groups.numbers, lows, highs, shifts, self.squared, self.width, self.lanes)

    def _make_lanes(self, size: int, first: int, last: int, tens: int) -> None:
        from pipelines.kernels.accumulate import LANE_BITS

        held = self.base // LANE_BITS
        if tens != self.tens or not held <= first < last <= held + self.width:
            if self.width and tens == self.tens:
                first, last = min(first, held), max(last, held + self.width)
            self._empty_lanes(size)
            self.base, self.width, self.tens = first * LANE_BITS, last - first, tens
        self.lanes = with_room(self.lanes, size * self.width)

    def _empty_lanes(self, size: int) -> None:
        from pipelines.kernels.accumulate import LANE_BITS

        table = with_room(self.lanes, size * self.width)[: size * self.width].reshape(size, self.width)
        for lane, words in enumerate(map(np.ascontiguousarray, table.T)):
            unit = Unit(self.base + lane * LANE_BITS, self.tens)
            if unit in self.words:
                self._add(Groups(np.arange(size, dtype=np.int32), size), words, unit.twos, unit.tens)
            else:
                self.words[unit] = words
        self.lanes, self.base, self.width = _NO_WORDS, 0, 0


class Squares(Sums):
    squared = True


def _in_slices(finish: Callable[[slice], pl.Series], size: int) -> pl.Series:
    """Long numbers take much room, so only some are long at a time."""
    return joined([finish(slice(at, min(size, at + _SLICE_ROWS))) for at in range(0, size or 1, _SLICE_ROWS)])


def _only_where(known: np.ndarray, results: pl.Series, kind: Kind) -> pl.Series:
    if kind == Kind.DURATION:
        results = results.round().cast(pl.Int64).cast(pl.Duration("us"))
    return results if known.all() else pl.select(pl.when(pl.Series(known)).then(results)).to_series()


class Sum(Measure):
    """The exact sum. Of floats, or of decimals that need more than 38 digits together, it is rounded once."""

    states = (Gaps, Sums)

    def finish(self, records: np.ndarray, gaps: Gaps, sums: Sums) -> pl.Series:
        def total(rows: slice) -> pl.Series:
            exact = sums.exact(rows)
            decimals = None if sums.kind == Kind.FLOAT else exact.decimals()
            if sums.kind in (Kind.DECIMAL, Kind.FLOAT):
                return pl.Series(exact.floats()) if decimals is None else decimals
            if decimals is None:
                raise TooManyDigitsError
            return decimals.to_physical()

        if held := sums.digits():
            totals = as_decimal(pl.Series(held[0]), held[1]) if sums.kind == Kind.DECIMAL else pl.Series(held[0])
        else:
            totals = _in_slices(total, len(records))
        return _only_where(gaps.values_among(records) > 0, totals, sums.kind)


class Mean(Measure):
    """The exact sum over the number of values, rounded once."""

    states = (Gaps, Sums)

    def finish(self, records: np.ndarray, gaps: Gaps, sums: Sums) -> pl.Series:
        counts = gaps.values_among(records)
        divisors, held = np.maximum(counts, 1), sums.digits()
        if held and max(-int(held[0].min()), held[0].max(), int(divisors.max()) * 10 ** held[1]) < _EXACT_FLOATS:
            means = pl.Series(held[0] / (divisors * 10 ** held[1]))
        else:
            means = _in_slices(lambda rows: pl.Series(sums.exact(rows).floats(divisors[rows])), len(records))
        return _only_where(counts > 0, means, sums.kind)


class Stdev(Measure):
    """The sample standard deviation: the root of the exact variance, rounded once."""

    states = (Gaps, Sums, Squares)

    def finish(self, records: np.ndarray, gaps: Gaps, sums: Sums, squares: Squares) -> pl.Series:
        counts = gaps.values_among(records)

        def deviation(rows: slice) -> pl.Series:
            total, count = sums.exact(rows), np.maximum(counts[rows], 2)
            spread = squares.exact(rows) * LongNumbers.of(count) - total * total
            digits, twos = spread.rounded(count, count - 1)
            return pl.Series(np.ldexp(np.sqrt(digits * (1 + twos % 2)), twos // 2))

        return _only_where(counts > 1, _in_slices(deviation, len(records)), sums.kind)
