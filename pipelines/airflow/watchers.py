"""The triggers that bring trouble to light when no run would: a broken job, and a late one."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Any

from airflow.triggers.base import BaseEventTrigger, TriggerEvent

from pipelines.airflow.state import JobState, open_workspace
from pipelines.airflow.status import troubles
from pipelines.errors import TallyflowError


class Breakage(BaseEventTrigger):
    """Fires once, so that a broken job's DAG turns red at once."""

    def __init__(self, job: str, reason: str) -> None:
        super().__init__()
        self.job, self.reason = job, reason

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"job": self.job, "reason": self.reason}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        yield TriggerEvent(self.reason)
        await asyncio.Event().wait()  # a trigger that ends is started again


class Lateness(BaseEventTrigger):
    """Fires when a job turns late or stops being so. The overview's task then sends the alerts."""

    def __init__(self, root: str, jobs: list[str], seconds: float) -> None:
        super().__init__()
        self.root, self.jobs, self.seconds = root, jobs, seconds

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.{type(self).__name__}", {"root": self.root, "jobs": self.jobs, "seconds": self.seconds}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        before: set[str] = set()
        while True:
            untold = await asyncio.to_thread(self._untold)
            if untold - before:
                yield TriggerEvent(sorted(untold))
            before = untold
            await asyncio.sleep(self.seconds)

    def _untold(self) -> set[str]:
        workspace, _ = open_workspace(Path(self.root))
        untold = set()
        for job in self.jobs:
            with contextlib.suppress(TallyflowError), JobState(workspace.state_folder, job).changing_health() as health:
                late = any(trouble.kind == "late" for trouble in troubles(workspace, job, health))
                if any(late != ("late" in health.told.get(name, [])) for name in workspace.settings(job).notify):
                    untold.add(f"{job} is {'late' if late else 'on time'}")
        return untold
