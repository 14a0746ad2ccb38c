"""A block -> its batches, whatever kind of files it holds."""

from __future__ import annotations

from collections.abc import Iterator

from pipelines.reading.batch import Batch
from pipelines.reading.blocks import PARQUET
from pipelines.reading.delimited import delimited_batch
from pipelines.reading.intake import Intake
from pipelines.reading.mapped import mapped_batch
from pipelines.reading.parquet import parquet_batches
from pipelines.reading.text_files import TextReader


def read_block(intake: Intake) -> Iterator[Batch]:
    to_batch = mapped_batch if intake.plan.job.mapper else delimited_batch
    text = TextReader(intake)
    for file in intake.block.files:
        intake.ledger.entry(file.name)
        if file.extension in PARQUET:
            yield from parquet_batches(file, intake)
        else:
            yield from (to_batch(scan, intake) for scan in text.scans(file))
    yield from (to_batch(scan, intake) for scan in text.flush())
