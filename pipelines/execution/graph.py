"""The Dask graph: `Bag.map` over blocks, then `Bag.foldby` over their partials.

Blocks go in waves, each folded into the running totals, so memory does not grow with the input.
"""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

import cloudpickle
import dask.bag as db
import toolz
from dask.optimization import inline
from distributed import Client, Future

from pipelines.aggregate.partial import Partial, merge
from pipelines.aggregate.reducer import run_reducer
from pipelines.execution.block_task import PROGRESS_TOPIC, Reduced, reduce_block
from pipelines.execution.cluster import gather
from pipelines.formats.context import Plan
from pipelines.sources.block import Block

_BLOCKS_PER_THREAD = 4
_ROWS_PER_BUCKET = 100_000


class _Packed:
    """A function that only workers unpack, so that the scheduler needs none of a job file's imports."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._packed, self._token = cloudpickle.dumps(function), uuid.uuid4().hex

    def __call__(self, *arguments: Any) -> Any:
        return cloudpickle.loads(self._packed)(*arguments)

    def __dask_tokenize__(self) -> str:
        return self._token


class Reduction:
    """One run's work on a cluster. Iterate over `outcomes`, then ask for the `totals`.

    Each future is a partition of a bag: a list of one outcome, or of one (bucket, partial).
    """

    def __init__(self, client: Client, plan: Plan, threads: list[int], progress: Callable[[int], None]) -> None:
        self._client, self._plan, self._threads, self._progress = client, plan, threads, progress
        self._run = uuid.uuid4().hex
        self._read = _Packed(functools.partial(reduce_block, plan=plan, run=self._run))
        self._bytes_done = 0
        self._totals: list[Future] = []
        self._ahead: list[Future] = []

    def outcomes(self, blocks: list[Block]) -> Generator[tuple[Block, Reduced]]:
        """Each block's outcome in order, and only once it is known to start where the one before it stopped."""
        waves = [list(wave) for wave in toolz.partition_all(_BLOCKS_PER_THREAD * sum(self._threads), blocks)]
        self._ahead, stop = self._map(waves[0]), None
        for wave, next_wave in zip(waves, [*waves[1:], []], strict=True):
            futures, self._ahead = self._ahead, self._map(next_wave)
            outcomes = self._gather(futures, wave)
            while again := _realigned(wave, outcomes, stop):
                repeats = self._map(list(again.values()))
                for at, future, (outcome,) in zip(again, repeats, gather(self._client, repeats), strict=True):
                    futures[at], outcomes[at] = future, outcome
            yield from zip(wave, outcomes, strict=True)
            stop = outcomes[-1].span.stop
            self._fold(futures, sum(outcome.partial.rows for outcome in outcomes), last=not next_wave)

    def totals(self) -> list[Any]:
        """For each bucket, its compacted partial or what the job's reducer made of it."""
        return [finished for bucket in gather(self._client, self._totals) for finished in bucket]

    def close(self) -> None:
        """Drop what is still queued or running."""
        self._ahead, self._totals = [], []

    def _map(self, blocks: list[Block]) -> list[Future]:
        return self._submit("read", [_bag_of([[block] for block in blocks]).map(self._read)]) if blocks else []

    def _fold(self, outcomes: list[Future], rows: int, last: bool) -> None:
        # Polars merges on all of one worker's cores. A Python reducer uses one.
        reducer = self._plan.job.reducer
        wanted = len(self._threads) if reducer else 1 + rows // _ROWS_PER_BUCKET
        buckets = len(self._totals) or min(len(self._threads), wanted)
        parts = _bag_of(outcomes).map(_split, buckets)
        if buckets > 1:
            parts = _bag_of(self._submit("split", [parts]))
        folds = []
        for bucket in range(buckets):
            pairs = db.concat([_bag_of(self._totals[bucket : bucket + 1]), parts.pluck(bucket)])
            fold = pairs.foldby(0, _merge_pairs, split_every=False).pluck(1)
            folds.append(fold.map(_Packed(functools.partial(_finish, reducer=reducer))) if last else fold)
        self._totals = self._submit("merge", folds)

    def _submit(self, stage: str, bags: list[db.Bag]) -> list[Future]:
        """Start each partition as one task, under a name that shows the job and the stage on the dashboard."""
        name = f"{self._plan.job.name.replace('-', '_')}-{stage}-0{uuid.uuid4().hex}"
        tasks = []
        for bag in bags:
            fused = inline(graph := dict(bag.dask), keys=set(graph))
            tasks += [fused[key] for key in bag.__dask_keys__()]
        named = {(name, index): task for index, task in enumerate(tasks)}
        return self._client.get(named, list(named), sync=False)

    def _gather(self, futures: list[Future], blocks: list[Block]) -> list[Reduced]:
        def report_progress() -> None:
            events = self._client.get_events(PROGRESS_TOPIC)
            running = {event["task"]: event["done"] for _, event in events if event["run"] == self._run}
            done = (b.size if f.done() else running.get(str(f.key), 0) for f, b in zip(futures, blocks, strict=True))
            self._progress(self._bytes_done + sum(done))

        outcomes = [outcome for (outcome,) in gather(self._client, futures, report_progress)]
        self._bytes_done += sum(block.size for block in blocks)
        self._progress(self._bytes_done)
        return outcomes


def _bag_of(partitions: list[Any]) -> db.Bag:
    name = uuid.uuid4().hex
    return db.Bag({(name, index): partition for index, partition in enumerate(partitions)}, name, len(partitions))


def _realigned(wave: list[Block], outcomes: list[Reduced], stop: int | None) -> dict[int, Block]:
    """The blocks that did not start where the one before them stopped, with that start."""
    again = {}
    for at, (block, outcome) in enumerate(zip(wave, outcomes, strict=True)):
        if block.start and stop is not None and outcome.span.start not in (None, stop):
            again[at] = replace(block, start=stop, aligned=True)
        stop = outcome.span.stop
    return again


def _split(outcome: Reduced, buckets: int) -> list[tuple[int, Partial]]:
    if outcome.failure:  # its worker was lost, and the block has failed when it was read again
        raise outcome.failure
    return list(enumerate(outcome.partial.split(buckets)))


def _merge_pairs(left: tuple[int, Partial], right: tuple[int, Partial]) -> tuple[int, Partial]:
    return left[0], merge(left[1], right[1])


def _finish(pair: tuple[int, Partial], reducer: Any) -> Any:
    partial = pair[1].compacted()
    return partial if reducer is None else run_reducer(partial, reducer)
