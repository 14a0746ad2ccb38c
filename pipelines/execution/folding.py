"""The second half of the graph: `Bag.foldby` over each bucket of the partials, which stay on the workers.

outcomes -> split -> shuffle -> (bucket, partial) -> merge -> buckets -> write -> rows
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from operator import itemgetter
from typing import Any, TypeVar

import dask.bag as db
import polars as pl
from distributed import Future

from pipelines.aggregate import heavy_keys
from pipelines.aggregate.buckets import Buckets, OneBucket
from pipelines.aggregate.partial import Partial, merge
from pipelines.aggregate.ranges import Sample, bounds_from, split
from pipelines.execution.block_task import Outcome
from pipelines.execution.planning import Capacity
from pipelines.execution.steps import Packed, Step
from pipelines.execution.tasks import Held, Tasks, bag_of, bag_with, chained
from pipelines.model.job import Job

T = TypeVar("T")
Pair = tuple[int, Partial]
# Partials of up to this size in all are merged by one task, and the client finishes them.
_FEW_BYTES = 2**25
_LEAST_BUCKET_BYTES = 2**22
_MOST_BUSY = 32  # buckets that are made only to keep threads busy; their square is tasks to schedule


@dataclass(frozen=True)
class Folding:
    """Its methods take over the lists that they are given, so that each outcome can go once it has been used."""

    tasks: Tasks
    job: Job
    capacity: Capacity

    def fold(self, held: list[Held]) -> Buckets:
        capacity, reducer = self.capacity, self.job.reducer
        nbytes, rows = sum(one.receipt.nbytes for one in held), sum(one.receipt.rows for one in held)
        if nbytes <= min(_FEW_BYTES, capacity.bucket_bytes) and not reducer:
            outcomes = bag_of([chained([one.outcome for one in held])])
            merged = self._merge([self.tasks.mapped(outcomes, "shuffle", _in_one_bucket)])
            held.clear()
            return OneBucket(self.tasks.gather(merged)[0][0])
        busy = capacity.threads if reducer else min(capacity.threads, 1 + nbytes // _LEAST_BUCKET_BYTES, _MOST_BUSY)
        bounds = bounds_from(_samples(held), -(-nbytes // (capacity.bucket_bytes * busy)) * busy)
        bundles = bag_of([[chained(bundle)] for bundle in _bundles(held, min(capacity.bucket_bytes, nbytes // busy))])
        held.clear()
        splits = self.tasks.mapped(bundles, "split", _split, bounds=bounds)
        pairs = (self.tasks.mapped(splits, "shuffle", _share, bucket=bucket) for bucket in range(len(bounds) + 1))
        # These go before any merge. Otherwise a split that was spilled would be read back for every bucket.
        shares = self.tasks.start(*pairs, priority=1)
        return _Spread(self, self._merge([bag_of([chained(own)]) for own in shares]), rows)

    def lighten(self, held: list[Held]) -> bool:
        """Put stand-ins in the place of the values of any keys that no task could hold. Says whether it did."""
        slots = heavy_keys.value_slots(self.job)
        if not (heavy := heavy_keys.heavy_keys(_samples(held), self.capacity.key_bytes) if slots else []):
            return False
        partials = self.tasks.mapped(bag_of([one.outcome for one in held]), "split", _partial_of)
        held.clear()
        for slot in slots:
            values = self.fold(self.changed(partials, heavy_keys.values_as_keys, heavy=heavy, slot=slot))
            stand_in = bag_with([heavy_keys.stand_in(self.job, heavy, slot, values)])
            held += self.tasks.received(self.tasks.outcomes(stand_in, "split", Outcome.of))
            del values
        held += self.changed(partials, heavy_keys.without_values, heavy=heavy, slots=slots)
        return True

    def changed(self, partials: db.Bag, change: Callable[..., Partial], **settings: Any) -> list[Held]:
        change = functools.partial(change, **settings)
        return self.tasks.received(self.tasks.outcomes(partials, "split", _changed, change=change))

    def _merge(self, buckets: list[db.Bag]) -> list[Future]:
        """Each bag holds the pairs of one bucket, since a `foldby` ends in a single task."""
        combine = Step("merge", Packed(_merge_pairs))
        folds = (self.tasks.mapped(pairs.foldby(itemgetter(0), combine), "merge", _compacted) for pairs in buckets)
        return [merged for (merged,) in self.tasks.start(*folds)]


@dataclass(frozen=True)
class _Spread:
    """Buckets on the workers."""

    folding: Folding
    partials: list[Future]
    rows: int

    def each(self, function: Callable[[Partial], T]) -> Iterator[T]:
        tasks = self.folding.tasks
        results = deque(tasks.start(tasks.mapped(bag_of(self.partials), "write", function))[0])
        while results:
            yield tasks.gather([results.popleft()])[0][0]

    def only(self, bucket: int) -> Buckets:
        return replace(self, partials=[self.partials[bucket]])

    def changed(self, function: Callable[[Partial], Partial]) -> Buckets:
        return self.folding.fold(self.folding.changed(bag_of(self.partials), function))


def _samples(held: list[Held]) -> list[Sample]:
    return [sample for one in held for sample in one.receipt.samples]


def _bundles(held: list[Held], most_bytes: int) -> list[list[Future]]:
    """Small partials are split together, since each split is a task for every bucket."""
    bundles: list[list[Future]] = []
    filled = 0
    for outcome, receipt in held:
        if not bundles or filled + receipt.nbytes // 2 > most_bytes:
            bundles.append([])
            filled = 0
        bundles[-1].append(outcome)
        filled += receipt.nbytes
    return bundles


# What follows runs on the workers.


def _partial_of(outcome: Outcome) -> Partial:
    if outcome.receipt.failure:  # its worker was lost, and the block has failed when it was read again
        raise outcome.receipt.failure
    return outcome.partial


def _in_one_bucket(outcome: Outcome) -> Pair:
    return 0, _partial_of(outcome)


def _split(outcomes: Iterable[Outcome], bounds: pl.DataFrame) -> list[Partial]:
    return split(functools.reduce(merge, map(_partial_of, outcomes)).tidied(), bounds)


def _share(shares: list[Partial], bucket: int) -> Pair:
    return bucket, shares[bucket]


def _merge_pairs(left: Pair, right: Pair) -> Pair:
    return left[0], merge(left[1], right[1])


def _compacted(folded: tuple[int, Pair]) -> Partial:
    return folded[1][1].compacted()


def _changed(partial: Partial, change: Callable[[Partial], Partial]) -> Outcome:
    return Outcome.of(change(partial))
