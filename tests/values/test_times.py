"""Python's datetime and zoneinfo are the oracle: they write times in many spellings, and say what each means."""

import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import polars as pl
import pyarrow as pa
import pytest

from pipelines import Date, Duration, Number, Timestamp
from pipelines.model.options import Options
from pipelines.values import likeness
from pipelines.values.batch import as_series
from pipelines.values.cells import Cells
from pipelines.values.column_reader import ColumnReader
from pipelines.values.times import proven_date_order
from tests.values.test_numbers import read

DAYS = ["%Y-%m-%d", "%Y/%-m/%-d", "%Y%m%d", "%d.%m.%Y", "%-d/%-m/%Y", "%d-%b-%Y", "%B %-d, %Y", "%a, %d %b %Y"]
DAYS += ["%A %-d %B %Y", "%Y年%-m月%-d日", "%d%b%Y", "%Y-%b-%d"]
CLOCKS = ["T%H:%M:%S.%f", " %H:%M:%S,%f", ", %-I:%M:%S.%f %p", "T%H%M%S.%f"]
OFFSETS = ["%z", " %z", " GMT%z", " %z UTC"]


def moments(seed, first=1000, last=9998):
    chance, start = random.Random(seed), datetime(first, 1, 2)
    span = (datetime(last, 12, 30) - start) // timedelta(microseconds=1)
    return chance, [start + timedelta(microseconds=chance.randrange(span)) for _ in range(3000)]


def test_every_day_of_four_centuries():
    days = [date(1800, 1, 1) + timedelta(count) for count in range(146_097)] + [date.min, date.max]
    assert read([day.isoformat() for day in days], Date()) == days


def test_times_in_every_spelling():
    chance, wanted = moments(1)
    cells = [moment.strftime(chance.choice(DAYS) + chance.choice(CLOCKS)) for moment in wanted]
    assert read(cells, Timestamp(order="dmy")) == wanted
    assert read(cells, Date(), date_order="dmy") == [moment.date() for moment in wanted]
    assert all(likeness.resembles(Timestamp(), cell, Options()) for cell in cells)


@pytest.mark.parametrize("zone", [None, "America/New_York", "Australia/Lord_Howe"])
def test_offsets_make_instants_and_days_are_as_written_or_in_the_zone(zone):
    chance, naive = moments(2, 1990, 2030)
    wanted = [moment.replace(tzinfo=timezone(timedelta(minutes=chance.randrange(-720, 840, 15)))) for moment in naive]
    cells = [moment.strftime(DAYS[0] + chance.choice(CLOCKS) + chance.choice(OFFSETS)) for moment in wanted]
    assert [moment.astimezone(UTC) for moment in read(cells, Timestamp(zone=zone))] == wanted
    days = [(moment.astimezone(ZoneInfo(zone)) if zone else moment).date() for moment in wanted]
    assert read(cells, Date(), timezone=zone) == days


@pytest.mark.parametrize("start", [datetime(2026, 3, 29), datetime(2026, 10, 25)])
def test_times_without_an_offset_are_in_the_zone_as_its_clocks_change(start):
    naive = [start + timedelta(minutes=20 * step) for step in range(15)]
    found = read([*map(str, naive), "2026-06-01T00:00Z"], Timestamp(zone="Europe/Berlin"))
    wanted = [moment.replace(tzinfo=ZoneInfo("Europe/Berlin")).astimezone(UTC) for moment in naive]
    assert [moment.astimezone(UTC) for moment in found] == [*wanted, datetime(2026, 6, 1, tzinfo=UTC)]


@pytest.mark.parametrize(
    "cell",
    [
        *("2026-02-29", "1900-02-29", "2026-13-01", "2026-04-31", "2026-00-10", "0000-00-00", "2026-03", "Mar 2026"),
        *("2026-03-01 25:00", "2026-03-01 9:60", "2026-03-01 13:00 pm", "2026-03-01 9", "2026-03-0109:00"),
        *("2026-03-01 09:00 EST", "2026-03-01 09:00+25:00", "Mar 1 09:00:00", "1 Marx 2026", "1772355600", "9:30"),
    ],
)
def test_what_is_no_time_is_bad(cell):
    assert read([cell], Timestamp()) == [f"'{cell}' is not a date and time"]


