"""Parquet row groups -> batches. A record's line is its row number."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import polars as pl

from pipelines.errors import InputError
from pipelines.formats.context import Plan
from pipelines.formats.frames import frame_batch, headings_of
from pipelines.formats.protocol import Format
from pipelines.model.options import Options
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Content, damage
from pipelines.values.batch import Batch

_BATCH_ROWS = 2**17


class Parquet(Format):
    endings = (".parquet", ".pq")
    cost = 6

    @classmethod
    def can_split(cls, options: Options) -> bool:
        return True

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return file.extension in cls.endings or content.start.startswith((b"PAR1\x15", b"PAR1\x16"))

    def batches(self, file: SourceFile, content: Content) -> Iterator[Batch]:
        context = self.context
        if context.plan.job.mapper:
            raise InputError("a mapper reads lines of text, and this is Parquet", file.name)
        block, span = context.block, context.span
        context.account.entry(file.name).layout = "Parquet"
        span.start, stop, done = block.start, file.size if block.stop is None else block.stop, 0
        if file.size:
            parquet = _opened(file, content)
            names = parquet.schema_arrow.names
            headings = headings_of(file, names, context)
            count = parquet.num_row_groups
            groups = [group for group in range(count) if block.start <= group * file.size // count < stop]
            wanted = list(dict.fromkeys(headings.values())) or names[:1]
            chunks = parquet.iter_batches(_BATCH_ROWS, groups, wanted, use_threads=False) if groups else iter(())
            while True:
                with damage(file, "Parquet"):
                    if (chunk := next(chunks, None)) is None:
                        break
                yield frame_batch(file, pl.DataFrame(chunk), headings, names[0], done + 1, context)
                done += len(chunk)
        span.stop, span.lines = stop, done

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        return [_opened(file, content).schema_arrow.names]


def _opened(file: SourceFile, content: Content) -> Any:
    import pyarrow.parquet

    with damage(file, "Parquet"):
        return pyarrow.parquet.ParquetFile(content)
