"""A table's values as text. The part file, the CSV files, the report and the terminal all start from this."""

from __future__ import annotations

import io
from collections.abc import Collection
from typing import TypeVar

import polars as pl

from pipelines.errors import printable
from pipelines.expressions.decimals import decimal_text, scale_of

Frame = TypeVar("Frame", pl.DataFrame, pl.LazyFrame)

FLOAT_DIGITS = 15
_CLOCK = "%H:%M:%S%.f"


def numbered(table: Frame) -> Frame:
    """The table under the names 0, 1 and so on, since Polars takes a name such as `*` or `^a$` for a pattern."""
    return table.select(pl.nth(at).alias(str(at)) for at in range(len(table.collect_schema())))


def text_of(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    if scale_of(dtype):
        return decimal_text(value)
    if dtype.is_float():
        rounded = value.map_batches(_rounded, pl.Float64, is_elementwise=True)
        return rounded.cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    if isinstance(dtype, pl.Datetime):
        return value.dt.to_string(f"%Y-%m-%d {_CLOCK}{'%:z' if dtype.time_zone else ''}")
    if dtype == pl.Duration:
        return _duration_text(value)
    return value.dt.to_string(_CLOCK) if dtype == pl.Time else value.cast(pl.String)


def as_text(table: pl.DataFrame) -> pl.DataFrame:
    return table.select(text_of(pl.nth(at), dtype).alias(name) for at, (name, dtype) in enumerate(table.schema.items()))


def is_quantity(dtype: pl.DataType) -> bool:
    """Whether a table shows it flush right."""
    return dtype.is_numeric() or dtype == pl.Duration


def shown_rows(table: pl.DataFrame) -> list[list[str]]:
    """The cells of a few rows, for a person to read."""
    return [[printable(cell or "") for cell in row] for row in as_text(table).rows()]


def shortened(table: pl.DataFrame, keys: Collection[str] = ()) -> pl.DataFrame:
    """A few rows with floats as a page shows them: to two places, or to four digits if that is more."""

    def short(value: float | None) -> float | None:
        return value and float(f"{value:.2f}" if abs(value) >= 10 else f"{value:.4g}")

    floats = (column for column in table if column.dtype.is_float() and column.name not in keys)
    rounded = {column.name: pl.Series(column.name, map(short, column), pl.Float64) for column in floats}
    return pl.DataFrame([rounded.get(column.name, column) for column in table])


def _duration_text(value: pl.Expr) -> pl.Expr:
    """Such as 26:30:00, as a spreadsheet shows hours."""
    length = value.abs()
    within_hour = (length.dt.total_microseconds() % 3_600_000_000 * 1000).cast(pl.Time).dt.to_string(":%M:%S%.f")
    sign = pl.when(value.to_physical() < 0).then(pl.lit("-")).otherwise(pl.lit(""))
    return pl.concat_str(sign, length.dt.total_hours(), within_hour)


def _rounded(column: pl.Series) -> pl.Series:
    """Through decimal digits, because `round_sig_figs` multiplies, and so can miss the last one."""
    digits = io.BytesIO()
    column.to_frame("x").write_csv(digits, float_scientific=True, float_precision=FLOAT_DIGITS - 1)
    rounded = pl.read_csv(digits.getvalue(), schema={"x": pl.Float64}).to_series().alias(column.name)
    return rounded.zip_with(rounded.is_finite(), column.cast(pl.Float64))  # the largest floats round to infinity
