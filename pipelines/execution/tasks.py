"""How a run's functions and bags get to the workers."""

from __future__ import annotations

import functools
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

import dask.bag as db
import toolz
from dask.optimization import fuse
from distributed import Client, Future

from pipelines.execution.block_task import Outcome, Receipt
from pipelines.execution.steps import Packed, Step
from pipelines.execution.waiting import Watch

_SMALL_BYTES = 2**16


class Started(NamedTuple):
    outcome: Future
    receipt: Future


class Held(NamedTuple):
    """An outcome on some worker."""

    outcome: Future
    receipt: Receipt


class Tasks(Watch):
    """Starts one run's tasks. Each future is a partition of a bag."""

    def __init__(self, client: Client, job: str) -> None:
        super().__init__(client)
        self.client, self._job = client, job.replace("-", "_")
        self._started: weakref.WeakSet[Future] = weakref.WeakSet()

    def mapped(self, bag: db.Bag, stage: str, function: Callable[..., Any], **settings: Any) -> db.Bag:
        """bag.map(function, **settings). A large function, as with lookup tables, goes to each worker only once."""
        step, packed = Step(f"{self._job}-{stage}"), Packed(functools.partial(function, **settings))
        if len(packed.pickled) <= _SMALL_BYTES:
            return bag.map(step, packed)
        return bag.map(step, self.client.submit(toolz.identity, packed, key=f"{self._job}-plan-0{uuid.uuid4().hex}"))

    def start(self, *bags: db.Bag, priority: int = 0) -> list[list[Future]]:
        """Each bag's partitions. Dask's usual fusing of a chain of tasks would give it an unreadable name."""
        keys = [bag.__dask_keys__() for bag in bags]
        graph, _ = fuse(toolz.merge(bag.dask for bag in bags), list(toolz.concat(keys)), rename_keys=False)
        futures = self.client.get(graph, keys, sync=False, priority=priority)
        self._started.update(toolz.concat(futures))
        return [list(partitions) for partitions in futures]

    def outcomes(
        self, bag: db.Bag, stage: str, function: Callable[..., Outcome], priority: int = 0, **settings: Any
    ) -> list[Started]:
        """Start to map a function over a bag that has one element in each partition."""
        if not bag.npartitions:
            return []
        outcomes = self.mapped(bag, stage, function, **settings)
        receipts = self.mapped(outcomes, "account", attrgetter("receipt"))
        return list(map(Started, *self.start(outcomes, receipts, priority=priority)))

    def received(self, started: Sequence[Started], tick: Callable[[], None] = lambda: None) -> list[Held]:
        receipts = self.gather([task.receipt for task in started], tick) if started else []
        return [Held(task.outcome, receipt) for task, (receipt,) in zip(started, receipts, strict=True)]

    def close(self) -> None:
        """Drop what is still queued, running or held."""
        for future in list(self._started):
            future.release()


def bag_of(partitions: Sequence[Any]) -> db.Bag:
    """Each partition is a list, or the future of one, or a task that gives one."""
    name = uuid.uuid4().hex
    return db.Bag({(name, at): (list, partition) for at, partition in enumerate(partitions)}, name, len(partitions))


def bag_with(elements: Iterable[object]) -> db.Bag:
    """A partition for each element."""
    return bag_of([[Packed(element)] for element in elements])


def chained(partitions: Sequence[Future]) -> tuple[Any, ...]:
    """A task that gives the elements of all these partitions."""
    return toolz.concat, list(partitions)
