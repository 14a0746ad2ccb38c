"""What a worker does with one block, or with what the cache has in its place: the functions that the bag maps."""

from __future__ import annotations

import time
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl
from dask.sizeof import sizeof
from distributed import get_worker

from pipelines.aggregate.aggregator import Aggregator
from pipelines.aggregate.partial import Partial
from pipelines.aggregate.ranges import Sample, samples_of
from pipelines.errors import TallyflowError, TransientError
from pipelines.execution.shelf import Shelf
from pipelines.formats.account import Account
from pipelines.formats.context import BlockContext, Span
from pipelines.formats.plan import Plan
from pipelines.formats.registry import read_block
from pipelines.model.measures.vectors import size_of
from pipelines.sources.block import Block
from pipelines.sources.mapped_edits import has_writer

PROGRESS_TOPIC = "tallyflow-progress"
# A run that must fail reads this much further, to count the bad records of any modest input.
COUNTING_BYTES = 2**25
_COUNTING_BATCHES = 4
_BEAT_SECONDS = 0.5

# Dask spills by these.
sizeof.register(Partial, lambda partial: partial.nbytes)
sizeof.register(pl.DataFrame, lambda frame: sum(map(size_of, frame)))


@dataclass(frozen=True)
class Reading:
    """A block to read. Its partial goes into the cache's `entry`, if it has one and is within `allowance` bytes."""

    block: Block
    entry: str | None = None
    allowance: int = 0


@dataclass
class Receipt:
    """All that the client sees of a partial. A failure is handed back, since a block may have begun inside quotes."""

    rows: int = 0
    samples: list[Sample] = field(default_factory=list)
    account: Account = field(default_factory=Account)
    span: Span = field(default_factory=Span)
    failure: TallyflowError | None = None
    complete: bool = True
    part: str | None = None  # its name in the cache
    cache_failed: bool = False
    has_writer: bool = False  # so no entry may cover its files

    @property
    def nbytes(self) -> int:
        return sum(sample.nbytes for sample in self.samples)


class Outcome(NamedTuple):
    partial: Partial
    receipt: Receipt

    @classmethod
    def of(cls, partial: Partial) -> Outcome:
        return cls(partial, Receipt(partial.rows, samples_of(partial)))


def reduce_block(reading: Reading, plan: Plan, shelf: Shelf | None, run: str) -> Outcome:
    context = BlockContext(plan, reading.block)
    meter, next_beat = context.bytes_read, time.monotonic() + _BEAT_SECONDS

    def beat() -> None:
        nonlocal next_beat
        if time.monotonic() > next_beat:
            _beat(run, min(reading.block.size, meter.count))
            next_beat = time.monotonic() + _BEAT_SECONDS

    context.beat = beat
    is_open = bool(reading.entry) and any(map(has_writer, reading.block.files))
    try:
        partial, failure = _added_up(context), None
    except TallyflowError as problem:
        partial, failure = None, problem.with_traceback(None)
    outcome = Outcome.of(partial or Partial())
    receipt = outcome.receipt
    receipt.account, receipt.span, receipt.has_writer = context.account, context.span, is_open
    receipt.failure, receipt.complete = failure, partial is not None
    if partial and shelf and reading.entry and not is_open and receipt.nbytes <= reading.allowance:
        receipt.part = shelf.store(partial, reading.entry)
        receipt.cache_failed = receipt.part is None
    return outcome


def load_part(name: str, shelf: Shelf) -> Outcome:
    if (partial := shelf.load(name)) is None:
        return Outcome(Partial(), Receipt(failure=TransientError("a part of the cache went away during the run")))
    return Outcome.of(partial)


def _added_up(context: BlockContext) -> Partial | None:
    """None if the block has more bad records than any run may."""
    aggregator = Aggregator(context.plan.job)
    allowed, batches_left = context.plan.options.allowed_rejects(), _COUNTING_BATCHES
    for batch in read_block(context):
        if context.account.rejected <= allowed:
            context.account.filtered += aggregator.add(batch)
        elif not (batches_left := batches_left - 1):
            return None
        context.beat()
    return aggregator.partial()


def _beat(run: str, done: int) -> None:
    """Report progress, and stop if nobody waits any more: Dask itself lets a running task finish."""
    worker = get_worker()
    key = worker.get_current_task()
    task = worker.state.tasks.get(key)
    if task is None or task.state == "cancelled" or worker.status.name.startswith("clos"):
        raise TransientError("the run was cancelled")
    worker.log_event(PROGRESS_TOPIC, {"run": run, "task": str(key), "done": done})
