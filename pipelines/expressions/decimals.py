"""Operations on Polars' Decimals that lose no digit."""

from __future__ import annotations

import functools
from decimal import Decimal

import polars as pl

from pipelines.expressions.trees import from_tree, tree
from pipelines.limits import DIGITS


def scale_of(dtype: pl.DataType) -> int:
    return dtype.scale if isinstance(dtype, pl.Decimal) else 0


def times(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """The product of two Decimals with all of its places, which only Polars' SQL operator keeps."""
    operands = [tree(left), tree(right)]
    return from_tree({"Function": {"input": operands, "function": {"Sql": {"Binary": "Mul"}}}})


@functools.cache
def _point_shifter(places: int) -> pl.Expr:
    return times(pl.col("digits").cast(pl.Decimal(DIGITS, 0)), pl.lit(Decimal(1).scaleb(-places)))


def as_decimal(digits: pl.Series, places: int) -> pl.Series:
    """digits / 10**places, exactly."""
    if places == 0:
        return digits.cast(pl.Decimal(DIGITS, 0))
    return digits.to_frame("digits").select(_point_shifter(places).alias(digits.name)).to_series()


def decimal_text(number: pl.Expr) -> pl.Expr:
    """A Decimal as text, without trailing zeros."""
    text = number.cast(pl.String)
    return (
        pl.when(text.str.contains(".", literal=True))
        .then(text.str.strip_chars_end("0").str.strip_suffix("."))
        .otherwise(text)
    )
