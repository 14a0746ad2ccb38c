"""What a worker does with one block: the function that the bag maps."""

from __future__ import annotations

import time
from dataclasses import dataclass

from distributed import get_worker

from pipelines.aggregate.aggregator import Aggregator
from pipelines.aggregate.partial import Partial
from pipelines.errors import TallyflowError, TransientError
from pipelines.formats.account import Account
from pipelines.formats.context import BlockContext, Plan, Span
from pipelines.formats.registry import read_block
from pipelines.sources.block import Block

PROGRESS_TOPIC = "tallyflow-progress"
# A run that must fail reads this much further, to count the bad records of any modest input.
COUNTING_BYTES = 2**25
_COUNTING_BATCHES = 4
_BEAT_SECONDS = 0.5


@dataclass
class Reduced:
    """A block's outcome. A failure is handed back, not raised: the block may have begun inside quotes."""

    partial: Partial
    account: Account
    span: Span
    failure: TallyflowError | None = None
    complete: bool = True


def reduce_block(block: Block, plan: Plan, run: str) -> Reduced:
    context, aggregator = BlockContext(plan, block), Aggregator(plan.job)
    allowed, batches_left = plan.options.allowed_rejects(), _COUNTING_BATCHES
    meter, next_beat = context.bytes_read, time.monotonic() + _BEAT_SECONDS

    def beat() -> None:
        nonlocal next_beat
        if time.monotonic() > next_beat:
            _beat(run, min(block.size, meter.count))
            next_beat = time.monotonic() + _BEAT_SECONDS

    context.beat = beat
    try:
        for batch in read_block(context):
            if context.account.rejected <= allowed:
                context.account.filtered += aggregator.add(batch)
            elif not (batches_left := batches_left - 1):
                return Reduced(Partial(), context.account, context.span, complete=False)
            beat()
        return Reduced(aggregator.partial(), context.account, context.span)
    except TallyflowError as failure:
        return Reduced(Partial(), context.account, context.span, failure.with_traceback(None), complete=False)


def _beat(run: str, done: int) -> None:
    """Report progress, and stop if nobody waits any more: Dask itself lets a running task finish."""
    worker = get_worker()
    key = worker.get_current_task()
    task = worker.state.tasks.get(key)
    if task is None or task.state == "cancelled" or worker.status.name.startswith("clos"):
        raise TransientError("the run was cancelled")
    worker.log_event(PROGRESS_TOPIC, {"run": run, "task": str(key), "done": done})