@pytest.mark.parametrize(
    ("column", "cells", "wanted"),
    [
        (Timestamp(), ["01/Mar/2026:09:00:00 -0130"], [datetime(2026, 3, 1, 10, 30, tzinfo=UTC)]),
        (Date(), ["1st Sept 49", "01.02.50", "NA"], [date(2049, 9, 1), date(1950, 2, 1), None]),
        (Date(missing="9999-12-31"), ["9999-12-31"], [None]),
        (Date(missing="9999-12-31"), pa.array([date.max, date.min]), [None, date.min]),
        (Timestamp(format="epoch"), ["86400.25", "-"], [datetime(1970, 1, 2, 0, 0, 0, 250_000, UTC), None]),
        (Timestamp(format="epoch_ms"), pa.array([-1]), [datetime(1969, 12, 31, 23, 59, 59, 999_000, UTC)]),
        (Date(format="epoch"), ["1772355600000"], ["'1772355600000' is no time since 1970 in the unit of 'epoch'"]),
        (Date(format="%Y %j %H:%M %z"), ["2026 032 23:00 -0500"], [date(2026, 2, 1)]),
        (Timestamp(format="%Y|%m|%d %H.%M.%S.%f"), ["2026|3|1 1.2.3.5"], [datetime(2026, 3, 1, 1, 2, 3, 500_000)]),
        (Date(format="%m%d %Y"), ["0301 2026", "0301 26"], [date(2026, 3, 1), "'0301 26' is not a date"]),
        (Date(), pa.array([datetime(2026, 3, 1, 20)], pa.timestamp("ms", "Asia/Tokyo")), [date(2026, 3, 2)]),
        (Date(), pa.array([datetime(2026, 3, 1, 20)], pa.timestamp("s", "+05:30")), [date(2026, 3, 2)]),
        (Timestamp(), pa.array([datetime(2026, 3, 1, 20)], pa.timestamp("ns")), [datetime(2026, 3, 1, 20)]),
        (Duration(), ["26:30:00", "-0:05", "1:05 pm"], [timedelta(minutes=count) for count in (1590, -5, 785)]),
        (Duration(), pa.array([time(9, 30)]), [timedelta(hours=9.5)]),
    ],
)
def test_other_spellings_and_typed_columns(column, cells, wanted):
    assert read(cells, column) == wanted


@pytest.mark.parametrize(
    ("cells", "order"),
    [
        (["01/03/2026", "14/03/2026 09:00"], "dmy"),
        (["3-14-2026", "NA"], "mdy"),
        (["01/03/2026", "2026-03-14", "31/31/2026"], None),
        (["14/03/2026", "03/14/2026"], None),
        (["26-03-01"], None),
    ],
)
def test_dates_prove_their_order(cells, order):
    assert proven_date_order(cells) == order
    assert "--date-order" in read(pl.Series(["01/03/2026"]), Date())[0]


@pytest.mark.parametrize("column", [Timestamp(order="dmy"), Duration(), Number()], ids=repr)
def test_a_damaged_cell_reads_the_same_whatever_follows_it(column):
    chance = random.Random(4)
    whole = ["2026-03-01T09:05:00.25+02:00", "Mon, 1st March 26 9:05 pm GMT-5", "2026年3月1日"]
    whole += ["26:30:00", "(€1 234.5e3)"]
    cells = []
    for cell in chance.choices(whole, k=3000):
        at, cut = chance.randrange(len(cell)), chance.randint(1, len(cell))
        cells.append((cell[:at] + chance.choice(["", *"09:-., $z"]) + cell[at + 1 :])[:cut])
    plain, found = Cells.of(pl.Series(cells)), []
    for separator in "\n0:m":
        text = plain.text.copy()
        text[plain.cuts] = ord(separator)
        values, reasons, _ = ColumnReader(column, Options()).read(plain._replace(text=text), ".")
        found.append((as_series(values).to_physical().to_list(), reasons.to_list()))
    assert 0 < found[0][1].count(None) < len(cells)
    assert found == found[:1] * 4
