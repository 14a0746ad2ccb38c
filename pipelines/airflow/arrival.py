"""The trigger that starts a job when its files are added, changed or removed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from pipelines.airflow.changes import with_lookups
from pipelines.airflow.connections import connection_storage
from pipelines.airflow.stable_files import Settling, files_digest, poll_seconds
from pipelines.airflow.state import JobState, Reading
from pipelines.errors import InputError, TallyflowError, TransientError
from pipelines.sources.listing import find_files
from pipelines.sources.manifest import Manifest
from pipelines.workspace.days import ONE_DAY, day_at, on_day

# A day before yesterday whose files are at rest is listed once in so many `settle` periods.
_REST_PERIODS = 6


@dataclass
class _Watch:
    """Of one day's files, or of all the files of a job without days."""

    settling: Settling
    seen: str | None = None
    had_ended: bool = False
    due: float = 0.0


class FileArrival(BaseEventTrigger):
    """Fires for each new settled listing, and at its start for one that is not what was last published.

    It stores nothing itself, so neither a crash nor a time when it is down can lose an arrival. An edit to the job
    or its settings changes `recipe`, for which Airflow starts the trigger afresh.
    """

    def __init__(
        self,
        job: str,
        inputs: list[str],
        lookups: list[str],
        connection: str | None,
        settle: int,
        recipe: str,
        state_folder: str,
        zone: str,
        look_back: int | None,  # None for a job without days
    ) -> None:
        super().__init__()
        self.job, self.inputs, self.lookups, self.connection = job, inputs, lookups, connection
        self.settle, self.recipe, self.state_folder = settle, recipe, state_folder
        self.zone, self.look_back = zone, look_back
        self._watches: dict[str | None, _Watch] = {}
        self._last_problem = ""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        names = "job", "inputs", "lookups", "connection", "settle", "recipe", "state_folder", "zone", "look_back"
        return f"{__name__}.{type(self).__name__}", {name: getattr(self, name) for name in names}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        spent = 0.0
        while True:
            began = time.monotonic()
            for arrival in await self.poll(began):
                yield TriggerEvent(arrival)
            spent_before, spent = spent, time.monotonic() - began
            # Listings that are slow again and again, as of very many files, must not keep a core busy.
            await asyncio.sleep(max(poll_seconds(self.settle), 4 * min(spent, spent_before)))

    async def poll(self, now: float) -> list[dict[str, str | None]]:
        """Lists the days that are due, side by side, and gives those that need a run, oldest first."""
        today = day_at(self.zone)
        ages: dict[str | None, int] = {None: 0}
        if self.look_back is not None:
            ages = {(today - age * ONE_DAY).isoformat(): age for age in range(self.look_back, -1, -1)}
        self._watches = {day: self._watches.get(day) or _Watch(Settling(self.settle)) for day in ages}
        due = [day for day, watch in self._watches.items() if watch.due <= now]
        found = await asyncio.gather(*(asyncio.to_thread(self._look, day, ages[day], now) for day in due))
        return [{"day": day, "files": digest} for day, digest in zip(due, found, strict=True) if digest]

    def _look(self, day: str | None, age: int, now: float) -> str | None:
        """The digest of the day's files, if they call for a run."""
        watch, listing = self._watches[day], self._listing(day)
        settled = None if listing is None else watch.settling.settled(listing, now)
        if settled is None:
            return None
        if age > 1 and settled is listing:
            watch.due = now + _REST_PERIODS * self.settle
        digest, seen, had_ended = files_digest(settled), watch.seen, watch.had_ended
        watch.seen, watch.had_ended = digest, age > 0
        if day and not settled.files:  # it has had none, or they have been archived
            return None
        if seen not in (None, digest):
            return digest
        # A check may have held a day back until it ended.
        first_look = seen is None or had_ended != watch.had_ended
        return digest if first_look and self._is_unpublished(day, settled) else None

    def _is_unpublished(self, day: str | None, listing: Manifest) -> bool:
        state = JobState(Path(self.state_folder), self.job)
        if (published := state.published(day)) is None:
            return bool(listing.files)
        has_failed = any(failure.day == day for failure in state.health().failures)
        return has_failed or published.reading != Reading(files_digest(listing), self.recipe)

    def _listing(self, day: str | None) -> Manifest | None:
        try:
            storage = connection_storage(self.connection)
            listing = find_files([on_day(location, day) for location in self.inputs], storage)
            lookups = [on_day(path, day) for path in self.lookups]
            return with_lookups(listing, lookups, storage) if listing.files else listing
        except TallyflowError as problem:
            expected = day and isinstance(problem, InputError) and "no such file" in str(problem)
            if not expected and str(problem) != self._last_problem:
                self._last_problem = str(problem)
                self.log.warning("Cannot list the input of %s: %s", self.job, problem)
            # Else the input has gone, and the run that this starts says why.
            return None if isinstance(problem, TransientError) else Manifest()
