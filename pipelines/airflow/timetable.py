"""Which day a run of a daily job is for."""

from __future__ import annotations

from datetime import UTC, date, datetime, time
from typing import Any
from zoneinfo import ZoneInfo

import pendulum
from airflow.timetables.base import DagRunInfo, DataInterval, TimeRestriction, Timetable
from airflow.timetables.trigger import CronTriggerTimetable

from pipelines.workspace.days import ONE_DAY, day_at


def run_day(run: Any, zone: str) -> str:
    """The day of the event that started it, or of its logical date, but by default the day that has just ended."""
    for event in run.consumed_asset_events:
        if day := event_facts(event).get("day"):
            return day
    ended = day_at(zone, run.run_after) - ONE_DAY
    return min(ended, day_at(zone, run.logical_date or run.run_after)).isoformat()


def event_facts(event: Any) -> dict[str, Any]:
    """Airflow puts what a watcher sends under "payload"."""
    return event.extra["payload"] if isinstance(event.extra.get("payload"), dict) else event.extra


class DayTimetable(Timetable):
    """At each cron time, a run for the day before. In a backfill, a run for every day, whatever the cron times.

    Airflow's partitioned timetables cannot also follow a watcher, and count cron times where a day is wanted.
    """

    def __init__(self, cron: str | None, zone: str) -> None:
        self._cron, self._zone = cron, zone
        self._clock = CronTriggerTimetable(cron, timezone=zone) if cron else None
        self.description = f"{self._clock.description}, for the day before" if self._clock else "Days, on demand"

    @property
    def summary(self) -> str:
        return self._cron or "Days"

    def serialize(self) -> dict[str, Any]:
        return {"cron": self._cron, "zone": self._zone}

    @classmethod
    def deserialize(cls, data: dict[str, Any]) -> DayTimetable:
        return cls(data["cron"], data["zone"])

    def infer_manual_data_interval(self, *, run_after: pendulum.DateTime) -> DataInterval:
        return DataInterval.exact(run_after)

    def next_dagrun_info(
        self, *, last_automated_data_interval: DataInterval | None, restriction: TimeRestriction
    ) -> DagRunInfo | None:
        last = last_automated_data_interval
        if restriction.catchup:  # the DAGs never catch up, so this is a backfill
            # The range was picked in UTC, which is Airflow's default, or else on the job's own clock.
            first = restriction.earliest
            picked_in = "UTC" if first and first.astimezone(UTC).time() == time() else self._zone
            day = day_at(self._zone, last.end) if last else day_at(picked_in, first)
            if day > day_at(picked_in, restriction.latest):
                return None
            return DagRunInfo.interval(self._start(day), self._start(day + ONE_DAY))
        tick = self._clock and self._clock.next_dagrun_info(last_automated_data_interval=last, restriction=restriction)
        if not tick:
            return None
        # Each run needs a logical date of its own within its day, which may be 23 hours long: a second for each minute.
        today = day_at(self._zone, tick.run_after)
        minutes = (tick.run_after - self._start(today)).total_seconds() / 60
        return DagRunInfo.interval(self._start(today - ONE_DAY).add(seconds=minutes), tick.run_after)

    def _start(self, day: date) -> pendulum.DateTime:
        return pendulum.instance(datetime.combine(day, time(), ZoneInfo(self._zone)).astimezone(UTC))
