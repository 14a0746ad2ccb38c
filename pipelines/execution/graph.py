"""The first half of the Dask graph: `Bag.map` over blocks. `folding.py` has the second.

Each block's outcome stays on its worker, which spills it if it must. The client sees only its receipt.
"""

from __future__ import annotations

import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from pipelines.errors import InputError
from pipelines.execution.block_task import PROGRESS_TOPIC, Reading, load_part, reduce_block
from pipelines.execution.shelf import Shelf
from pipelines.execution.tasks import Held, Started, Tasks, bag_with
from pipelines.formats.plan import Plan

_RECEIPTS_PER_THREAD = 4


class Reader:
    def __init__(self, tasks: Tasks, plan: Plan, threads: int, shelf: Shelf | None) -> None:
        self._tasks, self._plan, self._threads, self._shelf = tasks, plan, threads, shelf
        self._run = uuid.uuid4().hex

    def load(self, parts: Sequence[str]) -> list[Started]:
        """Start to fetch some partials from the cache."""
        return self._tasks.outcomes(bag_with(parts), "reuse", load_part, shelf=self._shelf)

    def read(self, readings: Sequence[Reading], priority: int = 0) -> list[Started]:
        blocks = bag_with(readings)
        return self._tasks.outcomes(
            blocks, "read", reduce_block, priority, plan=self._plan, shelf=self._shelf, run=self._run
        )

    def aligned(
        self, readings: list[Reading], started: list[Started], progress: Callable[[int], None]
    ) -> Iterator[tuple[Reading, Held]]:
        """Each block's outcome in order, and only once it is known to start where the one before it stopped."""
        sizes = {str(task.outcome.key): reading.block.size for task, reading in zip(started, readings, strict=True)}
        ahead, stop, step = deque(started), None, _RECEIPTS_PER_THREAD * self._threads
        started.clear()
        total = sum(sizes.values())

        def report_progress() -> None:
            events = self._tasks.client.get_events(PROGRESS_TOPIC)
            running = {event["task"]: event["done"] for _, event in events if event["run"] == self._run}
            keys = (str(task.outcome.key) for task in (*awaited, *ahead) if not task.outcome.done())
            progress(total - sum(sizes[key] - running.get(key, 0) for key in keys))

        for first in range(0, len(readings), step):
            some = readings[first : first + step]
            awaited = [ahead.popleft() for _ in some]
            held = self._tasks.received(awaited, report_progress)
            while again := _realigned(some, held, stop):
                for at, repeat in zip(
                    again, self._tasks.received(self.read(list(again.values()), priority=1)), strict=True
                ):
                    some[at], held[at] = again[at], repeat
            yield from zip(some, held, strict=True)
            stop = held[-1].receipt.span.stop
        progress(total)


def _realigned(readings: list[Reading], held: list[Held], stop: int | None) -> dict[int, Reading]:
    """The blocks that did not start where the one before them stopped, with that start."""
    again: dict[int, Reading] = {}
    for at, (reading, (_, receipt)) in enumerate(zip(readings, held, strict=True)):
        block = reading.block
        if block.start and stop is not None and receipt.span.start not in (None, stop):
            if block.aligned and block.start == stop and not again:
                raise receipt.failure or InputError("it changed while the run was reading it", block.files[0].name)
            again[at] = replace(reading, block=replace(block, start=stop, aligned=True))
        elif receipt.failure and not again:
            break
        stop = receipt.span.stop
    return again
