"""What the formats share whose records a library decodes into named, typed columns."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipelines.errors import InputError
from pipelines.formats.context import BlockContext
from pipelines.formats.delimited.batches import totals_row_error
from pipelines.formats.delimited.first_lines import Row
from pipelines.formats.records import Records
from pipelines.formats.scanning.dialect import TOTALS_WORDS
from pipelines.model.columns import Number
from pipelines.sources.manifest import SourceFile
from pipelines.values.batch import Batch, DictionaryColumn, Values

_TOTALS = f"(?i)^({'|'.join(TOTALS_WORDS)})$"


def headings_of(file: SourceFile, names: list[str], context: BlockContext) -> dict[str, str]:
    """Which of a file's `names` holds each column that the job reads from it."""
    binder = context.binder
    binding = binder.by_name(Row(0, 0, 0, [], names, len(names)))
    given = binder.by_position if context.plan.options.columns else None
    if given and given.widest == len(names) and (binding.lacking or binding.guessed or binding.ambiguity):
        binding = given
    if binding.lacking or binding.ambiguity:
        raise InputError(binding.ambiguity or f"it has {binding.lack(names)}", file.name)
    return {name: names[fields[0]] for name, fields in binding.used_fields.items()}


def frame_batch(
    file: SourceFile, frame: pl.DataFrame, headings: dict[str, str], first: str, line: int, context: BlockContext
) -> Batch:
    """Rows of a table whose `first` column may label a totals row. They are numbered from `line`."""
    job = context.plan.job
    for name, dtype in frame.select(set(headings.values())).schema.items():
        if dtype.is_nested() or dtype in (pl.Binary, pl.Duration):
            raise InputError(f"its column '{name}' is {dtype}, not text, numbers or dates", file.name)
    converted = {}
    for name, source in headings.items():
        counts_truths = frame[source].dtype == pl.Boolean and isinstance(job.used[name], Number)
        converted[name] = context.readers[name].read_series(frame[source].cast(int) if counts_truths else frame[source])
    as_text = pl.concat_str(pl.all().cast(pl.String).fill_null(""), separator=",")
    records = Records(
        [file], [len(frame)], lambda rows: rows + line, lambda rows: frame[rows].select(as_text).to_series()
    )
    rule = context.plan.options.totals or job.totals
    labels = [name for name, source in headings.items() if source == first or name in job.labels]
    totals = _totals_rows([converted[name].values for name in labels if rule != "keep"])
    if not len(totals):
        return context.accept(converted, records)
    if rule == "stop":
        raise totals_row_error(records.texts(totals[:1]).item(), file.name, line + int(totals[0]))
    entry = context.account.entry(file.name)
    entry.totals_rows += len(totals)
    entry.records += len(frame) - len(totals)
    bad = context.bad_cells(converted)
    if bad is not None and len(bad := bad.filter(~np.isin(bad["row"].to_numpy(), totals))):
        totals = np.union1d(totals, bad["row"].to_numpy())
        context.reject(bad, records)
    return context.without(totals, converted, [file], [len(frame)])


def _totals_rows(labels: list[Values]) -> np.ndarray:
    """Looks among the distinct cells, so that a file without such rows costs no pass over its records."""
    rows = np.empty(0, int)
    for label in labels:
        if isinstance(label, DictionaryColumn):
            codes = label.book.values.str.contains(_TOTALS).arg_true()
            if len(codes):
                rows = np.union1d(rows, np.flatnonzero(np.isin(label.codes, codes.to_numpy())))
    return rows
