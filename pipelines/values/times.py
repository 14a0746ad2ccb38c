"""What the kernel and typed files give -> a column of days, instants or durations."""

from __future__ import annotations

import re
from collections.abc import Sequence
from datetime import timedelta

import numpy as np
import polars as pl

from pipelines.expressions.times import strptime
from pipelines.kernels import times as kernel
from pipelines.model.columns import Date
from pipelines.values.batch import Found, TimeColumn, Values, nulled

ORDERS = {None: kernel.ANY_ORDER, "dmy": kernel.DAY_FIRST, "mdy": kernel.MONTH_FIRST}
NEEDS_ORDER = "needs the order of day and month: pass --date-order dmy or mdy, or use Date(order=...)"
YEARS = (-62_135_596_800 * 10**6, 253_402_300_800 * 10**6)  # 1 to 9999, in microseconds since 1970

_WALL, _UTC = pl.Datetime("us"), pl.Datetime("us", "UTC")
_DAY = pl.Series([86_400 * 10**6])
_LONGEST_GAP = timedelta(hours=3)  # that a change of the clocks skips
_NUMERIC_DATE = re.compile(r"(?:[A-Za-z]+,? )?([0-9]{1,2})[-/. ]([0-9]{1,2})[-/. ][0-9]{4}(?![0-9])")
_ZONE_FIELD = re.compile(r" ?%[:#]*z$")


def proven_date_order(cells: Sequence[str]) -> str | None:
    """The order that some dates allow and the others do not deny. With a short year, 25-03-01 could be either."""
    dates = [(int(found[1]), int(found[2])) for cell in cells if (found := _NUMERIC_DATE.match(cell))]
    orders = {
        "dmy" if first > 12 else "mdy" for first, second in dates if min(first, second) <= 12 < max(first, second)
    }
    return orders.pop() if len(orders) == 1 else None


def by_pattern(cells: pl.Series, pattern: str) -> np.ndarray:
    """As the kernel's output, for a strptime pattern."""
    instants = wall = pl.select(strptime(pl.lit(cells), pattern)).to_series()
    if _ZONE_FIELD.search(pattern):
        wall = pl.select(strptime(pl.lit(cells), _ZONE_FIELD.sub("", pattern), exact=False)).to_series()
    found = np.full((kernel.ROWS, len(cells)), kernel.NO_OFFSET, np.int64)
    # %Y would take a year of two digits for one in antiquity.
    found[kernel.FAULT] = (instants.dt.year() < 100).fill_null(True).to_numpy() * kernel.NOT_A_TIME
    found[kernel.MICROSECONDS] = wall.to_physical().fill_null(0).to_numpy()
    if instants.dtype != _WALL:
        found[kernel.OFFSET] = (wall.to_physical() - instants.to_physical()).fill_null(0).to_numpy()
    return found


def written(found: Found) -> tuple[pl.Series, pl.Series | None]:
    """The kernel's output as microseconds as written, and their offsets if any has one."""
    wall = nulled(pl.Series(found[kernel.MICROSECONDS]), np.flatnonzero(found[kernel.FAULT] != 0))
    lacking = found[kernel.OFFSET] == kernel.NO_OFFSET
    return wall, None if lacking.all() else nulled(pl.Series(found[kernel.OFFSET]), np.flatnonzero(lacking))


def typed(series: pl.Series) -> tuple[pl.Series, pl.Series | None]:
    """Like `written`, for days and times that a library has made."""
    zone = getattr(series.dtype, "time_zone", None)
    instants = series.cast(pl.Datetime("us", zone))
    if zone is None:
        return instants.to_physical(), None
    wall = instants.to_physical() if zone == "UTC" else instants.dt.replace_time_zone(None).to_physical()
    return wall, wall - instants.to_physical()


def as_column(dtype: pl.DataType, wall: pl.Series, offsets: pl.Series | None, zone: str | None) -> Values:
    """With a `zone`, a time with an offset is moved there, and one without is taken to be there."""
    if dtype == pl.Duration:
        return wall.cast(dtype)
    if dtype == Date.dtype:
        if zone and offsets is not None:
            there = (wall - offsets).cast(_UTC).dt.convert_time_zone(zone).dt.replace_time_zone(None)
            wall = there.to_physical().fill_null(wall)
        return (wall // _DAY).cast(pl.Date)
    if zone is None:
        instants = wall if offsets is None else wall - offsets.fill_null(0)
        return TimeColumn(instants.cast(_UTC), offsets)
    if offsets is None:
        return localised(wall.cast(_WALL), zone)
    instants = (wall - offsets).cast(pl.Datetime("us", zone))
    return instants.fill_null(localised(wall.cast(_WALL), zone)) if offsets.has_nulls() else instants


def localised(wall: pl.Series, zone: str) -> pl.Series:
    """A time that the clocks showed twice is the first. One that they skipped has the offset from before."""
    instants = wall.dt.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
    if instants.null_count() == wall.null_count():
        return instants
    skipped = (instants.is_null() & wall.is_not_null()).arg_true()
    return instants.scatter(skipped, localised(wall.gather(skipped) - _LONGEST_GAP, zone) + _LONGEST_GAP)
