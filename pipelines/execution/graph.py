"""The Dask graph: `Bag.map` over blocks, then `Bag.foldby` over each bucket of their partials.

    blocks -> read -> partials -> split -> (bucket, partial) -> merge -> buckets -> write -> rows
                `-> receipts

Partials stay on the workers, which spill them as they must. The client sees receipts, and in the end the rows.
"""

from __future__ import annotations

import functools
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple, TypeVar

import dask.bag as db
import polars as pl
from distributed import Future

from pipelines.aggregate.buckets import Buckets, OneBucket
from pipelines.aggregate.partial import Partial, merge
from pipelines.aggregate.ranges import bounds_from, split
from pipelines.errors import InputError
from pipelines.execution.block_task import PROGRESS_TOPIC, Outcome, Reading, Receipt, load_part, reduce_block
from pipelines.execution.planning import Capacity
from pipelines.execution.shelf import Shelf
from pipelines.execution.tasks import Tasks, bag_of, chained
from pipelines.formats.plan import Plan

T = TypeVar("T")
_RECEIPTS_PER_THREAD = 4
# Partials of up to this size in all are merged by one task, and the client finishes them.
_FEW_BYTES = 2**24
_LEAST_BUCKET_BYTES = 2**22


class Started(NamedTuple):
    outcome: Future
    receipt: Future


class Held(NamedTuple):
    """An outcome on some worker."""

    outcome: Future
    receipt: Receipt


