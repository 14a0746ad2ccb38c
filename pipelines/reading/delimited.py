"""A scan of delimited records -> a batch."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.columns import Number
from pipelines.compiled.plain_numbers import PlainNumbers
from pipelines.compiled.records import HEADER, TOTALS, WRONG_WIDTH
from pipelines.errors import InputError, excerpt
from pipelines.reading import spellings
from pipelines.reading.batch import Batch
from pipelines.reading.cells import Cells, ColumnReader, Converted, decoded
from pipelines.reading.intake import Intake
from pipelines.reading.scanner import Scan


def delimited_batch(scan: Scan, intake: Intake) -> Batch:
    used, fields = intake.plan.job.used, dict(scan.dialect.fields)
    numbers = {name: at[0] for name, at in fields.items() if len(at) == 1 and isinstance(used[name], Number)}
    found = intake.converter.convert(scan.text, scan.cuts, scan.records, list(numbers.values()), scan.dialect.decimal)
    plain = dict(zip(numbers, found, strict=True))
    converted = {name: _convert(scan, intake.readers[name], at, plain.get(name)) for name, at in fields.items()}
    rows = scan.records_per_segment().tolist()
    for segment, count in zip(scan.segments, rows, strict=True):
        intake.ledger.entry(segment.file.name).records += count

    bad = _account_for_rows_set_aside(scan, intake) if len(scan.aside) else []
    bad_rows = None
    if (bad_cells := intake.bad_cells(converted)) is not None:
        bad_rows = bad_cells["row"].to_numpy()
        first = scan.records[bad_rows]
        bad.append(bad_cells.select("column", "reason", first=first, last=scan.last_cuts(first).astype(np.int32)))
    if bad:
        _reject(scan, intake, pl.concat(bad).sort("first"))
    batch = intake.batch(converted, [segment.file for segment in scan.segments], rows)
    return intake.without(bad_rows, batch, converted)


def totals_row_error(text: str, place: str, line: int) -> InputError:
    remedy = "Pass --totals skip to leave such rows out, or --totals keep to read them"
    return InputError(f"{excerpt(text)} looks like a totals row, which would be counted twice. {remedy}", place, line)


def _convert(scan: Scan, reader: ColumnReader, fields: tuple[int, ...], plain: PlainNumbers | None) -> Converted:
    quoting, mark = scan.dialect.splitting.quoting, scan.dialect.decimal
    if len(fields) == 1:
        return reader.read(Cells(scan.text, scan.cuts, scan.records, fields[0], quoting), mark, plain)
    parts = [decoded(scan.text, scan.cuts[scan.records + at] + 1, scan.cuts[scan.records + at + 1]) for at in fields]
    joined = pl.concat_str([spellings.clean_text(strings, quoting) for strings, _ in parts], separator=" ")
    # A NUL marks the cell as undecodable.
    valid = pl.all_horizontal(valid for _, valid in parts)
    return reader.read_series(pl.select(pl.when(valid).then(joined).otherwise(joined + "\0?")).to_series(), mark)


def _texts(scan: Scan, first: np.ndarray, last: np.ndarray) -> pl.Series:
    starts = scan.cuts[first] + 1
    ends = np.minimum(scan.cuts[last], starts + 4 * limits.REJECT_CHARACTERS)
    # Only the rows' own bytes go to Polars, whose allocator would hold on to copies of whole batches.
    stretches = np.diff(np.column_stack([starts, ends]).ravel(), prepend=0)
    wanted = np.tile([False, True], len(starts)).repeat(stretches)
    bounds = np.cumsum(np.append(0, ends - starts))
    return decoded(scan.text[: len(wanted)][wanted], bounds[:-1], bounds[1:])[0].str.strip_suffix("\r")


def _account_for_rows_set_aside(scan: Scan, intake: Intake) -> list[pl.DataFrame]:
    """Count totals rows and repeated headers, and give the rows of the wrong width as bad records."""
    kinds, first, last = scan.aside.T
    if scan.dialect.splitting.blanks and scan.dialect.labels:  # the kernel saw Grand Total as two cells
        grand = _texts(scan, first, last).str.contains(r"(?i)^\s*grand\s+total:?(\s|$)").to_numpy()
        kinds = np.where(grand, TOTALS, kinds)
    segments, lines = scan.places(first)
    totals = np.flatnonzero(kinds == TOTALS)[:1]
    if len(totals) and (intake.plan.options.totals or intake.plan.job.totals) == "stop":
        place = scan.segments[segments[totals[0]]].file.place
        raise totals_row_error(_texts(scan, first[totals], last[totals])[0], place, int(lines[totals[0]]))
    counts = np.zeros((len(scan.segments), HEADER + 1), int)
    np.add.at(counts, (segments, kinds), 1)
    for segment, count in zip(scan.segments, counts.tolist(), strict=True):
        entry = intake.ledger.entry(segment.file.name)
        entry.records += count[WRONG_WIDTH]
        entry.totals_rows += count[TOTALS]
        entry.repeated_headers += count[HEADER]
    wrong = kinds == WRONG_WIDTH
    if not wrong.any():
        return []
    dialect = scan.dialect
    remedy = "" if dialect.header else "; if that is as it should be, name the fields with --columns"
    width = (pl.col("last") - pl.col("first")).cast(pl.String)
    fields = pl.when(width == "1").then(pl.lit("1 field")).otherwise(width + " fields")
    reason = "it has " + fields + f" (split at {dialect.splitting}), not {dialect.narrowest}{remedy}"
    rows = pl.DataFrame({"first": first[wrong], "last": last[wrong]})
    return [rows.select(pl.lit(None, pl.String).alias("column"), reason.alias("reason"), "first", "last")]


def _reject(scan: Scan, intake: Intake, bad: pl.DataFrame) -> None:
    segments, lines = scan.places(bad["first"].to_numpy())
    intake.reject(
        bad.with_columns(line=lines),
        [segment.file for segment in scan.segments],
        segments,
        lambda kept: _texts(scan, kept["first"].to_numpy(), kept["last"].to_numpy()),
    )
