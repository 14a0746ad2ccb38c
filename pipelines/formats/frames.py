"""What the formats share whose records a library decodes into named, typed columns."""

from __future__ import annotations

from typing import Any, cast

import numpy as np
import polars as pl

from pipelines.errors import InputError
from pipelines.formats import totals
from pipelines.formats.context import BlockContext
from pipelines.formats.records import Records, Row
from pipelines.sources.manifest import SourceFile
from pipelines.values.batch import Batch, DictionaryColumn, Values
from pipelines.values.dictionary import Dictionary


def headings_of(file: SourceFile, names: list[str], context: BlockContext) -> dict[str, str]:
    """Which of a file's `names` holds each column that the job reads from it."""
    binder = context.binder_for(file, lambda: names)
    binding = binder.by_name(Row(0, 0, 0, [], names, len(names)))
    given = binder.by_position if context.plan.options.columns else None
    if given and given.widest == len(names) and (binding.lacking or binding.guessed or binding.ambiguity):
        binding = given
    if binding.lacking or binding.ambiguity:
        raise InputError(binding.ambiguity or f"it has {binding.lack(names)}", file.name)
    return {name: names[fields[0]] for name, fields in binding.used_fields.items()}


def frame_batch(
    file: SourceFile, frame: Any, headings: dict[str, str], first: str, line: int, context: BlockContext
) -> Batch:
    """Arrow rows, numbered from `line`. The file's `first` column may label a totals row, if it is among them."""
    import pyarrow as pa

    for name in headings.values():
        if pa.types.is_nested(kind := frame.schema.field(name).type):
            raise InputError(f"its column '{name}' is {kind}, not text, numbers or dates", file.name)
    converted = {name: context.readers[name].read_series(frame[source]) for name, source in headings.items()}
    records = Records([file], [len(frame)], lambda rows: rows + line, lambda rows: _texts(frame.take(rows)))
    if context.plan.totals == "keep":
        return context.accept(converted, records)

    read = {source: converted[name].values for name, source in headings.items()}
    labels = [
        _labelled(converted[name].values, totals.BARE_LABEL) for name in context.plan.job.labels if name in headings
    ]
    if isinstance(read.get(first), DictionaryColumn):
        labels.append(_labelled(read[first], totals.LABEL))
    elif first in frame.schema.names and _is_text(frame.schema.field(first).type):
        labels.append(pl.Series(frame[first]).cast(pl.String).str.contains(totals.LABEL).arg_true().to_numpy())
    if not len(sums := np.unique(np.concatenate([np.empty(0, int), *labels]))):
        return context.accept(converted, records)
    if context.plan.totals == "stop":
        raise totals.totals_row_error(records.texts(sums[:1]).item(), file.name, line + int(sums[0]))
    context.account.entry(file.name).totals_rows += len(sums)
    kept = np.delete(np.arange(len(frame)), sums)
    records = Records([file], [len(kept)], lambda rows: kept[rows] + line, lambda rows: _texts(frame.take(kept[rows])))
    return context.accept({name: column.gather(kept) for name, column in converted.items()}, records)


def _is_text(kind: Any) -> bool:
    import pyarrow as pa

    return (kind.value_type if pa.types.is_dictionary(kind) else kind) in (
        pa.string(),
        pa.large_string(),
        pa.string_view(),
    )


def _texts(frame: Any) -> pl.Series:
    """A few rows, as lines of their values."""
    rows = zip(*(column.to_pylist() for column in frame.columns), strict=True)
    texts = [",".join("" if value is None else str(value) for value in row) for row in rows]
    return pl.Series(texts or [""] * len(frame), dtype=pl.String)


def _labelled(values: Values, pattern: str) -> np.ndarray:
    """Looks among the distinct cells, so that a file without such rows costs no pass over its records."""
    if isinstance(values, DictionaryColumn) and len(codes := cast(Dictionary, values.book).matching(pattern)):
        return np.flatnonzero(np.isin(values.codes, codes))
    return np.empty(0, int)
