"""What a job computes for each key. A measure names the mergeable bases that it needs, and finishes them."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from decimal import Decimal
from enum import Flag, auto
from fractions import Fraction
from typing import ClassVar

import numpy as np
import polars as pl

from pipelines.errors import UsageError
from pipelines.expressions.decimals import as_decimal, scale_of
from pipelines.expressions.rewriting import exact


class Base(Flag):
    COUNT = auto()
    SUM = auto()
    EXTREMES = auto()
    SQUARES = auto()
    VALUES = auto()


@dataclass
class Bases:
    """The merged bases of one value, with a row for each key. Sums are null where count is 0."""

    count: pl.Series
    sum: pl.Series = field(default_factory=pl.Series)
    min: pl.Series = field(default_factory=pl.Series)
    max: pl.Series = field(default_factory=pl.Series)
    # The sum of squares is the sum of `part * 10**exponent`, so it may have any number of digits.
    squares: dict[int, pl.Series] = field(default_factory=dict)
    # How often (`times`) each `value` came, for the key in each `row`; sorted by row and value.
    values: pl.DataFrame = field(default_factory=pl.DataFrame)

    def by_row(self, found: pl.DataFrame) -> pl.Series:
        """The `value` of each key, from a frame that lacks the keys with none."""
        rows = pl.select(row=pl.int_range(len(self.count)).cast(found["row"].dtype))
        return rows.join(found, on="row", how="left", maintain_order="left")["value"]


@dataclass(frozen=True, eq=False)
class Measure:
    """A measure of `value`, a column's name or an expression, over the records that `where` admits."""

    needs: ClassVar[Base]
    value: str | pl.Expr | None
    _: KW_ONLY
    where: pl.Expr | None = None

    def accepts(self, dtype: pl.DataType) -> bool:
        return dtype.is_numeric() or dtype == pl.Boolean

    def finish(self, bases: Bases) -> pl.Series:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class Count(Measure):
    """How many records there are or, given a value, how many have one."""

    needs = Base.COUNT
    value: str | pl.Expr | None = None

    def accepts(self, dtype: pl.DataType) -> bool:
        return dtype != pl.Boolean

    def finish(self, bases: Bases) -> pl.Series:
        return bases.count


class Sum(Measure):
    """The exact sum."""

    needs = Base.SUM

    def finish(self, bases: Bases) -> pl.Series:
        return bases.sum


class Mean(Measure):
    """The exact sum over the number of values."""

    needs = Base.SUM

    def finish(self, bases: Bases) -> pl.Series:
        return bases.sum.to_physical().cast(pl.Float64) / (bases.count * 10.0 ** scale_of(bases.sum.dtype))


class Min(Measure):
    """The least number or earliest date."""

    needs = Base.EXTREMES

    def accepts(self, dtype: pl.DataType) -> bool:
        return super().accepts(dtype) or dtype == pl.Date

    def finish(self, bases: Bases) -> pl.Series:
        return bases.min


class Max(Min):
    """The greatest number or latest date."""

    def finish(self, bases: Bases) -> pl.Series:
        return bases.max


class Stdev(Measure):
    """The sample standard deviation. Its variance is exact until the last division."""

    needs = Base.SUM | Base.SQUARES

    def finish(self, bases: Bases) -> pl.Series:
        def unbounded(series: pl.Series) -> np.ndarray:
            return np.array(series.to_physical().fill_null(0).to_list(), dtype=object)

        sum_places = 2 * scale_of(bases.sum.dtype)
        places = max([sum_places, *(-exponent for exponent in bases.squares)])
        squares = sum(unbounded(part) * 10 ** (places + power) for power, part in bases.squares.items())
        count, total = unbounded(bases.count), unbounded(bases.sum)
        spread = count * squares - total * total * 10 ** (places - sum_places)
        variance = spread / (np.maximum(count * (count - 1), 1) * 10**places)
        return pl.Series(variance.astype(float)).sqrt().set(bases.count < 2, None)


@dataclass(frozen=True, eq=False)
class Quantile(Measure):
    """The value at `fraction` of the way through the sorted values, between its two neighbours."""

    needs = Base.VALUES
    fraction: float

    def __post_init__(self) -> None:
        if not isinstance(self.fraction, int | float | Decimal) or not 0 <= self.fraction <= 1:
            raise UsageError(f"a Quantile's fraction must be from 0 to 1, not {self.fraction!r}")

    def finish(self, bases: Bases) -> pl.Series:
        places = max(0, -int(Decimal(str(self.fraction)).as_tuple().exponent))
        unit = pl.Series([10**places], dtype=pl.Int128)
        counts = bases.values.group_by("row", maintain_order=True).agg(pl.col("times").sum())
        steps = (counts["times"] - 1) * pl.Series([int(Fraction(str(self.fraction)) * 10**places)], dtype=pl.Int128)
        rank = (steps // unit).cast(pl.Int64) + counts["times"].cum_sum() - counts["times"]
        reached = bases.values["times"].cum_sum()
        values = bases.values["value"]
        if values.dtype == pl.Boolean:
            values = values.cast(pl.Int64)
        ends = pl.DataFrame(
            {
                "row": counts["row"],
                "low": values.gather(reached.search_sorted(rank, side="right")),
                "high": values.gather(reached.search_sorted(rank + (steps % unit > 0), side="right")),
                "weight": as_decimal(steps % unit, places),
            }
        )
        between = pl.col("low") + (pl.col("high") - pl.col("low")) * pl.col("weight")
        if values.dtype.is_float():
            between = between.fill_nan(pl.col("low"))  # from an infinity
        return bases.by_row(ends.select("row", value=exact(between, ends.schema)))


@dataclass(frozen=True, eq=False)
class Median(Quantile):
    """The middle value, or the mean of the middle two."""

    fraction: float = field(default=0.5, init=False)


class Distinct(Measure):
    """How many different values there are. Missing values and empty text are none."""

    needs = Base.VALUES

    def accepts(self, dtype: pl.DataType) -> bool:
        return not dtype.is_nested()

    def finish(self, bases: Bases) -> pl.Series:
        values = bases.values
        if values["value"].dtype == pl.String:
            values = values.filter(pl.col("value") != "")
        return bases.by_row(values.group_by("row").len("value")).fill_null(0).cast(pl.Int64)


# The flags of `tallyflow group`.
BY_FLAG: dict[str, type[Measure]] = {
    kind.__name__.lower(): kind for kind in (Sum, Mean, Min, Max, Median, Distinct, Stdev)
}
