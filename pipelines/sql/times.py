"""DuckDB's dates and times, in Polars. `expressions/times.py` decides between instants and clock times."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal

import polars as pl

from pipelines.errors import UsageError, excerpt
from pipelines.expressions.times import strptime
from pipelines.model.columns import Duration, Timestamp
from pipelines.sql.kinds import CLOCK_TIME, DATED, DAY, TIMED, Kind, converted
from pipelines.sql.literals import UNITS, unit_named
from pipelines.sql.terms import Columns, Term, settled

_OF_A_DAY: dict[str, Callable[[pl.Expr], pl.Expr]] = {
    "year": lambda day: day.dt.year(),
    "isoyear": lambda day: day.dt.iso_year(),
    "decade": lambda day: day.dt.year() // 10,
    "century": lambda day: day.dt.century(),
    "quarter": lambda day: day.dt.quarter(),
    "month": lambda day: day.dt.month(),
    "week": lambda day: day.dt.week(),
    "yearweek": lambda day: day.dt.iso_year() * 100 + day.dt.week(),
    "day": lambda day: day.dt.day(),
    "dayofyear": lambda day: day.dt.ordinal_day(),
    "dayofweek": lambda day: day.dt.weekday() % 7,
    "isodow": lambda day: day.dt.weekday(),
}
_OF_A_CLOCK = {"hour": None, "minute": 60, "second": 60, "millisecond": 60_000, "microsecond": 60 * 10**6}
_SYNONYMS = {"doy": "dayofyear", "dow": "dayofweek", "weekday": "dayofweek", "dayofweekiso": "isodow"}
_SYNONYMS |= {"dayofmonth": "day", "weekofyear": "week", "weekiso": "week", "yearofweekiso": "isoyear"}
_SYNONYMS |= {"timetounix": "epoch"}
PARTS = frozenset({*_OF_A_DAY, *_OF_A_CLOCK, *_SYNONYMS, "epoch"})

_TRUNCATIONS = {"year": "1y", "quarter": "1q", "month": "1mo", "week": "1w", "day": "1d", "hour": "1h"}
_TRUNCATIONS |= {"minute": "1m", "second": "1s", "millisecond": "1ms", "microsecond": "1us"}
_FIELD = re.compile(r"%-?.")
_FIELDS = {"%f": "%6f", "%g": "%3f", "%n": "%9f", "%c": "%Y-%m-%d %H:%M:%S", "%x": "%Y-%m-%d", "%X": "%H:%M:%S"}
_CLOCK_FIELD = re.compile(r"%-?[HIMSpfgncXTRsz]")
_FIRST_BUCKET = datetime(2000, 1, 3)  # a Monday


def part(name: str, term: Term, columns: Columns) -> Term:
    name = _SYNONYMS.get(name, name if name in PARTS else unit_named(name))
    if name in _OF_A_DAY and term.kind not in (Kind.DAYS, Kind.DURATION):
        return settled(Kind.NUMBER, _OF_A_DAY[name](term.read(Kind.DATE)).cast(pl.Int64))
    kind = term.kind if term.kind not in (None, Kind.TEXT) else Kind.DURATION if columns.found([term]) & TIMED else None
    if kind in (None, *DATED):
        moment = term.read(Kind.MOMENT)
        if name in ("hour", "minute"):
            return settled(Kind.NUMBER, getattr(moment.dt, name)().cast(pl.Int64))
        microseconds = moment.dt.timestamp("us")
    else:
        microseconds = term.read(Kind.DURATION).dt.total_microseconds()
    if name == "epoch":
        return settled(Kind.NUMBER, microseconds * pl.lit(Decimal("0.000001")))
    if name == "day":
        return settled(Kind.NUMBER, term.read(Kind.DURATION).dt.total_days())
    if name not in _OF_A_CLOCK:
        raise UsageError(f"a duration has no {name}; date_diff counts them between two dates")
    size, wrap = UNITS[name].microseconds, _OF_A_CLOCK[name] or (24 if kind == Kind.DAYS else 2**62)
    if kind in (None, *DATED):
        return settled(Kind.NUMBER, microseconds // size % wrap)
    return settled(Kind.NUMBER, (microseconds.abs() // size % wrap * microseconds.sign()).cast(pl.Int64))


def truncated(unit: str, term: Term) -> Term:
    unit = unit_named(unit)
    kind = Kind.MOMENT if UNITS[unit].microseconds else Kind.DATE
    return settled(kind, term.read(kind) if unit == "day" else term.read(kind).dt.truncate(_TRUNCATIONS[unit]))


def bucket(width: Term, term: Term) -> Term:
    if width.interval is None or width.interval.months or min(width.interval) < 0 or not any(width.interval):
        raise UsageError("time_bucket takes an interval of days or less; for months, use date_trunc")
    kind = Kind.MOMENT if width.interval.microseconds else Kind.DATE
    clock, size = term.read(kind).cast(CLOCK_TIME), width.interval.days * DAY + width.interval.microseconds
    start = clock - ((clock - _FIRST_BUCKET).dt.total_microseconds() % size).cast(Duration.dtype)
    return settled(kind, converted(start, Kind.MOMENT, kind))


def boundaries(unit: str, start: Term, end: Term) -> Term:
    """How many beginnings of a unit lie between two times, as date_diff counts. Weeks are whole ones."""
    months, days, microseconds = UNITS[unit_named(unit)]

    def count(term: Term) -> pl.Expr:
        if microseconds:
            return term.read(Kind.MOMENT).dt.timestamp("us") // microseconds
        day = term.read(Kind.DATE)
        return (day.dt.year() * 12 + day.dt.month() - 1) // months if months else day.cast(pl.Int64)

    between = count(end) - count(start)
    return settled(Kind.NUMBER, between.abs() // days * between.sign() if days > 1 else between)


def shifted(term: Term, length: Term, sign: int) -> Term:
    """A time plus or minus a duration."""
    moment = term.read(Kind.MOMENT)
    if length.interval is None:
        duration = length.read(Kind.DURATION)
        return settled(Kind.MOMENT, moment + duration if sign > 0 else moment - duration)
    months, days, microseconds = (sign * count for count in length.interval)
    for count, unit in ((months, "mo"), (days, "d")):
        moment = moment.dt.offset_by(f"{count}{unit}") if count else moment
    return settled(
        Kind.MOMENT, moment + pl.lit(microseconds, pl.Int64).cast(Duration.dtype) if microseconds else moment
    )


def difference(later: Term, earlier: Term, columns: Columns) -> Term:
    if later.kind == earlier.kind == Kind.DATE:
        return settled(Kind.NUMBER, (later.read(Kind.DATE) - earlier.read(Kind.DATE)).dt.total_days())
    ends = [term.read(Kind.MOMENT) for term in (later, earlier)]
    if Kind.MOMENT not in {later.kind, earlier.kind, *columns.found([later, earlier])}:
        ends = [end.cast(CLOCK_TIME) for end in ends]  # days are whole, however the clocks change
    return settled(Kind.DAYS, ends[0] - ends[1])


def formatted(term: Term, pattern: str) -> Term:
    kind = Kind.MOMENT if _CLOCK_FIELD.search(pattern) else Kind.DATE
    if "%z" in pattern or "%Z" in pattern:
        raise UsageError("strftime shows no zone; --timezone says which one its times are in")
    return settled(Kind.TEXT, term.read(kind).dt.to_string(_for_polars(pattern)))


def parsed(term: Term, pattern: str, columns: Columns, strict: bool = True) -> Term:
    pattern = _for_polars(pattern, "%f")
    if term.heading and strict:
        return settled(Kind.MOMENT, columns.read(term.heading, Timestamp(format=pattern)))
    moment = strptime(term.read(Kind.TEXT).replace("", None), pattern, strict)
    return settled(Kind.MOMENT, _in_the_zone(moment, columns) if "%z" in pattern else moment)


def from_epoch(term: Term, unit: str, columns: Columns) -> Term:
    """`unit` is "epoch" or "epoch_ms". DuckDB's epoch_ms also goes the other way."""
    if unit == "epoch_ms" and (term.kind in DATED or (term.kind is None and columns.found([term]) & DATED)):
        return settled(Kind.NUMBER, term.read(Kind.MOMENT).dt.timestamp("ms"))
    if term.heading:
        return settled(Kind.MOMENT, columns.read(term.heading, Timestamp(format=unit)))
    microseconds = term.read(Kind.NUMBER) * (10**6 if unit == "epoch" else 1000)
    return settled(Kind.MOMENT, _in_the_zone(microseconds.round().cast(pl.Int64).cast(Timestamp.dtype), columns))


def _in_the_zone(instant: pl.Expr, columns: Columns) -> pl.Expr:
    return instant.dt.convert_time_zone(columns.sample.options.timezone or "UTC")


def _for_polars(pattern: str, *kept: str) -> str:
    if "%" not in pattern:
        raise UsageError(f"{excerpt(pattern)} is no format, such as '%Y-%m'")
    return _FIELD.sub(lambda field: field[0] if field[0] in kept else _FIELDS.get(field[0], field[0]), pattern)
