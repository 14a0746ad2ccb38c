"""A scan of delimited records -> a batch."""

from __future__ import annotations

from typing import cast

import numpy as np
import polars as pl

from pipelines.formats.context import BlockContext
from pipelines.formats.delimited.odd_rows import only_records, refuse_reordered_header, with_advice
from pipelines.formats.delimited.shape import TableLayout
from pipelines.formats.records import Records
from pipelines.formats.scanning.scan import Scan
from pipelines.kernels.plain_numbers import PlainNumbers
from pipelines.model.columns import Number
from pipelines.values.batch import Batch, Converted
from pipelines.values.cells import Cells, decoded
from pipelines.values.column_reader import ColumnReader
from pipelines.values.text import clean_text

_GLANCE_ROWS = 256


def delimited_batch(scan: Scan, context: BlockContext) -> Batch:
    scan = only_records(scan, context)
    dialect, text, used = scan.dialect, scan.text, context.plan.columns
    fields, splitting = dict(dialect.fields), dialect.splitting
    if not splitting.is_standard:
        text = splitting.plain_text(text, scan.cuts, scan.records, {field for at in fields.values() for field in at})
    cells = Cells(text, scan.cuts, scan.records, 0, splitting.is_standard and bool(splitting.quote))
    records = scan.origins()

    numbers = {name: at[0] for name, at in fields.items() if len(at) == 1 and isinstance(used[name], Number)}
    found = context.converter.convert(text, scan.cuts, scan.records, list(numbers.values()), dialect.decimal)
    plain = dict(zip(numbers, found, strict=True))
    if dialect.decimal in (None, "."):
        for name, field in numbers.items():
            _note_decimal_marks(scan, field, plain[name], records, context)
    converted = {name: _convert(scan, cells, context.readers[name], at, plain.get(name)) for name, at in fields.items()}
    if reasons := [column.reasons for column in converted.values() if column.reasons is not None]:
        refuse_reordered_header(scan, pl.select(pl.coalesce(reasons).is_not_null().arg_true()).to_series().to_numpy())
    return context.accept(converted, with_advice(records, scan, context))


def _convert(
    scan: Scan, cells: Cells, reader: ColumnReader, fields: tuple[int, ...], plain: PlainNumbers | None
) -> Converted:
    mark, order = scan.dialect.decimal, scan.dialect.date_order
    if len(fields) == 1:
        return reader.read(cells._replace(field=fields[0]), mark, plain, order)
    parts = [decoded(cells.text, scan.cuts[scan.records + at] + 1, scan.cuts[scan.records + at + 1]) for at in fields]
    joined = pl.concat_str([clean_text(strings, cells.quoting) for strings, _ in parts], separator=" ")
    # A NUL marks the cell as undecodable.
    valid = pl.all_horizontal(valid for _, valid in parts)
    return reader.read_series(pl.select(pl.when(valid).then(joined).otherwise(joined + "\0?")).to_series(), mark, order)


def _note_decimal_marks(scan: Scan, field: int, plain: PlainNumbers, records: Records, context: BlockContext) -> None:
    """For files whose first numbers leave the mark open: whether a later one proves it, or rests on a guess."""
    evidence = context.account.evidence
    if scan.dialect.decimal is None and len(plain.others):
        ends = scan.cuts[scan.records[plain.others] + field + 1]
        ends -= scan.text[ends - 1] == ord("\r")
        comma = plain.others[(scan.text[ends - 2] == ord(",")) | (scan.text[ends - 3] == ord(","))]
        in_file = np.unique(np.searchsorted(np.cumsum(records.counts), comma, side="right"))
        evidence.decimal_commas.update(records.files[at].name for at in in_file.tolist())
    if not plain.places.max(initial=0):
        return
    for segment, count in zip(scan.segments, records.counts, strict=True):
        name, start = segment.file.name, segment.first_record
        if name in evidence.decimal_points or not cast(TableLayout, segment.layout).is_mark_open:
            continue
        for stop in (start + min(count, _GLANCE_ROWS), start + count):
            places, sizes = plain.places[start:stop].copy(), np.abs(plain.digits[start:stop])
            places[plain.others[(start <= plain.others) & (plain.others < stop)] - start] = 0
            either_way = (places == 3) & (sizes >= 10**3) & (sizes < 10**6)
            if ((places > 0) & ~either_way).any():
                evidence.decimal_points.add(name)
                break
            if either_way.any():
                evidence.assumed_points.setdefault(name, f"{sizes[either_way][0] / 1000:.3f}")
