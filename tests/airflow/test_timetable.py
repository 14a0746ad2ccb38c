from datetime import UTC, date, datetime, timedelta
from types import SimpleNamespace
from zoneinfo import ZoneInfo

import pendulum
import pytest
from airflow.timetables.base import DataInterval, TimeRestriction

from pipelines.airflow.timetable import DayTimetable, run_day

ZONES = ["UTC", "Europe/Berlin", "America/Santiago", "Asia/Kolkata"]


def runs(timetable, restriction, last=None):
    while info := timetable.next_dagrun_info(last_automated_data_interval=last, restriction=restriction):
        last = info.data_interval
        yield SimpleNamespace(logical_date=info.logical_date, run_after=info.run_after, consumed_asset_events=[])


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("cron", [None, "30 6 * * 1-5", "@hourly"])
@pytest.mark.parametrize("in_utc", [True, False])
def test_a_backfill_has_each_day_once_whatever_the_schedule(zone, cron, in_utc):
    first, last = (pendulum.datetime(2025, *time, tz="UTC" if in_utc else zone) for time in ((1, 1), (12, 31, 23, 59)))
    days = [run_day(run, zone) for run in runs(DayTimetable(cron, zone), TimeRestriction(first, last, catchup=True))]
    assert days == [str(date(2025, 1, 1) + timedelta(age)) for age in range(365)]


@pytest.mark.parametrize("zone", ZONES)
@pytest.mark.parametrize("cron", ["0 0 * * *", "30 0,22,23 * * *"])
def test_a_scheduled_run_is_for_the_day_before_also_when_the_clocks_change(zone, cron):
    start = pendulum.datetime(datetime.now(UTC).year + 1, 1, 1)
    year = list(
        runs(DayTimetable(cron, zone), TimeRestriction(None, start.add(years=1), False), DataInterval.exact(start))
    )
    assert len({run.logical_date for run in year}) == len(year) > 360
    for run in year:
        assert run_day(run, zone) == str(run.run_after.astimezone(ZoneInfo(zone)).date() - timedelta(1))


def test_a_run_by_hand_is_for_its_logical_date_if_that_day_has_ended():
    now = datetime(2025, 6, 10, 23, tzinfo=UTC)
    for logical, day in ((None, "2025-06-10"), (now, "2025-06-10"), (now - timedelta(5), "2025-06-06")):
        assert (
            run_day(SimpleNamespace(logical_date=logical, run_after=now, consumed_asset_events=[]), "Asia/Tokyo") == day
        )
