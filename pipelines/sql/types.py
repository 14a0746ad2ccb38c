"""The kinds of value in a `group` expression, and how text becomes each."""

from __future__ import annotations

from enum import Enum

import polars as pl

from pipelines.expressions.trees import from_tree
from pipelines.limits import DIGITS
from pipelines.model.columns import MISSING

# Places for a number cut out of text. An expression's type cannot follow the data, as a column's does.
_PLACES = 12
_CLOCK = (
    r"(?i)(?:^|[t ]|\d{4}:)(?<hour>\d{1,2}):(?<minute>\d\d)(?::(?<second>\d\d)(?:[.,](?<part>\d+))?)? ?(?<half>[ap]m)?"
)
_CLOCK_FORMAT = "%H:%M:%S%.f"
ONLY_CLOCK = r"(?i)^\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([ap]m)?$"
_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), "1") | dict.fromkeys(("false", "f", "no", "n", "0"), "0")


class Kind(Enum):
    """Where two meet, the later gives way to the earlier."""

    MOMENT = "date and time"
    DATE = "date"
    CLOCK = "time"
    NUMBER = "number"
    TRUTH = "true or false"
    OTHER = "other"
    TEXT = "text"

    @classmethod
    def of(cls, dtype: pl.DataType) -> Kind:
        named = {pl.String: cls.TEXT, pl.Date: cls.DATE, pl.Datetime: cls.MOMENT, pl.Time: cls.CLOCK}
        named[pl.Boolean] = cls.TRUTH
        return cls.NUMBER if dtype.is_numeric() else named.get(dtype.base_type(), cls.OTHER)


def column_name(heading: str, kind: Kind) -> str:
    """The job's name for one reading of a field. `formats.binding.heading_of` undoes it."""
    return f"{heading}\0{kind.value}"


def column_named(name: str) -> pl.Expr:
    """Unlike `pl.col`, it takes no name for a pattern."""
    return from_tree({"Column": name})


def present(text: pl.Expr) -> pl.Expr:
    """Null in place of the words for "no value"."""
    return pl.when(~text.str.to_lowercase().is_in(MISSING)).then(text)


def without_doubt(text: pl.Expr) -> pl.Expr:
    """Spoils a text such as 1.234, so that it is no number."""
    return text.str.replace(r"^\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*$", "${0} (pass --decimal point if these are decimals)")


def as_number(text: pl.Expr, strict: bool = True) -> pl.Expr:
    # The cast would round further places away, so such a number is spoilt first.
    guarded = present(text.str.strip_chars()).str.replace(rf"\.\d{{{_PLACES}}}\d*[1-9]", "${0} (too many places)")
    return guarded.cast(pl.Decimal(DIGITS, _PLACES), strict=strict)


def _clock(text: pl.Expr) -> pl.Expr:
    """The time of day that `text` states, in one spelling. A time zone is not applied."""
    found = text.str.extract_groups(_CLOCK).struct
    hour, half = found["hour"].cast(pl.Int64), found["half"].str.to_lowercase()
    hour = pl.when(half == "am").then(hour % 12).when(half == "pm").then(hour % 12 + 12).otherwise(hour)
    return pl.format(
        "{}:{}:{}.{}", hour, found["minute"], found["second"].fill_null("00"), found["part"].fill_null("0")
    )


def at_time(day: pl.Expr, text: pl.Expr) -> pl.Expr:
    """`day` at the time that `text` states, or else at midnight."""
    return day.dt.combine(_clock(text).fill_null("0:00:00").str.to_time(_CLOCK_FORMAT))


def converted(value: pl.Expr, kind: Kind, wanted: Kind) -> pl.Expr:
    """A computed value as `wanted`, where there is one natural way. Otherwise as it is."""
    match kind, wanted:
        case Kind.TEXT, Kind.NUMBER:
            return as_number(value)
        case Kind.TEXT, Kind.DATE:
            return present(value).str.replace(r"[T ]\d\d?:.*", "").str.to_date("%Y-%m-%d")
        case Kind.TEXT, Kind.MOMENT:
            return at_time(converted(value, kind, Kind.DATE), value)
        case Kind.TEXT, Kind.CLOCK:
            return _clock(value).fill_null(present(value)).str.to_time(_CLOCK_FORMAT)
        case Kind.MOMENT, Kind.CLOCK:
            return value.dt.time()
        case Kind.TEXT, Kind.TRUTH:
            refused = present(value) + " (neither true nor false)"
            return value.str.to_lowercase().replace_strict(_TRUTHS, default=refused).cast(pl.Int8) != 0
        case Kind.DATE, Kind.MOMENT:
            return value.cast(pl.Datetime("us"))
        case Kind.NUMBER | Kind.DATE | Kind.MOMENT | Kind.TRUTH, Kind.TEXT:
            return value.cast(pl.String)
    return value
