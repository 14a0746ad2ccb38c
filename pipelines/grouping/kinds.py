"""The kinds of value in a `group` expression, and how text becomes each."""

from __future__ import annotations

from enum import Enum

import polars as pl

from pipelines.columns import MISSING
from pipelines.expressions import from_tree
from pipelines.limits import DIGITS

# Places for a number cut out of text. An expression's type cannot follow the data, as a column's does.
_PLACES = 12
_CLOCK = r"(?i)(?:^|[t ])(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<part>\d+))?)? ?(?<half>[ap]m)?"
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), "1") | dict.fromkeys(("false", "f", "no", "n", "0"), "0")


class Kind(Enum):
    TEXT = "text"
    NUMBER = "number"
    DATE = "date"
    MOMENT = "date and time"
    TRUTH = "true or false"
    OTHER = "other"

    @classmethod
    def of(cls, dtype: pl.DataType) -> Kind:
        named = {pl.String: cls.TEXT, pl.Date: cls.DATE, pl.Datetime: cls.MOMENT, pl.Boolean: cls.TRUTH}
        return cls.NUMBER if dtype.is_numeric() else named.get(dtype.base_type(), cls.OTHER)


def column_name(heading: str, kind: Kind) -> str:
    """The job's name for one reading of a field. `reading.binding.heading_of` undoes it."""
    return f"{heading}\0{kind.value}"


def column_named(name: str) -> pl.Expr:
    """Unlike `pl.col`, it takes no name for a pattern."""
    return from_tree({"Column": name})


def present(text: pl.Expr) -> pl.Expr:
    """Null in place of the words for "no value"."""
    return pl.when(~text.str.to_lowercase().is_in(MISSING)).then(text)


def as_number(text: pl.Expr, strict: bool = True) -> pl.Expr:
    # The cast would round further places away, so such a number is spoilt first.
    guarded = present(text.str.strip_chars()).str.replace(rf"\.\d{{{_PLACES}}}\d*[1-9]", "${0} (too many places)")
    return guarded.cast(pl.Decimal(DIGITS, _PLACES), strict=strict)


def at_time(day: pl.Expr, text: pl.Expr) -> pl.Expr:
    """`day` at the time of day that `text` states, or else at midnight. A time zone is not applied."""
    clock = text.str.extract_groups(_CLOCK).struct
    hour, minute, second = (clock[name].cast(pl.Int64).fill_null(0) for name in ("hour", "minute", "second"))
    half = clock["half"].str.to_lowercase()
    hour = pl.when(half == "am").then(hour % 12).when(half == "pm").then(hour % 12 + 12).otherwise(hour)
    part = clock["part"].fill_null("").str.pad_end(6, "0").str.head(6).cast(pl.Int64)
    return day.cast(pl.Datetime("us")) + pl.duration(hours=hour, minutes=minute, seconds=second, microseconds=part)


def converted(value: pl.Expr, kind: Kind, wanted: Kind) -> pl.Expr:
    """A computed value as `wanted`, where there is one natural way. Otherwise as it is."""
    match kind, wanted:
        case Kind.TEXT, Kind.NUMBER:
            return as_number(value)
        case Kind.TEXT, Kind.DATE:
            return present(value).str.replace(r"[T ]\d\d?:.*", "").str.to_date("%Y-%m-%d")
        case Kind.TEXT, Kind.MOMENT:
            return at_time(converted(value, kind, Kind.DATE), value)
        case Kind.TEXT, Kind.TRUTH:
            refused = present(value) + " (neither true nor false)"
            return value.str.to_lowercase().replace_strict(_TRUTHS, default=refused).cast(pl.Int8) != 0
        case Kind.DATE, Kind.MOMENT:
            return value.cast(pl.Datetime("us"))
        case Kind.NUMBER | Kind.DATE | Kind.MOMENT | Kind.TRUTH, Kind.TEXT:
            return value.cast(pl.String)
    return value
