"""Operations on Polars' Decimals that lose no digit."""

from __future__ import annotations

import functools
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from pipelines.expressions.trees import from_tree, tree
from pipelines.limits import DIGITS

_WORD = pl.Series([2**64], dtype=pl.Int128)


def scale_of(dtype: pl.DataType) -> int:
    return dtype.scale if isinstance(dtype, pl.Decimal) else 0


def physical(series: pl.Series) -> pl.Series:
    """series.to_physical(), which costs a trip to Polars' threads even where it does nothing."""
    return series if series.dtype.is_integer() else series.to_physical()


def magnitude(digits: pl.Series) -> int:
    ends: list[Any] = [digits.min(), digits.max()]
    return max(abs(end or 0) for end in ends)


def words_of(digits: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """The low and the high words of some Int128."""
    return digits.cast(pl.Int64, wrap_numerical=True).to_numpy(), (digits // _WORD).cast(pl.Int64).to_numpy()


def of_words(lows: np.ndarray, highs: np.ndarray) -> pl.Series:
    return pl.Series(highs).cast(pl.Int128) * _WORD + pl.Series(lows.view(np.uint64)).cast(pl.Int128)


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
