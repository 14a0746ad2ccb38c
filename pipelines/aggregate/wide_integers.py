"""Between Polars' numbers and the pairs of 64-bit words that kernels work on."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipelines.errors import TooManyDigitsError
from pipelines.expressions.decimals import as_decimal, scale_of
from pipelines.limits import DIGITS
from pipelines.values.batch import DecimalColumn, Values, as_series, magnitude, narrowed

NO_WORDS = np.zeros(0, np.int64)
# A float is added up as a decimal with this many places, so that no sum depends on the order of its terms.
FLOAT_PLACES = 18
_WORD = pl.Series([2**64], dtype=pl.Int128)


def to_words(digits: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The low and high words of Int64 or Int128 values. Int64 needs no high ones. Null gives 0."""
    digits = digits.fill_null(0) if digits.has_nulls() else digits
    if digits.dtype == pl.Int64:
        return digits.to_numpy(), NO_WORDS
    return (digits % _WORD).cast(pl.UInt64).to_numpy().view(np.int64), (digits // _WORD).cast(pl.Int64).to_numpy()


def from_words(lows: np.ndarray, highs: np.ndarray) -> pl.Series:
    lows = np.ascontiguousarray(lows)
    if np.array_equal(highs, lows >> 63):
        return pl.Series(lows)
    digits = pl.Series(highs).cast(pl.Int128) * _WORD + pl.Series(lows.view(np.uint64)).cast(pl.Int128)
    if magnitude(digits) >= 10**DIGITS:
        raise TooManyDigitsError
    return digits


def to_digits(values: Values) -> tuple[pl.Series, str]:
    """Values as whole numbers, and the unit that turns them back: whole, date, float, or a count of places."""
    if isinstance(values, DecimalColumn):
        return values.digits, "whole" if values.places is None else str(values.places)
    series = as_series(values)
    unit = "date" if series.dtype == pl.Date else str(scale_of(series.dtype)) if series.dtype.is_decimal() else "whole"
    if series.dtype.is_float():
        # Its shortest spelling, so that 1 / 10 counts as 0.1.
        series, unit = series.fill_nan(None).cast(pl.String).cast(pl.Decimal(DIGITS, FLOAT_PLACES)), "float"
    return narrowed(series.to_physical()), unit


def to_ranks(floats: pl.Series) -> pl.Series:
    """Whole numbers in the floats' order, from which every bit comes back. Their unit is rank."""
    return _flipped(floats.cast(pl.Float64).reinterpret(dtype=pl.Int64))


def _flipped(bits: pl.Series) -> pl.Series:
    """A negative float's bits count the wrong way."""
    return bits.zip_with(bits >= 0, bits ^ (2**63 - 1))


def places_of(unit: str) -> int:
    return FLOAT_PLACES if unit == "float" else int(unit) if unit.isdigit() else 0


def from_digits(digits: pl.Series, unit: str) -> pl.Series:
    if unit == "rank":
        return _flipped(digits).reinterpret(dtype=pl.Float64)
    if unit == "date":
        return digits.cast(pl.Int32).cast(pl.Date)
    return digits if unit == "whole" else as_decimal(digits, places_of(unit))
