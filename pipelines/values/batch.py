"""A batch is some records as typed columns, in the forms that the accumulators take without copying."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import polars as pl

from pipelines.expressions.decimals import as_decimal

_INT64 = 2**63


class CodeBook(Protocol):
    @property
    def values(self) -> pl.Series: ...

    @property
    def size(self) -> int: ...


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
    book: CodeBook

    def series(self) -> pl.Series:
        return self.book.values.gather(self.codes.view(np.uint32))

    def filter(self, keep: pl.Series) -> DictionaryColumn:
        return DictionaryColumn(pl.Series(self.codes).filter(keep).to_numpy(), self.book)


@dataclass
class DecimalColumn:
    """digits / 10**places, or whole numbers where `places` is None. Null is a missing value."""

    digits: pl.Series
    places: int | None

    def series(self) -> pl.Series:
        return self.digits if self.places is None else as_decimal(self.digits, self.places)

    def filter(self, keep: pl.Series) -> DecimalColumn:
        return DecimalColumn(self.digits.filter(keep), self.places)

    def trimmed(self) -> DecimalColumn:
        """The same with the fewest places that hold every value."""
        digits, places, ten = self.digits, self.places, pl.Series([10])
        while places and all((some % ten == 0).all() for some in (digits.head(64), digits)):
            digits, places = digits // ten, places - 1
        return DecimalColumn(digits, places)


Values = DictionaryColumn | DecimalColumn | pl.Series


def as_series(values: Values) -> pl.Series:
    return values if isinstance(values, pl.Series) else values.series()


def magnitude(digits: pl.Series) -> int:
    ends: list[Any] = [digits.min(), digits.max()]
    return max(abs(end or 0) for end in ends)


def narrowed(digits: pl.Series) -> pl.Series:
    """Whole numbers as Int64 if they all fit, and else as Int128."""
    wide = digits.dtype in (pl.Int128, pl.UInt64, pl.UInt128) and magnitude(digits) >= _INT64
    return digits.cast(pl.Int128 if wide else pl.Int64)


@dataclass
class Batch:
    rows: int
    columns: dict[str, Values]

    def filter(self, keep: pl.Series) -> Batch:
        return Batch(int(keep.sum()), {name: values.filter(keep) for name, values in self.columns.items()})
