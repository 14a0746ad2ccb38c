"""What the kernels and typed files give -> a column of exact numbers that keeps to its declaration."""

from __future__ import annotations

import math
from collections.abc import Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from pipelines.errors import TooManyDigitsError
from pipelines.expressions.decimals import magnitude, of_words, physical, scale_of
from pipelines.kernels import spelt_numbers as spelt
from pipelines.kernels.numbers import PLAIN_DIGITS
from pipelines.limits import DIGITS
from pipelines.model.columns import Number, Whole
from pipelines.values.batch import (
    POWERS,
    Converted,
    DecimalColumn,
    Found,
    ScientificColumn,
    as_series,
    narrowed,
    nulled,
)

Numbers = DecimalColumn | ScientificColumn | pl.Series  # the last for floats

_TOO_LONG = f"has more than the limit of {DIGITS} digits"
COMPLAINTS = {
    spelt.NOT_A_NUMBER: "is not a number",
    spelt.TWO_WAYS: "could hold thousands or decimals; pass --decimal point or --decimal comma",
    spelt.SEVERAL: "could be one number or several; pass --separator comma for several, or --decimal point for one",
    spelt.THOUSANDS_POINTS: "has thousands points in a file that uses decimal points; "
    "correct it, or pass --decimal comma",
    spelt.DECIMAL_COMMA: "has a decimal comma in a file that uses points; correct it, or pass --decimal comma",
    spelt.TOO_LONG: _TOO_LONG,
    spelt.BEYOND_FLOATS: f"{_TOO_LONG}, and is no float either",
}
_LOOK_ALIKES = dict(zip("０１２３４５６７８９＋－−．，’＄￥￡（）", "0123456789+--.,'$¥£()", strict=True))


def tidied(cells: pl.Expr, column: Number) -> pl.Expr:
    """Without the column's symbols, and in the characters that the kernel knows."""
    if column.symbols:
        cells = cells.str.replace_all(column.symbol_pattern, "${1}").str.strip_chars()
    # Accounting formats write no value as $ -
    return cells.str.replace_many(_LOOK_ALIKES).str.replace(r"^\p{Sc}\s*([-–—])$|^([-–—])\s*\p{Sc}$", "${1}${2}")


def digits_of(found: Found) -> pl.Series:
    """The digits in the kernel's output; null for a cell with a fault."""
    lows, highs = found[spelt.LOW], found[spelt.HIGH]
    digits = pl.Series(lows) if np.array_equal(highs, lows >> 63) else of_words(lows, highs)
    return nulled(digits, np.flatnonzero(found[spelt.FAULT] != 0))


def currencies_in(found: Found) -> set[str]:
    packed = found[spelt.CURRENCY]
    greatest = packed.max(initial=0)
    signs = [greatest] if ((packed == greatest) | (packed == 0)).all() else np.unique(packed)
    return {int(sign).to_bytes(3, "little").rstrip(b"\0").decode(errors="replace") for sign in signs if sign}


def at_one_scale(digits: pl.Series, places: np.ndarray, least: int = 0) -> DecimalColumn | ScientificColumn:
    """digits / 10**places, with at least `least` places if there is room for them."""
    finest = int(places.max(initial=0))
    for scale in dict.fromkeys((max(finest, least), finest)):
        if scale <= DIGITS and (shifted := _shifted(digits, scale, places)) is not None:
            return shifted
    return ScientificColumn(digits, -places.astype(np.int16))


def typed(series: pl.Series) -> Numbers:
    if series.dtype == pl.Float32:  # by its spelling, so that 0.1 stays 0.1
        series = series.cast(pl.String)
    if series.dtype in (pl.String, pl.Float16, pl.Float64):
        floats = series.cast(pl.Float64)
        return floats.fill_nan(None) if math.isnan(floats.sum()) else floats
    if isinstance(series.dtype, pl.Decimal) and (series.dtype.precision or DIGITS) <= PLAIN_DIGITS:
        return DecimalColumn(physical(series).cast(pl.Int64, wrap_numerical=True), series.dtype.scale)
    return DecimalColumn(narrowed(physical(series)), scale_of(series.dtype))


def scientific(series: pl.Series) -> ScientificColumn:
    """Decimals as they are, and floats by their shortest spellings."""
    if not series.dtype.is_float():
        return ScientificColumn(narrowed(physical(series)), np.full(len(series), -scale_of(series.dtype), np.int16))
    if series.is_infinite().any():
        raise TooManyDigitsError
    floats = series.fill_nan(None)
    parts = floats.cast(pl.String).str.extract_groups(r"^(-?\d+)\.?(\d*?)0*(?:e(.+))?$").struct.unnest()
    whole, fraction, exponent = parts.get_columns()
    exponents = exponent.cast(pl.Int16).fill_null(0) - fraction.str.len_bytes().cast(pl.Int16).fill_null(0)
    return ScientificColumn(narrowed((whole + fraction).cast(pl.Int128)), exponents.to_numpy())


