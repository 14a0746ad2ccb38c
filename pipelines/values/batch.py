"""A batch is some records as typed columns, in the forms that the accumulators take without copying."""

from __future__ import annotations

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.expressions.decimals import as_decimal, magnitude
from pipelines.kernels.arrays import recoded
from pipelines.limits import DIGITS
from pipelines.model.measures.vectors import Book
from pipelines.values.text import as_text, quoted

_INT64 = 2**63
_SHARED_SCALES = 20  # a word times 10**19 fits two
POWERS = pl.Series([10**power for power in range(DIGITS + 1)], dtype=pl.Int128)
# What a kernel found in some cells: a row for each finding. The first is 0 for a value, and else says what is wrong.
Found = np.ndarray | list[np.ndarray]


@dataclass
class FixedBook:
    values: pl.Series

    @property
    def size(self) -> int:
        return len(self.values)


@dataclass
class DictionaryColumn:
    """book.values[codes]. Codes stay the same from batch to batch, and two may share a value."""

    codes: np.ndarray
    book: Book

    def series(self) -> pl.Series:
        return self.book.values.gather(self.codes.view(np.uint32))

    def filter(self, keep: pl.Series) -> DictionaryColumn:
        return DictionaryColumn(pl.Series(self.codes).filter(keep).to_numpy(), self.book)

    def gather(self, rows: np.ndarray) -> DictionaryColumn:
        codes = recoded(self.codes, rows) if rows.dtype == np.int32 else self.codes.take(rows)
        return DictionaryColumn(codes, self.book)


class DecimalColumn:
    """digits / 10**places, or whole numbers where `places` is None. Null is a missing value.

    With `shifts`, the digits are written * 10**shifts. Sums and floats need no more than that, so they are put off.
    """

    def __init__(self, written: pl.Series, places: int | None, shifts: np.ndarray | None = None) -> None:
        self.written, self.places, self.shifts = written, places, shifts

    @functools.cached_property
    def digits(self) -> pl.Series:
        if self.shifts is None:
            return self.written
        return narrowed(self.written.cast(pl.Int128) * POWERS.gather(self.shifts))

    def series(self) -> pl.Series:
        return self.digits if self.places is None else as_decimal(self.digits, self.places)

    def filter(self, keep: pl.Series) -> DecimalColumn:
        shifts = None if self.shifts is None else self.shifts[keep.to_numpy()]
        return DecimalColumn(self.written.filter(keep), self.places, shifts)

    def gather(self, rows: np.ndarray) -> DecimalColumn:
        return DecimalColumn(self.written.gather(rows), self.places, None if self.shifts is None else self.shifts[rows])

    def trimmed(self) -> DecimalColumn:
        """The same with the fewest places that hold every value."""
        digits, places, ten = self.digits, self.places, pl.Series([10])
        while places and all((some % ten == 0).all() for some in (digits.head(64), digits)):
            digits, places = digits // ten, places - 1
        return DecimalColumn(digits, places)


@dataclass
class ScientificColumn:
    """digits * 10**exponents, row by row: numbers that do not fit 38 digits at one scale, such as 5e-45 and 7."""

    digits: pl.Series
    exponents: np.ndarray

    def series(self) -> pl.Series:
        """The nearest floats."""
        return (self.digits.cast(pl.String) + "e" + pl.Series(self.exponents).cast(pl.String)).cast(pl.Float64)

    def filter(self, keep: pl.Series) -> ScientificColumn:
        return self.gather(keep.arg_true().to_numpy())

    def gather(self, rows: np.ndarray) -> ScientificColumn:
        return ScientificColumn(self.digits.gather(rows), self.exponents.take(rows))

    def parts(self) -> Iterator[tuple[np.ndarray, DecimalColumn]]:
        """Some rows, and those at one scale. Near exponents share one, since a sum keeps a column for each."""
        shifts = self.exponents % (_SHARED_SCALES if self.digits.dtype == pl.Int64 else 1)
        for (exponent,), rows in rows_by([self.exponents - shifts]):
            own = shifts.take(rows).astype(np.uint8)
            yield rows, DecimalColumn(narrowed(self.digits.gather(rows)), -exponent, own if own.any() else None)


