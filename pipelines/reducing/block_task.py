"""What a worker does with one block: the function that the bag maps."""

from __future__ import annotations

import time
from dataclasses import dataclass

from distributed import get_worker

from pipelines.errors import TallyflowError, TransientError
from pipelines.reading.block_reader import read_block
from pipelines.reading.blocks import Block
from pipelines.reading.intake import Intake, Plan, Span
from pipelines.reading.ledger import Ledger
from pipelines.reducing.partial import Partial
from pipelines.reducing.tally import Tally

PROGRESS_TOPIC = "tallyflow-progress"
# A run that must fail reads this much further, to count the bad records of any modest input.
COUNTING_BYTES = 2**25
_COUNTING_BATCHES = 4
_BEAT_SECONDS = 0.5


@dataclass
class Reduced:
    """A block's outcome. A failure is handed back, not raised: the block may have begun inside quotes."""

    partial: Partial
    ledger: Ledger
    span: Span
    failure: TallyflowError | None = None
    complete: bool = True


def reduce_block(block: Block, plan: Plan, run: str) -> Reduced:
    intake, tally = Intake(plan, block), Tally(plan.job)
    allowed, batches_left = plan.options.allowed_rejects(), _COUNTING_BATCHES
    meter, next_beat = intake.bytes_read, time.monotonic() + _BEAT_SECONDS

    def beat() -> None:
        nonlocal next_beat
        if time.monotonic() > next_beat:
            _beat(run, min(block.size, meter.count))
            next_beat = time.monotonic() + _BEAT_SECONDS

    intake.beat = beat
    try:
        for batch in read_block(intake):
            if intake.ledger.rejected <= allowed:
                intake.ledger.filtered += tally.add(batch)
            elif not (batches_left := batches_left - 1):
                return Reduced(Partial(), intake.ledger, intake.span, complete=False)
            beat()
        return Reduced(tally.partial(), intake.ledger, intake.span)
    except TallyflowError as failure:
        return Reduced(Partial(), intake.ledger, intake.span, failure.with_traceback(None), complete=False)


def _beat(run: str, done: int) -> None:
    """Report progress, and stop if nobody waits any more: Dask itself lets a running task finish."""
    worker = get_worker()
    key = worker.get_current_task()
    task = worker.state.tasks.get(key)
    if task is None or task.state == "cancelled" or worker.status.name.startswith("clos"):
        raise TransientError("the run was cancelled")
    worker.log_event(PROGRESS_TOPIC, {"run": run, "task": str(key), "done": done})
