"""A scan of delimited records -> a batch."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipelines.errors import InputError, excerpt
from pipelines.formats.context import BlockContext
from pipelines.formats.scanning.scanner import Scan
from pipelines.kernels.plain_numbers import PlainNumbers
from pipelines.kernels.records import HEADER, TOTALS, WRONG_WIDTH
from pipelines.model.columns import Number
from pipelines.values import parsing
from pipelines.values.batch import Batch
from pipelines.values.cells import Cells, ColumnReader, Converted, decoded


def delimited_batch(scan: Scan, context: BlockContext) -> Batch:
    used, fields = context.plan.job.used, dict(scan.dialect.fields)
    numbers = {name: at[0] for name, at in fields.items() if len(at) == 1 and isinstance(used[name], Number)}
    found = context.converter.convert(scan.text, scan.cuts, scan.records, list(numbers.values()), scan.dialect.decimal)
    plain = dict(zip(numbers, found, strict=True))
    converted = {name: _convert(scan, context.readers[name], at, plain.get(name)) for name, at in fields.items()}
    if len(scan.aside):
        _account_for_rows_set_aside(scan, context)
    return context.accept(converted, scan.origins())


def totals_row_error(text: str, place: str, line: int) -> InputError:
    remedy = "Pass --totals skip to leave such rows out, or --totals keep to read them"
    return InputError(f"{excerpt(text)} looks like a totals row, which would be counted twice. {remedy}", place, line)


def _convert(scan: Scan, reader: ColumnReader, fields: tuple[int, ...], plain: PlainNumbers | None) -> Converted:
    quoting, mark = scan.dialect.splitting.quoting, scan.dialect.decimal
    if len(fields) == 1:
        return reader.read(Cells(scan.text, scan.cuts, scan.records, fields[0], quoting), mark, plain)
    parts = [decoded(scan.text, scan.cuts[scan.records + at] + 1, scan.cuts[scan.records + at + 1]) for at in fields]
    joined = pl.concat_str([parsing.clean_text(strings, quoting) for strings, _ in parts], separator=" ")
    # A NUL marks the cell as undecodable.
    valid = pl.all_horizontal(valid for _, valid in parts)
    return reader.read_series(pl.select(pl.when(valid).then(joined).otherwise(joined + "\0?")).to_series(), mark)


def _account_for_rows_set_aside(scan: Scan, context: BlockContext) -> None:
    """Count totals rows and repeated headers, and reject the rows of the wrong width."""
    kinds, first, last = scan.aside.T
    if scan.dialect.splitting.blanks and scan.dialect.labels:  # the kernel saw Grand Total as two cells
        grand = scan.texts(first, last).str.contains(r"(?i)^\s*grand\s+total:?(\s|$)").to_numpy()
        kinds = np.where(grand, TOTALS, kinds)
    segments, lines = scan.places(first)
    totals = np.flatnonzero(kinds == TOTALS)[:1]
    if len(totals) and (context.plan.options.totals or context.plan.job.totals) == "stop":
        place = scan.segments[segments[totals[0]]].file.place
        raise totals_row_error(scan.texts(first[totals], last[totals])[0], place, int(lines[totals[0]]))
    counts = np.zeros((len(scan.segments), HEADER + 1), int)
    np.add.at(counts, (segments, kinds), 1)
    for segment, count in zip(scan.segments, counts.tolist(), strict=True):
        entry = context.account.entry(segment.file.name)
        entry.records += count[WRONG_WIDTH]
        entry.totals_rows += count[TOTALS]
        entry.repeated_headers += count[HEADER]
    wrong = kinds == WRONG_WIDTH
    if not wrong.any():
        return
    dialect = scan.dialect
    remedy = "" if dialect.header else "; if that is as it should be, name the fields with --columns"
    width = (pl.col("last") - pl.col("first")).cast(pl.String)
    fields = pl.when(width == "1").then(pl.lit("1 field")).otherwise(width + " fields")
    reason = "it has " + fields + f" (split at {dialect.splitting}), not {dialect.narrowest}{remedy}"
    rows = pl.DataFrame({"first": first[wrong], "last": last[wrong]})
    context.reject(rows.select(column=None, reason=reason).with_row_index("row"), scan.origins(first[wrong]))
