"""The types of a job's columns. How cells spell their values is in `values/`."""

from __future__ import annotations

import unicodedata
import zoneinfo
from collections.abc import Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from typing import ClassVar, Self

import polars as pl

from pipelines.errors import UsageError
from pipelines.expressions.times import strptime
from pipelines.limits import DIGITS
from pipelines.model.options import DATE_ORDERS, Options

FILE, PATH = "file", "path"
MISSING = ("", "-", "--", "–", "—", "na", "n/a", "#n/a", "nan", "null", r"\n")
EPOCH_FORMATS = {"epoch": 6, "epoch_ms": 3}  # the places that make microseconds of them

_HEADING_NOISE = dict.fromkeys(map(ord, " \t\n\v\f\r\x85\u2028\u2029_-.:\ufeff"))


def plain_heading(text: str) -> str:
    """What is left of a heading without its letter case, width, spacing and stops."""
    return unicodedata.normalize("NFKC", text).casefold().translate(_HEADING_NOISE)


def _words(value: Sequence[str], what: str) -> tuple[str, ...]:
    words = (value,) if isinstance(value, str) else tuple(value)
    if not all(isinstance(word, str) for word in words):
        raise UsageError(f"{what} must be a list of strings, not {value!r}")
    return words


@dataclass(frozen=True, kw_only=True)
class Column:
    """`source` is its heading, if not its name, and `aliases` are others. Files may lack an `optional` one."""

    dtype: ClassVar[pl.DataType]
    source: str | None = None
    aliases: Sequence[str] = ()
    optional: bool = False

    def __post_init__(self) -> None:
        object.__setattr__(self, "aliases", _words(self.aliases, "aliases"))
        if self.source is not None and not (isinstance(self.source, str) and self.source):
            raise UsageError(f"source must be a heading, not {self.source!r}")


@dataclass(frozen=True, kw_only=True)
class Text(Column):
    """With `ignore_case`, keys that differ only in letter case are one key."""

    dtype = pl.String()
    ignore_case: bool = False


@dataclass(frozen=True, kw_only=True)
class Typed(Column):
    """`missing` lists more words that mean "no value", such as DNB."""

    noun: ClassVar[str]
    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "missing", _words(self.missing, "missing"))

    @property
    def missing_words(self) -> list[str]:
        return [*MISSING, *(word.lower() for word in self.missing)]

    def with_options(self, options: Options) -> Self:
        """The column as a run reads it."""
        return replace(self, missing=(*self.missing, *options.missing))


@dataclass(frozen=True, kw_only=True)
class Number(Typed):
    """An exact decimal. One of `symbols`, such as %, may stand beside it. One below `minimum` is a bad record."""

    dtype: ClassVar[pl.DataType] = pl.Decimal(DIGITS, 2)  # the scale follows the data
    noun = "a number"
    minimum: int | Decimal | None = None
    symbols: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "symbols", _words(self.symbols, "symbols"))

    def with_options(self, options: Options) -> Self:
        return replace(super().with_options(options), symbols=(*self.symbols, *options.symbols))

    @property
    def symbol_pattern(self) -> str:
        """Matches a symbol at either end of a cell. Its one group is a sign that stood before the symbol."""
        either = "|".join(map(pl.escape_regex, sorted(self.symbols, key=len, reverse=True)))
        return rf"(?i)^([-+−]?)\s*(?:{either})\s*|(?:{either})$"


@dataclass(frozen=True, kw_only=True)
class Whole(Number):
    """A whole number."""

    dtype = pl.Int64()


@dataclass(frozen=True, kw_only=True)
class Boolean(Typed):
    """True or false, also spelt as yes and no, or 1 and 0."""

    dtype = pl.Boolean()
    noun = "true or false"


@dataclass(frozen=True, kw_only=True)
class Dated(Typed):
    """`order` ("dmy" or "mdy") says how to read 03/04/2025, and `zone` is that of its days and hours.

    `format` is a strptime pattern, "epoch" or "epoch_ms", for spellings that are not read unaided.
    """

    noun = "a date"
    order: str | None = None
    zone: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        kind = type(self).__name__
        if self.order not in (None, *DATE_ORDERS):
            raise UsageError(f"a {kind}'s order must be 'dmy' or 'mdy', not {self.order!r}")
        if self.format not in (None, *EPOCH_FORMATS):
            try:
                if "%" not in str(self.format):
                    raise ValueError
                pl.select(strptime(pl.lit(""), str(self.format)))
            except (TypeError, ValueError, pl.exceptions.PolarsError):
                wanted = "a pattern such as '%d.%m.%Y %H:%M', 'epoch' or 'epoch_ms'"
                raise UsageError(f"a {kind}'s format must be {wanted}, not {self.format!r}") from None
        try:
            zoneinfo.ZoneInfo("UTC" if self.zone is None else self.zone)
        except (LookupError, TypeError, ValueError, OSError):
            raise UsageError(f"a {kind}'s zone must be one such as 'Europe/Berlin', not {self.zone!r}") from None

    def with_options(self, options: Options) -> Self:
        order, zone = options.date_order or self.order, options.timezone or self.zone
        return replace(super().with_options(options), order=order, zone=zone)


@dataclass(frozen=True, kw_only=True)
class Date(Dated):
    """A calendar day. A time of day is dropped."""

    dtype = pl.Date()


@dataclass(frozen=True, kw_only=True)
class Timestamp(Dated):
    """A day and a time, to the microsecond."""

    dtype = pl.Datetime("us", "UTC")  # or the zone that is given
    noun = "a date and time"


@dataclass(frozen=True, kw_only=True)
class Duration(Typed):
    """A length of time such as 26:30:00, or a time of day as the time since midnight."""

    dtype = pl.Duration("us")
    noun = "a time such as 9:30"
