"""The trigger that starts a job when its files are added, changed or removed."""

from __future__ import annotations

import asyncio
import time
from collections.abc import AsyncIterator
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from pipelines.airflow.assets import PUBLISHED
from pipelines.airflow.connections import connection_storage
from pipelines.airflow.stable_files import Settling, files_digest, poll_seconds
from pipelines.errors import TallyflowError, TransientError
from pipelines.sources.listing import find_files
from pipelines.sources.manifest import Manifest


class FileArrival(BaseEventTrigger):
    """Fires with the digest of each new settled listing, and at its start if that is not the one last published.

    It stores nothing itself, so neither a crash nor a time when it is down can lose an arrival.
    """

    def __init__(self, job: str, inputs: list[str], connection: str | None, settle: int) -> None:
        super().__init__()
        self.job = job  # or Airflow would give two jobs over the same files one trigger
        self.inputs, self.connection, self.settle = inputs, connection, settle
        self._last_problem = ""

    def serialize(self) -> tuple[str, dict[str, Any]]:
        arguments = {"job": self.job, "inputs": self.inputs, "connection": self.connection, "settle": self.settle}
        return f"{__name__}.{type(self).__name__}", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        settling, seen, spent = Settling(self.settle), None, 0.0
        while True:
            began = time.monotonic()
            digest = await asyncio.to_thread(self._settled_digest, settling)
            spent_before, spent = spent, time.monotonic() - began
            if digest not in (None, seen):
                if seen is not None or digest != await self._published_digest():
                    yield TriggerEvent(digest)
                seen = digest
            # Listings that are slow again and again, as of very many files, must not keep a core busy.
            await asyncio.sleep(max(poll_seconds(self.settle), 4 * min(spent, spent_before)))

    async def _published_digest(self) -> str:
        store: Any = self.asset_state_store
        return (await store.aget(PUBLISHED, {"files": files_digest(Manifest())}))["files"]

    def _settled_digest(self, settling: Settling) -> str | None:
        try:
            listing, self._last_problem = find_files(self.inputs, connection_storage(self.connection)), ""
        except TallyflowError as problem:
            if str(problem) != self._last_problem:
                self._last_problem = str(problem)
                self.log.warning("Cannot list the input of %s: %s", self.job, problem)
            if isinstance(problem, TransientError):
                return None
            listing = Manifest()  # the input has gone, and the run that this starts says why
        settled = settling.settled(listing, time.monotonic())
        return files_digest(settled) if settled else None
