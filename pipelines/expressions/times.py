"""Gives times their meaning in an expression.

A Timestamp column holds instants, which are compared and subtracted as such. Its days and hours are those of its
zone or, where it has none, those that were written: then a hidden column holds each record's offset. A time with
no zone, such as a plain `datetime`, is what a clock shows, and meets the instants' clock times.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, time, timedelta

import polars as pl

from pipelines.errors import UsageError
from pipelines.expressions.trees import Node, Schema, dtype_of, from_tree, operation, tree, with_operands

_COMPARISONS = {"Lt", "LtEq", "Gt", "GtEq", "Eq", "NotEq", "EqValidity", "NotEqValidity", "IsBetween", "IsIn"}
_CHOICES = {"Ternary", "Coalesce", "FillNull", "MinHorizontal", "MaxHorizontal", "Clip"}
_OF_INSTANTS = {"TimeStamp", "ConvertTimeZone", "CastTimeUnit", "WithTimeUnit", "BaseUtcOffset", "DSTOffset"}
_OF_CLOCKS = {"Hour", "Minute", "Second", "Millisecond", "Microsecond", "Nanosecond", "Time"}
_CLOCK_FIELD = re.compile(r"%[-_0]?[HIklMSTRXrpPfc+]")
_ZONE_FIELD = re.compile(r"%[:#]*[zZs+]")
_CLOCK_UNIT = re.compile(r"\d(h|m|[mun]?s)(?![a-z])")
# For each field of a pattern, those that give it, and its value where none does.
_IMPLIED = {"%M": ("MRTXr", 0), "%H": ("HIklRTXr", 0), "%d": ("dejUWVDFx", 1), "%m": ("mbBhjUWVDFx", 1)}


def offset_column(name: str) -> str:
    """It holds microseconds ahead of UTC."""
    return f"{name}\0offset"


def strptime(text: pl.Expr, pattern: str, strict: bool = False, exact: bool = True) -> pl.Expr:
    """As Python reads a pattern. To Polars, %f counts nanoseconds, and no field may be left out."""
    pattern = pattern.replace(".%f", "%.f").replace("%f", "%6f")
    for field, (others, default) in _IMPLIED.items():
        if not re.search(f"%[-_0]?[{others}cs+]", pattern):
            text, pattern = f"{default}|" + text, f"{field}|{pattern}"
    return text.str.to_datetime(pattern, time_unit="us", strict=strict, exact=exact, cache=False)


def timed(node: dict[str, Node], schema: Schema) -> pl.Expr | None:
    """The right form of one operation, or None where it is right as it is."""
    if "Cast" in node:
        return _cast(node["Cast"], schema)
    name, operands = operation(node)
    family, detail = name, None
    if family in ("Boolean", "TemporalExpr"):
        detail = node["Function"]["function"][family]
        name = detail if isinstance(detail, str) else next(iter(detail))
    if family != "TemporalExpr" and name not in _COMPARISONS | _CHOICES | {"Plus", "Minus"}:
        return None
    values = [from_tree(operand) for operand in operands]
    if family == "TemporalExpr":
        return _function(name, str(detail), values, lambda first: with_operands(node, [first, *values[1:]]), schema)
    dtypes = [dtype_of(value, schema) for value in values]
    if pl.Date in dtypes:
        _refuse_hours_beside_a_date(name, values, dtypes)
    aligned = _aligned(name, values, dtypes, schema)
    return None if aligned is None else with_operands(node, aligned)


def _zone(dtype: pl.DataType) -> str | None:
    return getattr(getattr(dtype, "inner", dtype), "time_zone", None)


def _offset(value: pl.Expr, schema: Schema) -> pl.Expr | None:
    """The written offset that goes with an instant, or None for one that is in a zone."""
    node = value.meta.undo_aliases()
    if node.meta.is_column():
        hidden = offset_column(node.meta.output_name())
        return from_tree({"Column": hidden}) if hidden in schema else None
    name, operands = operation(tree(node))
    if name not in _CHOICES | {"Plus", "Minus"}:
        return None
    values = [from_tree(operand) for operand in operands]
    offsets = [_offset(one, schema) if _zone(dtype_of(one, schema)) else None for one in values]
    known = [(one, offset) for one, offset in zip(values, offsets, strict=True) if offset is not None]
    if len(known) < 2:
        return known[0][1] if known else None
    if name == "Ternary":
        return pl.when(values[0]).then(offsets[1]).otherwise(offsets[2])
    return pl.coalesce(*(pl.when(one == value).then(offset) for one, offset in known), 0)


def _on_the_clock(value: pl.Expr, schema: Schema) -> pl.Expr:
    offset = _offset(value, schema)
    if offset is None:
        return value.dt.replace_time_zone(None)
    return (value.dt.timestamp("us") + offset).cast(pl.Datetime("us"))


def _cast(cast: Node, schema: Schema) -> pl.Expr | None:
    value = from_tree(cast["expr"])
    if dtype_of(value, schema) != pl.Datetime:
        return None
    wanted = dtype_of(from_tree({"Cast": cast}), schema)
    clock = _on_the_clock(value, schema) if _zone(dtype_of(value, schema)) else value
    if wanted == pl.String:
        return clock.dt.to_string("%Y-%m-%d %H:%M:%S%.f")
    return clock.cast(wanted) if wanted.is_temporal() and not _zone(wanted) else None


def _function(
    name: str, detail: str, values: list[pl.Expr], apply: Callable[[pl.Expr], pl.Expr], schema: Schema
) -> pl.Expr | None:
    subject, dtype = values[0], dtype_of(values[0], schema)
    if dtype == pl.Date:
        unit = _constant(values[1]) if name in ("Truncate", "Round", "OffsetBy") else None
        if name in _OF_CLOCKS or _CLOCK_FIELD.search(detail) or _CLOCK_UNIT.search(str(unit)):
            raise _no_hours()
    if not _zone(dtype) or name in _OF_INSTANTS or _ZONE_FIELD.search(detail) or _offset(subject, schema) is None:
        return None
    clock = _on_the_clock(subject, schema)
    return subject + (apply(clock) - clock) if name == "OffsetBy" else apply(clock)


def _aligned(name: str, values: list[pl.Expr], dtypes: list[pl.DataType], schema: Schema) -> list[pl.Expr] | None:
    """Times of one kind: all days, all on the clock, or all in one zone."""
    kinds = [getattr(dtype, "inner", dtype) for dtype in dtypes]
    if pl.Datetime not in kinds or len({kind for kind in kinds if kind in (pl.Date, pl.Datetime)}) < 2:
        return None
    zones = [_zone(kind) for kind in kinds]
    if all(zone for kind, zone in zip(kinds, zones, strict=True) if kind in (pl.Date, pl.Datetime)):
        last = [zone for zone in zones if zone][-1 if name == "IsIn" else 0]
        pairs = zip(values, zones, strict=True)
        return [value.dt.convert_time_zone(last) if zone not in (None, last) else value for value, zone in pairs]
    values = [_on_the_clock(value, schema) if zone else value for value, zone in zip(values, zones, strict=True)]
    days = [value for value, kind in zip(values, kinds, strict=True) if kind == pl.Date]
    if name in _COMPARISONS and days and kinds.count(pl.Datetime) == 1 and not any(d.meta.root_names() for d in days):
        # Beside a bare day, a time is its day: t <= 1 March includes that evening.
        return [value.dt.date() if kind == pl.Datetime else value for value, kind in zip(values, kinds, strict=True)]
    return [value.cast(pl.Datetime("us")) if d == pl.Date else value for value, d in zip(values, dtypes, strict=True)]


def _refuse_hours_beside_a_date(name: str, values: list[pl.Expr], dtypes: list[pl.DataType]) -> None:
    for value, dtype in zip(values, dtypes, strict=True):
        constant = _constant(value) if dtype in (pl.Duration, pl.Datetime) else None
        if isinstance(constant, timedelta) and constant % timedelta(days=1):
            raise _no_hours()
        if name in _COMPARISONS and isinstance(constant, datetime) and constant.time() != time():
            raise _no_hours()


def _constant(value: pl.Expr) -> object:
    return None if value.meta.root_names() else pl.select(value).to_series().first()


def _no_hours() -> UsageError:
    return UsageError("a Date has no time of day; declare its column Timestamp()")