def normalised(numbers: Any) -> ScientificColumn:
    """A DecimalColumn or a ScientificColumn, with no trailing zeros among its digits."""
    digits = numbers.digits
    exponents = numbers.exponents if isinstance(numbers, ScientificColumn) else np.int16(-numbers.places)
    for step in (32, 16, 8, 4, 2, 1):
        if 10**step <= magnitude(digits):
            unit = pl.Series([10**step], dtype=digits.dtype)
            shorter = digits // unit
            divisible = (shorter * unit == digits).fill_null(False)
            digits = narrowed(shorter.zip_with(divisible, digits))
            exponents = exponents + divisible.to_numpy() * np.int16(step)
    return ScientificColumn(digits, exponents * (digits != 0).fill_null(False).to_numpy())


def fit_alone(numbers: ScientificColumn) -> np.ndarray:
    """Which numbers could be a Decimal."""
    limits = POWERS.gather(DIGITS - numbers.exponents.clip(0, DIGITS))
    return (numbers.digits.cast(pl.Int128).abs() < limits).fill_null(True).to_numpy() & (numbers.exponents >= -DIGITS)


def checked(
    column: Number, numbers: Numbers, reasons: pl.Series | None, no_values: Sequence[Decimal], signed: bool = True
) -> Converted:
    """Hold numbers to the column's rules. `no_values`, such as -999, stand for missing ones."""
    for no_value in no_values:
        numbers = _without(numbers, _compared(numbers, pl.col("value") == no_value))
    held = numbers.written if isinstance(numbers, DecimalColumn) else numbers
    result = Converted.of(numbers, reasons, held.digits if isinstance(held, ScientificColumn) else held)
    if isinstance(numbers, pl.Series) and not math.isfinite(numbers.sum()):
        result = _refusing(result, numbers.is_infinite(), COMPLAINTS[spelt.NOT_A_NUMBER])
    if column.minimum is not None and (column.minimum > 0 or signed):
        too_low = _compared(numbers, pl.col("value") < column.minimum)
        result = _refusing(result, too_low, f"is less than {column.minimum}")
    return _as_whole(result) if isinstance(column, Whole) else result


def _without(numbers: Numbers, dropped: pl.Series) -> Numbers:
    rows = dropped.arg_true()
    if isinstance(numbers, pl.Series):
        return nulled(numbers, rows)
    digits = nulled(numbers.digits, rows)
    if isinstance(numbers, DecimalColumn):
        return DecimalColumn(digits, numbers.places)
    return ScientificColumn(digits, numbers.exponents)


def _compared(numbers: Numbers, test: pl.Expr) -> pl.Series:
    is_whole = isinstance(numbers, DecimalColumn) and not numbers.places
    return (numbers.digits if is_whole else as_series(numbers)).to_frame("value").select(test).to_series()  # type: ignore[union-attr]


def _refusing(result: Converted, broken: pl.Series, complaint: str) -> Converted:
    if not broken.any():
        return result
    numbers: Numbers = result.values  # type: ignore[assignment]
    return result.refusing(broken, complaint)._replace(values=_without(numbers, broken))


def _as_whole(result: Converted) -> Converted:
    numbers: Numbers = result.values  # type: ignore[assignment]
    if isinstance(numbers, DecimalColumn) and not numbers.places:
        return result._replace(values=DecimalColumn(numbers.digits, None))
    if isinstance(numbers, pl.Series):
        numbers = scientific(numbers)
    digits = numbers.digits.cast(pl.Int128)
    exponents = pl.Series(numbers.exponents if isinstance(numbers, ScientificColumn) else [-(numbers.places or 0)])
    unit, factor = (POWERS.gather(power.clip(0, DIGITS)) for power in (-exponents, exponents))
    too_long = digits.abs() >= POWERS.gather(DIGITS - exponents.clip(0, DIGITS))
    result = _refusing(result._replace(values=numbers), digits % unit != 0, "is not a whole number")
    kept: DecimalColumn = _refusing(result, too_long, _TOO_LONG).values  # type: ignore[assignment]
    whole = DecimalColumn(narrowed(kept.digits.cast(pl.Int128) // unit * factor), None)
    return result.refusing(too_long, _TOO_LONG)._replace(values=whole)


def _shifted(digits: pl.Series, scale: int, places: np.ndarray) -> DecimalColumn | None:
    """digits / 10**places with `scale` places, or None if that needs too many digits."""
    furthest = scale - int(places.min(initial=scale))
    if not furthest:
        return DecimalColumn(digits, scale)
    if furthest > DIGITS:
        return None
    shifts, bound = (scale - places).astype(np.uint8, copy=False), max(1, magnitude(digits)) * 10**furthest
    if bound >= 10**DIGITS and (digits.abs() >= POWERS.gather(DIGITS - shifts)).any():
        return None
    if digits.dtype == pl.Int128:
        return DecimalColumn(DecimalColumn(digits, scale, shifts).digits, scale)
    if bound >= 2**63:
        return DecimalColumn(digits, scale, shifts)
    return DecimalColumn(digits * POWERS.head(furthest + 1).cast(pl.Int64).gather(shifts), scale)
