"""What a literal means beside a column: '2025-03-01' is a date, and in `a > '5'`, '5' is a number."""

from __future__ import annotations

import functools
import math
import re
import unicodedata
from decimal import Decimal

import polars as pl

from pipelines.errors import UsageError, excerpt
from pipelines.limits import DIGITS
from pipelines.model.columns import Boolean, Column, Date, Duration, Timestamp
from pipelines.model.options import Options
from pipelines.sql.kinds import DAY, Kind, converted
from pipelines.sql.terms import Interval, Term, settled
from pipelines.values.batch import as_series
from pipelines.values.column_reader import ColumnReader

_NUMBER = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]{1,18})?")
_YEAR_FIRST = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_INTERVAL_PART = re.compile(r"\s*(?:([-+]?\d+(?:\.\d+)?)\s*([a-z]+)|(-?\d+:[\d:.]+))\s*")
_TYPES = {Kind.MOMENT: Timestamp(), Kind.DATE: Date(), Kind.DURATION: Duration(), Kind.TRUTH: Boolean()}
UNITS = {
    "year": Interval(12, 0, 0),
    "quarter": Interval(3, 0, 0),
    "month": Interval(1, 0, 0),
    "week": Interval(0, 7, 0),
    "day": Interval(0, 1, 0),
    "hour": Interval(0, 0, 3600 * 10**6),
    "minute": Interval(0, 0, 60 * 10**6),
    "second": Interval(0, 0, 10**6),
    "millisecond": Interval(0, 0, 1000),
    "microsecond": Interval(0, 0, 1),
}
_SHORT_UNITS = {"y": "year", "mon": "month", "w": "week", "d": "day", "h": "hour", "m": "minute", "min": "minute"}
_SHORT_UNITS |= {"s": "second", "sec": "second", "ms": "millisecond", "us": "microsecond"}


def number(text: str) -> Term:
    value = Decimal(text)
    if not math.isfinite(float(value)):
        raise UsageError(f"{text} is too large for a number")
    if len(f"{value:f}") > DIGITS:
        return settled(Kind.NUMBER, pl.lit(float(value)))
    is_small_and_whole = text.lstrip("-").isdigit() and abs(value) < 2**63
    return settled(Kind.NUMBER, pl.lit(int(value) if is_small_and_whole else Decimal(f"{value:f}")))


def quoted(text: str, date_order: str | None) -> Term:
    text = unicodedata.normalize("NFC", text)  # as cells are
    return Term(Kind.TEXT, functools.partial(_text_as, text, date_order), quoted=text)


def quoted_kind(text: str, ordering: bool) -> Kind:
    """A test for equality takes '007' and '1-2-03' as they are written."""
    if _NUMBER.fullmatch(text):
        return Kind.NUMBER if ordering else Kind.TEXT
    year_first = _YEAR_FIRST.match(text)
    if not (year_first or ordering):
        return Kind.TEXT
    if (year_first and ordering) or any(not _read(text, Date(), order)[1] for order in ("dmy", "mdy")):
        return Kind.MOMENT if ":" in text else Kind.DATE
    return Kind.TEXT if _read(text, Duration(), None)[1] else Kind.DURATION


def unit_named(word: str) -> str:
    word = word.lower()
    for name in (word, word.removesuffix("s")):
        if (unit := _SHORT_UNITS.get(name, name)) in UNITS:
            return unit
    raise UsageError(f"{excerpt(word)} is no unit of time; there are {', '.join(UNITS)}")


def interval(text: str) -> Term:
    """Such as '1 day 2 hours' or '1:30:00'. Beside a duration, a month is 30 days."""
    parts, total = list(_INTERVAL_PART.finditer(text.lower())), [Decimal(0)] * 3
    if not parts or sum(len(part[0]) for part in parts) != len(text):
        raise UsageError(f"{excerpt(text)} is no interval, such as '1 day 2 hours'")
    for count, unit, clock in (part.groups() for part in parts):
        if clock:
            count, unit = pl.select(_text_as(clock, None, Kind.DURATION).to_physical()).item(), "us"
        total = [so_far + Decimal(count) * size for so_far, size in zip(total, UNITS[unit_named(unit)], strict=True)]
    if total[0] % 1:
        raise UsageError(f"{excerpt(text)} needs whole months")
    length = Interval(int(total[0]), int(total[1]), int(total[2] + total[1] % 1 * DAY))
    microseconds = (30 * length.months + length.days) * DAY + length.microseconds
    if abs(microseconds) > 10_000 * 366 * DAY:
        raise UsageError(f"{excerpt(text)} is longer than the calendar")
    return settled(Kind.DURATION, pl.lit(microseconds, pl.Int64).cast(Duration.dtype))._replace(interval=length)


def _read(text: str, column: Column, order: str | None) -> tuple[pl.Series, str | None]:
    """As a cell is read, and why it cannot be."""
    values, reasons, missing = ColumnReader(column, Options()).read_series(pl.Series([text]), order=order)
    if reasons is not None and reasons[0]:
        return as_series(values), reasons[0]
    return as_series(values), None if missing is None else f"{excerpt(text)} is no value; test for it with IS NULL"


def _text_as(text: str, date_order: str | None, kind: Kind) -> pl.Expr:
    if kind == Kind.TEXT:
        return pl.lit(text)
    if kind == Kind.NUMBER:
        if not _NUMBER.fullmatch(text):
            raise UsageError(f"{excerpt(text)} stands where a number is needed")
        return pl.lit(Decimal(text))
    if kind == Kind.DURATION and ":" not in text:
        return interval(text).read(kind)
    read = Kind.DURATION if kind == Kind.CLOCK else kind
    values, reason = _read(text, _TYPES[read], date_order)
    if reason:
        raise UsageError(reason + ". The form '2025-03-31' always works" * (kind in (Kind.DATE, Kind.MOMENT)))
    return converted(pl.lit(values.to_physical().item()).cast(values.dtype), read, kind)
