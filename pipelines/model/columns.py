"""The types of a job's columns. How cells spell their values is in `values/`."""

from __future__ import annotations

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import ClassVar

import polars as pl

from pipelines.errors import UsageError
from pipelines.limits import DIGITS
from pipelines.model.options import DATE_ORDERS

FILE = "file"
MISSING = ("", "-", "–", "—", "na", "n/a", "#n/a", "nan", "null", r"\n")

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
    """`aliases` are other headings that the column goes by."""

    dtype: ClassVar[pl.DataType]
    aliases: Sequence[str] = ()

    def __post_init__(self) -> None:
        object.__setattr__(self, "aliases", _words(self.aliases, "aliases"))


@dataclass(frozen=True, kw_only=True)
class Text(Column):
    """With `ignore_case`, keys that differ only in letter case are one key."""

    dtype = pl.String()
    ignore_case: bool = False


@dataclass(frozen=True, kw_only=True)
class Typed(Column):
    """`missing` lists more words that mean "no value", such as DNB."""

    missing: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "missing", _words(self.missing, "missing"))

    @property
    def missing_words(self) -> list[str]:
        return [*MISSING, *(word.lower() for word in self.missing)]


@dataclass(frozen=True, kw_only=True)
class Number(Typed):
    """An exact decimal. One of `symbols`, such as $, may stand beside it. One below `minimum` is a bad record."""

    dtype: ClassVar[pl.DataType] = pl.Decimal(DIGITS, 2)  # the scale follows the data
    minimum: int | Decimal | None = None
    symbols: Sequence[str] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "symbols", _words(self.symbols, "symbols"))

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
class Date(Typed):
    """A calendar day. `order` ("dmy" or "mdy") says how to read 03/04/2025."""

    dtype = pl.Date()
    order: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.order not in (None, *DATE_ORDERS):
            raise UsageError(f"a Date's order must be 'dmy' or 'mdy', not {self.order!r}")