class Reduction:
    """One run's work on a cluster."""

    def __init__(self, tasks: Tasks, plan: Plan, capacity: Capacity, shelf: Shelf | None) -> None:
        self._tasks, self._plan, self._capacity, self._shelf = tasks, plan, capacity, shelf
        self._run = uuid.uuid4().hex

    def load(self, parts: Sequence[str]) -> list[Started]:
        """Start to fetch some partials from the cache."""
        return self._start(bag_of([[part] for part in parts]), "reuse", load_part, shelf=self._shelf)

    def read(self, readings: Sequence[Reading], priority: int = 0) -> list[Started]:
        blocks = bag_of([[reading] for reading in readings])
        return self._start(blocks, "read", reduce_block, priority, plan=self._plan, shelf=self._shelf, run=self._run)

    def received(self, started: Sequence[Started], tick: Callable[[], None] = lambda: None) -> list[Held]:
        receipts = self._tasks.gather([task.receipt for task in started], tick) if started else []
        return [Held(task.outcome, receipt) for task, (receipt,) in zip(started, receipts, strict=True)]

    def aligned(
        self, readings: list[Reading], started: list[Started], progress: Callable[[int], None]
    ) -> Iterator[tuple[Reading, Held]]:
        """Each block's outcome in order, and only once it is known to start where the one before it stopped."""
        sizes = {str(task.outcome.key): reading.block.size for task, reading in zip(started, readings, strict=True)}
        ahead, stop, step = deque(started), None, _RECEIPTS_PER_THREAD * self._capacity.threads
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
            held = self.received(awaited, report_progress)
            while again := _realigned(some, held, stop):
                for at, repeat in zip(again, self.received(self.read(list(again.values()), priority=1)), strict=True):
                    some[at], held[at] = again[at], repeat
            yield from zip(some, held, strict=True)
            stop = held[-1].receipt.span.stop
        progress(total)

    def fold(self, held: list[Held]) -> Buckets:
        """Merge some outcomes by key. The list is emptied, so that each can go once it has been used."""
        capacity, reducer = self._capacity, self._plan.job.reducer
        nbytes, rows = (sum(getattr(one.receipt, name) for one in held) for name in ("nbytes", "rows"))
        has_few_keys = nbytes <= min(_FEW_BYTES, capacity.bucket_bytes) and not reducer
        busy = capacity.threads if reducer else min(capacity.threads, 1 + nbytes // _LEAST_BUCKET_BYTES)
        wanted = 1 if has_few_keys else -(-nbytes // (capacity.bucket_bytes * busy)) * busy
        bounds = bounds_from([sample for one in held for sample in one.receipt.samples], wanted)
        bundles = _bundles(held, min(capacity.bucket_bytes, nbytes // busy))
        held.clear()
        if has_few_keys:
            pairs = bag_of([chained([outcome for bundle in bundles for outcome in bundle])]).map(_in_one_bucket)
            (merged,) = self._merge([pairs], merge)
            return OneBucket(self._tasks.gather([merged])[0][0])
        splits = bag_of([[chained(bundle)] for bundle in bundles])
        splits = self._tasks.mapped(splits, "split", _split, bounds=bounds)
        plucks = [self._tasks.mapped(splits, "shuffle", _share, bucket=bucket) for bucket in range(len(bounds) + 1)]
        shares = self._tasks.start(*plucks, priority=1)
        if len(shares) < wanted:  # some keys outweigh a bucket, so theirs must shrink as it is merged, in a tree
            return _Spread(self, self._merge([bag_of(own) for own in shares], _merge_now), rows)
        return _Spread(self, self._merge([bag_of([chained(own)]) for own in shares], merge), rows)

    def each(self, partials: list[Future], function: Callable[[Partial], T]) -> Iterator[T]:
        results = deque(self._tasks.start(self._tasks.mapped(bag_of(partials), "write", function))[0])
        while results:
            yield self._tasks.gather([results.popleft()])[0][0]

    def changed(self, partials: list[Future], function: Callable[[Partial], Partial]) -> Buckets:
        return self.fold(self.received(self._start(bag_of(partials), "rename", _changed, change=function)))

    def _start(
        self, bag: db.Bag, stage: str, function: Callable[..., Outcome], priority: int = 0, **settings: Any
    ) -> list[Started]:
        if not bag.npartitions:
            return []
        outcomes = self._tasks.mapped(bag, stage, function, **settings)
        receipts = self._tasks.mapped(outcomes, "account", attrgetter("receipt"))
        return list(map(Started, *self._tasks.start(outcomes, receipts, priority=priority)))

    def _merge(self, buckets: list[db.Bag], combine: Callable[[Partial, Partial], Partial]) -> list[Future]:
        """Each bag holds the pairs of one bucket."""
        merge_pairs = functools.partial(_merge_pairs, combine=combine)
        folds = (pairs.foldby(itemgetter(0), merge_pairs, split_every=4) for pairs in buckets)
        return [merged for (merged,) in self._tasks.start(*(self._tasks.mapped(f, "merge", _compacted) for f in folds))]


@dataclass(frozen=True)
class _Spread:
    """Buckets on the workers."""

    reduction: Reduction
    partials: list[Future]
    rows: int

    def each(self, function: Callable[[Partial], T]) -> Iterator[T]:
        return self.reduction.each(self.partials, function)

    def changed(self, function: Callable[[Partial], Partial]) -> Buckets:
        return self.reduction.changed(self.partials, function)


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

Pair = tuple[int, Partial]


def _in_one_bucket(outcome: Outcome) -> Pair:
    if outcome.receipt.failure:  # its worker was lost, and the block has failed when it was read again
        raise outcome.receipt.failure
    return 0, outcome.partial


def _split(outcomes: Iterable[Outcome], bounds: pl.DataFrame) -> list[Partial]:
    return split(Partial([piece for one in outcomes for piece in _in_one_bucket(one)[1].pieces]).tidied(), bounds)


def _share(shares: list[Partial], bucket: int) -> Pair:
    return bucket, shares[bucket]


def _merge_pairs(left: Pair, right: Pair, combine: Callable[[Partial, Partial], Partial]) -> Pair:
    return left[0], combine(left[1], right[1])


def _merge_now(left: Partial, right: Partial) -> Partial:
    return merge(left, right).compacted()


def _compacted(folded: tuple[int, Pair]) -> Partial:
    return folded[1][1].compacted()


def _changed(partial: Partial, change: Callable[[Partial], Partial]) -> Outcome:
    return Outcome.of(change(partial))
