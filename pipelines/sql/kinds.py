"""The kinds of value in a `group` expression, and how one becomes another."""

from __future__ import annotations

from enum import Enum

import polars as pl

from pipelines.errors import UsageError
from pipelines.limits import DIGITS
from pipelines.model.columns import MISSING
from pipelines.values.text import TRUTHS

DAY = 86_400_000_000  # microseconds
CLOCK_TIME = pl.Datetime("us")

# Places for a number cut out of text. An expression's type cannot follow the data, as a column's does.
_PLACES = 12
_DURATION = r"(?i)^(?<hours>\d+):(?<minutes>[0-5]\d)(?::(?<seconds>[0-5]\d(?:\.\d+)?))? ?(?<half>[ap]m)?$"


class Kind(Enum):
    """Where two meet, the later gives way to the earlier."""

    MOMENT = "date and time"
    DATE = "date"
    DURATION = "duration"
    CLOCK = "time of day"
    NUMBER = "number"
    DAYS = "difference of dates"  # a duration that counts as days wherever it meets no other duration
    TRUTH = "true or false"
    TEXT = "text"

    @classmethod
    def of(cls, dtype: pl.DataType) -> Kind:
        named = (kind for kind, known in _DTYPES.items() if known.base_type() == dtype.base_type())
        return cls.NUMBER if dtype.is_numeric() else next(named, cls.TEXT)

    @property
    def dtype(self) -> pl.DataType:
        return _DTYPES[self]


_DTYPES: dict[Kind, pl.DataType] = {
    Kind.MOMENT: CLOCK_TIME,
    Kind.DATE: pl.Date(),
    Kind.DURATION: pl.Duration("us"),
    Kind.CLOCK: pl.Time(),
    Kind.NUMBER: pl.Int64(),
    Kind.TRUTH: pl.Boolean(),
    Kind.TEXT: pl.String(),
}
DATED = frozenset({Kind.MOMENT, Kind.DATE})
TIMED = frozenset({Kind.DURATION, Kind.CLOCK})


def converted(value: pl.Expr, kind: Kind, wanted: Kind) -> pl.Expr:
    """A computed value as `wanted`, where there is one natural way."""
    match kind, wanted:
        case _ if kind == wanted:
            return value
        case Kind.DAYS, Kind.DURATION:
            return value
        case Kind.DAYS, _:
            return converted(value.dt.total_microseconds() / DAY, Kind.NUMBER, wanted)
        case Kind.TEXT, Kind.NUMBER:
            return as_number(value)
        case Kind.TEXT, Kind.DATE | Kind.MOMENT:
            return as_time(value, wanted)
        case Kind.TEXT, Kind.DURATION | Kind.CLOCK:
            return converted(_as_duration(value), Kind.DURATION, wanted)
        case Kind.TEXT, Kind.TRUTH:
            refused = present(value) + " (neither true nor false)"
            digits = {word: str(int(truth)) for word, truth in TRUTHS.items()}
            return value.str.to_lowercase().replace_strict(digits, default=refused).cast(pl.Int8) != 0
        case Kind.MOMENT, Kind.DATE:
            return value.dt.date()
        case Kind.MOMENT, Kind.CLOCK | Kind.DURATION:
            return converted(value.dt.time(), Kind.CLOCK, wanted)
        case Kind.DATE, Kind.MOMENT:
            return value.cast(CLOCK_TIME)
        case Kind.CLOCK, Kind.DURATION:
            return value.cast(pl.Duration("us"))
        case Kind.DURATION, Kind.CLOCK:
            return (value.dt.total_microseconds() % DAY * 1000).cast(pl.Int64).cast(pl.Time)
        case Kind.TRUTH, Kind.NUMBER:
            return value.cast(pl.Int64)
        case Kind.CLOCK, Kind.TEXT:
            return value.dt.to_string("%H:%M:%S%.f")
        case Kind.NUMBER | Kind.DATE | Kind.MOMENT | Kind.TRUTH, Kind.TEXT:
            return value.cast(pl.String)
    remedy = "; epoch(x) gives its seconds" if kind == Kind.DURATION else ""
    raise UsageError(f"it has {kind.value} where {wanted.value} is needed{remedy}")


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


def as_time(text: pl.Expr, kind: Kind, strict: bool = True) -> pl.Expr:
    """Text in the ISO form, with no offset."""
    text = present(text.str.strip_chars())
    if kind == Kind.DATE:
        return text.str.replace(r"[T ]\d\d?:.*", "").str.to_date("%Y-%m-%d", strict=strict)
    spaced = text.str.replace("T", " ", literal=True).str.replace(r"^[^ ]+$", "${0} 0:00")
    full = spaced.str.replace(r" \d+:\d+$", "${0}:00")
    return full.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=strict)


def _as_duration(text: pl.Expr) -> pl.Expr:
    found = text.str.extract_groups(_DURATION).struct
    hours = pl.coalesce(found["hours"], present(text) + " (no time)").cast(pl.Int64)
    half = found["half"].str.to_lowercase()
    hours = pl.when(half == "am").then(hours % 12).when(half == "pm").then(hours % 12 + 12).otherwise(hours)
    seconds = (hours * 60 + found["minutes"].cast(pl.Int64)) * 60 + as_number(found["seconds"]).fill_null(0)
    return (seconds * 10**6).cast(pl.Int64).cast(pl.Duration("us"))
