"""Parquet row groups -> batches. A record's line is its row number."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np
import polars as pl

from pipelines.columns import Number
from pipelines.errors import InputError
from pipelines.reading.batch import Batch, Coded, Values
from pipelines.reading.binding import Binder
from pipelines.reading.delimited import totals_row_error
from pipelines.reading.dialect import TOTALS_WORDS
from pipelines.reading.head import Row
from pipelines.reading.intake import Intake, Plan
from pipelines.reading.manifest import SourceFile
from pipelines.reading.streams import damage, open_bytes
from pipelines.storage import Storage

_BATCH_ROWS = 2**17
_TOTALS = f"(?i)^({'|'.join(TOTALS_WORDS)})$"


@contextlib.contextmanager
def open_parquet(file: SourceFile, storage: Storage) -> Iterator[Any]:
    import pyarrow.parquet

    with open_bytes(file, storage) as stream:
        with damage(file, "Parquet"):
            parquet = pyarrow.parquet.ParquetFile(stream)
        yield parquet


def bound_columns(file: SourceFile, names: list[str], plan: Plan) -> dict[str, str]:
    """The file's name for each column that the job uses."""
    binder = Binder(plan.job, plan.options.columns)
    binding = binder.by_name(Row(0, 0, 0, [], names, len(names)))
    given = binder.by_position if plan.options.columns else None
    if given and given.widest == len(names) and (binding.lacking or binding.guessed or binding.ambiguity):
        binding = given
    if binding.lacking or binding.ambiguity:
        raise InputError(binding.ambiguity or f"it has {binding.lack(names)}", file.name)
    return {name: names[fields[0]] for name, fields in binding.used_fields.items()}


def parquet_batches(file: SourceFile, intake: Intake) -> Iterator[Batch]:
    if intake.plan.job.mapper:
        raise InputError("a mapper reads lines of text, and this is Parquet", file.name)
    block, span, entry = intake.block, intake.span, intake.ledger.entry(file.name)
    entry.layout = "Parquet"
    span.start, stop = block.start, file.size if block.stop is None else block.stop
    if file.size:
        with open_parquet(file, intake.plan.storage) as parquet:
            columns = bound_columns(file, parquet.schema_arrow.names, intake.plan)
            first = parquet.schema_arrow.names[:1]
            labels = [name for name, source in columns.items() if source in first or name in intake.plan.job.labels]
            count = parquet.num_row_groups
            groups = [group for group in range(count) if block.start <= group * file.size // count < stop]
            wanted = list(dict.fromkeys(columns.values())) or first
            chunks = parquet.iter_batches(_BATCH_ROWS, groups, wanted, use_threads=False) if groups else iter(())
            while True:
                with damage(file, "Parquet"):
                    if (chunk := next(chunks, None)) is None:
                        break
                yield _batch(file, pl.DataFrame(chunk), columns, labels, intake)
    span.stop, span.lines = stop, entry.records + entry.totals_rows


def _batch(file: SourceFile, frame: pl.DataFrame, columns: dict[str, str], labels: list[str], intake: Intake) -> Batch:
    for name, dtype in frame.select(set(columns.values())).schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(f"its column '{name}' is {dtype}, not text, numbers or dates", file.name)
    converted = {}
    for name, source in columns.items():
        counts_truths = frame[source].dtype == pl.Boolean and isinstance(intake.plan.job.used[name], Number)
        converted[name] = intake.readers[name].read_series(frame[source].cast(int) if counts_truths else frame[source])
    entry = intake.ledger.entry(file.name)
    done = entry.records + entry.totals_rows
    as_text = pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=",")
    rule = intake.plan.options.totals or intake.plan.job.totals
    left_out = _totals_rows([converted[name].values for name in labels if rule != "keep"])
    if len(left_out) and rule == "stop":
        raise totals_row_error(frame[left_out[:1]].select(as_text).item(), file.name, done + int(left_out[0]) + 1)
    entry.totals_rows += len(left_out)
    entry.records += len(frame) - len(left_out)
    bad = intake.bad_cells(converted)
    if bad is not None and len(bad := bad.filter(~np.isin(bad["row"].to_numpy(), left_out))):
        left_out = np.union1d(left_out, bad["row"].to_numpy())
        intake.reject(
            bad.with_columns(line=pl.col("row").cast(pl.Int64) + done + 1),
            [file],
            np.zeros(len(bad), int),
            lambda kept: frame[kept["row"]].select(as_text).to_series(),
        )
    return intake.without(left_out if len(left_out) else None, intake.batch(converted, [file], [len(frame)]), converted)


def _totals_rows(labels: list[Values]) -> np.ndarray:
    """Looks among the distinct cells, so that a file without such rows costs no pass over its records."""
    rows = np.empty(0, int)
    for label in labels:
        if isinstance(label, Coded):
            codes = label.book.values.str.contains(_TOTALS).arg_true()
            if len(codes):
                rows = np.union1d(rows, np.flatnonzero(np.isin(label.codes, codes.to_numpy())))
    return rows
