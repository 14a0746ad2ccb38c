"""The Dask graph: `Bag.map` over blocks, then `Bag.foldby` over their partials.

Blocks go in waves, each folded into the running totals, so memory does not grow with the input.
"""

from __future__ import annotations

import functools
import uuid
from collections.abc import Callable, Generator
from typing import Any

import cloudpickle
import dask.bag as db
import toolz
from distributed import Client, Future

from pipelines.reading.blocks import Block
from pipelines.reading.intake import Plan
from pipelines.reducing.block_task import Reduced, reduce_block
from pipelines.reducing.cluster import gather

_BLOCKS_PER_THREAD = 4
_ROWS_PER_BUCKET = 100_000


class _Packed:
    """A function that only workers unpack, so that the scheduler needs none of its imports."""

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
            self._bytes_done += sum(block.size for block in wave)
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
        wanted = len(self._threads) if self._plan.job.reducer else 1 + rows // _ROWS_PER_BUCKET
        buckets = len(self._totals) or min(len(self._threads), wanted)
        parts = _bag_of(outcomes).map(_Packed(functools.partial(_split, buckets=buckets)))
        if buckets > 1:
            parts = _bag_of(self._submit("split", [parts]))
        folds = []
        for bucket in range(buckets):
            pairs = db.concat([_bag_of(self._totals[bucket : bucket + 1]), parts.pluck(bucket)])
            fold = pairs.foldby(0, _Packed(_merge_pairs), split_every=False).pluck(1)
            folds.append(fold.map(_Packed(functools.partial(_finish, plan=self._plan))) if last else fold)
        self._totals = self._submit("merge", folds)

    def _submit(self, stage: str, bags: list[db.Bag]) -> list[Future]:
        raise NotImplementedError
