"""A table's values as text. The part file, the CSV files, the report and the terminal all start from this."""

from __future__ import annotations

import io

import polars as pl

from pipelines.errors import printable
from pipelines.expressions.decimals import decimal_text, scale_of

FLOAT_DIGITS = 15


def as_text(table: pl.DataFrame) -> pl.DataFrame:
    return pl.DataFrame([_column_text(column) for column in table])


def shown_rows(table: pl.DataFrame) -> list[list[str]]:
    """The cells of a few rows, for a person to read."""
    return [[printable(cell or "") for cell in row] for row in as_text(table).rows()]


def shortened(table: pl.DataFrame) -> pl.DataFrame:
    """A few rows with floats as a page shows them: to two places, or to four digits if that is more."""

    def short(value: float | None) -> float | None:
        return value and float(f"{value:.2f}" if abs(value) >= 10 else f"{value:.4g}")

    return pl.DataFrame([pl.Series(c.name, map(short, c), pl.Float64) if c.dtype.is_float() else c for c in table])


def _column_text(column: pl.Series) -> pl.Series:
    if scale_of(column.dtype):
        return pl.select(decimal_text(pl.lit(column))).to_series()
    if column.dtype.is_float():
        return _rounded(column).cast(pl.String).str.strip_suffix(".0").replace("-0", "0")
    return column.dt.to_string() if column.dtype.is_temporal() else column.cast(pl.String)


def _rounded(column: pl.Series) -> pl.Series:
    """Through decimal digits, because `round_sig_figs` multiplies, and so can miss the last one."""
    digits = io.BytesIO()
    column.to_frame("x").write_csv(digits, float_scientific=True, float_precision=FLOAT_DIGITS - 1)
    rounded = pl.read_csv(digits.getvalue(), schema={"x": pl.Float64}).to_series().alias(column.name)
    return rounded.zip_with(rounded.is_finite(), column.cast(pl.Float64))  # the largest floats round to infinity