@dataclass
class TimeColumn:
    """Instants in UTC, and the offsets that they were written with. A time that had none is taken as UTC.

    `offsets` is null for such a time, and None if all are such.
    """

    instants: pl.Series
    offsets: pl.Series | None

    def series(self) -> pl.Series:
        has_offsets = self.offsets is not None and self.offsets.count()
        return self.instants if has_offsets else self.instants.to_physical().cast(pl.Datetime("us"))

    def filter(self, keep: pl.Series) -> TimeColumn:
        return TimeColumn(self.instants.filter(keep), None if self.offsets is None else self.offsets.filter(keep))

    def gather(self, rows: np.ndarray) -> TimeColumn:
        return TimeColumn(self.instants.gather(rows), None if self.offsets is None else self.offsets.gather(rows))


Values = DictionaryColumn | DecimalColumn | ScientificColumn | TimeColumn | pl.Series


def as_series(values: Values) -> pl.Series:
    return values if isinstance(values, pl.Series) else values.series()


def rows_by(labels: list[np.ndarray]) -> Iterator[tuple[tuple[int, ...], np.ndarray]]:
    """Each combination of labels, with the rows that have it."""
    frame = pl.DataFrame({str(at): label for at, label in enumerate(labels)})
    groups = frame.with_row_index("rows").group_by(frame.columns).agg("rows")
    for combination, rows in zip(groups.drop("rows").iter_rows(), groups["rows"], strict=True):
        yield combination, rows.to_numpy()


def nulled(series: pl.Series, rows: np.ndarray | pl.Series) -> pl.Series:
    return series.clone().scatter(rows, None) if len(rows) else series


def narrowed(digits: pl.Series) -> pl.Series:
    """Whole numbers as Int64 if they all fit, and else as Int128."""
    wide = digits.dtype in (pl.Int128, pl.UInt64, pl.UInt128) and magnitude(digits) >= _INT64
    return digits.cast(pl.Int128 if wide else pl.Int64)


class Converted(NamedTuple):
    """A column of a batch as it was read. A bad cell's value is null."""

    values: Values
    reasons: pl.Series | None  # null for each good cell
    missing: pl.Series | None  # true for each cell that says "no value"

    @classmethod
    def of(cls, values: Values, reasons: pl.Series | None, series: pl.Series) -> Converted:
        """`series` is null where the values are."""
        if not series.has_nulls():
            return cls(values, None, None)
        return cls(values, reasons, series.is_null() if reasons is None else series.is_null() & reasons.is_null())

    def gather(self, rows: np.ndarray) -> Converted:
        reasons, missing = (None if marks is None else marks.gather(rows) for marks in (self.reasons, self.missing))
        return Converted(self.values.gather(rows), reasons, missing)

    def refusing(self, broken: pl.Series, complaint: str) -> Converted:
        """With a reason for each `broken` value."""
        if not broken.any():
            return self
        rows = broken.arg_true()
        texts = pl.select(quoted(pl.lit(as_text(as_series(self.values.gather(rows.to_numpy()))))) + f" {complaint}")
        found = pl.repeat(None, len(broken), dtype=pl.String, eager=True).scatter(rows, texts.to_series())
        return self._replace(reasons=found if self.reasons is None else self.reasons.fill_null(found))


@dataclass
class Batch:
    rows: int
    columns: dict[str, Values]

    def filter(self, keep: pl.Series) -> Batch:
        return Batch(int(keep.sum()), {name: values.filter(keep) for name, values in self.columns.items()})

    def gather(self, rows: np.ndarray) -> Batch:
        return Batch(len(rows), {name: values.gather(rows) for name, values in self.columns.items()})
