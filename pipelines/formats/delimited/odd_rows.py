"""Judges the rows that the scanner listed: totals, comments, repeated headers, wrong widths and other tables."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Iterator
from typing import cast

import numpy as np
import polars as pl

from pipelines.errors import InputError, excerpt
from pipelines.formats import totals
from pipelines.formats.context import BlockContext
from pipelines.formats.delimited.shape import Shape, TableLayout
from pipelines.formats.records import Records
from pipelines.formats.scanning.dialect import byte_kinds
from pipelines.formats.scanning.scan import Scan
from pipelines.kernels.quoting import find_swallowed_lines
from pipelines.kernels.records import BLANK, COMMENT, FIRST, HEADER, KIND, LAST, LONG, SHORT, WRONG_WIDTH
from pipelines.values.text import clean_text

_TOTALS = COMMENT + 1
_LOOKAHEAD_BYTES, _LOOKAHEAD_ROWS = 2**12, 4


def only_records(scan: Scan, context: BlockContext) -> Scan:
    """The scan without the rows that turn out to be no records, which are entered in the account."""
    if scan.has_quoted_lines and context.plan.options.quote is None and not scan.dialect.splitting.many:
        _refuse_swallowed_lines(scan)
    if not len(scan.listed):
        return scan
    kinds, first, last = scan.listed[:, KIND].copy(), scan.listed[:, FIRST], scan.listed[:, LAST]
    kinds[_totals_rows(scan)] = _TOTALS
    for segment, rows in _by_segment(scan, kinds == LONG):
        if (longest := _shape(scan, segment).longest_harmless) is not None:
            kinds[rows[last[rows] - first[rows] > longest]] = WRONG_WIDTH
    _stop_at_the_first_doubt(scan, kinds, context)

    for kind, counter in ((_TOTALS, "totals_rows"), (HEADER, "repeated_headers"), (COMMENT, "comments")):
        for segment, rows in _by_segment(scan, kinds == kind):
            entry = context.account.entry(scan.segments[segment].file.name)
            setattr(entry, counter, getattr(entry, counter) + len(rows))
    if (wrong := kinds == WRONG_WIDTH).any():
        _reject_widths(scan, first[wrong], last[wrong], context)
    dropped = first[(scan.listed[:, KIND] < BLANK) & (kinds > BLANK)]
    if not len(dropped):
        return scan
    at = np.searchsorted(scan.records, dropped)
    segments = [
        s._replace(first_record=s.first_record - int(np.searchsorted(at, s.first_record))) for s in scan.segments
    ]
    return dataclasses.replace(scan, records=np.delete(scan.records, at), segments=segments)


def with_advice(records: Records, scan: Scan, context: BlockContext) -> Records:
    """Names the option that would explain a bad record."""
    splitting, advice = scan.dialect.splitting, []
    if not splitting.escapes:
        advice.append((r'\\"', "if its backslashes are escapes, pass --escape backslash"))
    if context.plan.options.comment is None:
        advice.append(("^#[^A-Z]", "if it is a comment, pass --comment '#'"))
    if scan.dialect.widest > 1 and len(splitting.separator) == 1:
        one_field = f"[^\\x{{{ord(splitting.separator):x}}}]*"
        advice.append((f"^{one_field} {one_field}$", "if it is a note at the end of the file, pass --skip-footer"))
    return records._replace(advice=advice)


def _shape(scan: Scan, segment: int) -> Shape:
    return cast(TableLayout, scan.segments[segment].layout).shape


def _by_segment(scan: Scan, chosen: np.ndarray) -> list[tuple[int, np.ndarray]]:
    """The numbers of some listed rows, for each segment that has any."""
    rows = np.flatnonzero(chosen)
    return [(segment, rows[some]) for segment, some in scan.by_segment(scan.listed[rows, FIRST])] if len(rows) else []


def _cells(scan: Scan, first_cuts: np.ndarray) -> pl.Series:
    splitting = scan.dialect.splitting
    cells = clean_text(scan.texts(first_cuts, first_cuts + 1), splitting.quote == '"')
    return cells if splitting.quote == '"' else cells.str.strip_chars(splitting.quote + " ")


def _totals_rows(scan: Scan) -> np.ndarray:
    """Which of the listed rows sum up others."""
    kinds, first, last, label, may_say_total = scan.listed.T
    found = np.zeros(len(kinds), bool)
    if not len(rows := np.flatnonzero(may_say_total)):
        return found
    cells = _cells(scan, first[rows] + label[rows])
    found[rows] = cells.str.contains(totals.LABEL)
    for field in scan.dialect.labels[1:]:
        present = rows[first[rows] + field < last[rows]]
        found[present] |= _cells(scan, first[present] + field).str.contains(totals.BARE_LABEL).to_numpy()
    misfits = rows[kinds[rows] == WRONG_WIDTH]
    if scan.dialect.splitting.blanks and len(misfits):  # they cut a label apart: Grand Total 42
        words = scan.texts(first[misfits], last[misfits]).str.extract(r"^\s*(\D*?)[\s,;|]*(?:[-+]?\d|$)").fill_null("")
        pattern = totals.LOOSE_LABEL if scan.dialect.splitting.many else totals.LABEL
        found[misfits] |= (words.str.contains(pattern) | words.str.contains(totals.LABEL)).to_numpy()

    loose, ends_in_label = np.zeros((2, len(kinds)), bool)
    loose[rows] = cells.str.contains(totals.LOOSE_LABEL).to_numpy()
    ends_in_label[loose] = cells.filter(loose[rows]).str.contains(totals.ENDS_IN_LABEL).to_numpy()
    for segment, some in _by_segment(scan, loose & ~found):
        shape = _shape(scan, segment)
        for at in np.unique(label[some]).tolist():
            labelled = some[label[some] == at]
            for field in shape.label_fields(at):
                present = labelled[first[labelled] + field < last[labelled]]
                found[present] |= (_cells(scan, first[present] + field) == "").to_numpy()
        if (ends_in_label[some] & ~found[some]).any() and shape.has_subtotals:
            found[some] |= ends_in_label[some]
    return found


def _stop_at_the_first_doubt(scan: Scan, kinds: np.ndarray, context: BlockContext) -> None:
    """These would make the answer wrong, so no allowance for bad records covers them."""
    first, doubts = scan.listed[:, FIRST], []
    if context.plan.totals == "stop":
        doubts += [(cut, totals.totals_row_error(*scan.row_at(cut))) for cut in first[kinds == _TOTALS][:1]]
    if context.plan.options.comment is None:
        for cut in first[kinds == COMMENT][:1]:
            text, place, line = scan.row_at(cut)
            remedy = "Pass --comment '#' to skip such lines, or --comment none to read them"
            doubts.append((cut, InputError(f"{excerpt(text)} may be commented out. {remedy}", place, line)))
    for cut in first[kinds == SHORT][:1]:
        text, place, line = scan.row_at(cut)
        reason = "lacks the empty last field that the first records have, so those may hide a shifted cell"
        doubts.append(
            (cut, InputError(f"{excerpt(text)} {reason}. Quote the cells that hold a separator", place, line))
        )
    if scan.dialect.header:
        doubts += itertools.islice(_other_tables(scan, kinds), 1)
    if doubts:
        raise min(doubts, key=lambda doubt: doubt[0])[1]


def _other_tables(scan: Scan, kinds: np.ndarray) -> Iterator[tuple[int, InputError]]:
    """Looks below each blank row that no plain record follows."""
    below = scan.listed[:, LAST]
    for segment, rows in _by_segment(scan, kinds == BLANK):
        end, file = scan.end_of(segment), scan.segments[segment].file
        cuts = below[rows][scan.cuts[below[rows]] + 1 < end]
        if not len(cuts) or (shape := _shape(scan, segment)).is_double_spaced:
            continue
        if len(scan.records):
            is_record = scan.records.take(np.searchsorted(scan.records, cuts), mode="clip") == cuts
            starts = scan.text[scan.cuts[cuts + is_record * max(shape.numeric, default=0)] + 1]
            is_plain = is_record & ((not shape.numeric) | ((starts >= ord("-")) & (starts <= ord("9"))))
            at = scan.cuts[cuts] + 1
            at += scan.text[at] == ord('"')
            like_header = [scan.text[at + n] | 32 == byte | 32 for n, byte in enumerate(scan.dialect.header[0][:3])]
            cuts = cuts[~is_plain | (np.all(like_header, axis=0) if like_header else False)]
        for cut in cuts.tolist():
            start = int(scan.cuts[cut]) + 1
            head, found = shape.rows_in(
                scan.text[start : min(end, start + _LOOKAHEAD_BYTES)].tobytes(), _LOOKAHEAD_ROWS
            )
            if header := shape.other_header(found):
                line = scan.places(np.array([cut]))[1][0] + header.line - 1
                reason = "heads a second table. Save each table as a file or sheet of its own"
                remedy = "If it is a record, correct it or remove the blank line above it"
                yield cut, InputError(f"{head.shown(header)} {reason}. {remedy}", file.place, int(line))


def _refuse_swallowed_lines(scan: Scan) -> None:
    dialect = scan.dialect
    misfits = scan.listed[scan.listed[:, KIND] == WRONG_WIDTH, FIRST]
    rows = np.insert(scan.records, np.searchsorted(scan.records, misfits), misfits)
    for segment, some in scan.by_segment(rows):
        widths, numeric = (dialect.narrowest, max(dialect.widest, dialect.longest)), _shape(scan, segment).numeric
        arguments = byte_kinds(dialect.splitting), scan.cuts, rows[some], dialect.splitting.blanks, *widths
        if (cut := find_swallowed_lines(scan.text, *arguments, max(numeric, default=-1))) >= 0:
            reason = "the quote that opens here takes in lines that would each be a record without it"
            remedy = "Pass --quote none if quotes are text in this file, or --quote '\"' if the cell does span them"
            raise InputError(f"{reason}. {remedy}", *scan.row_at(cut)[1:])


def _reject_widths(scan: Scan, first: np.ndarray, last: np.ndarray, context: BlockContext) -> None:
    dialect, records = scan.dialect, with_advice(scan.origins(first), scan, context)
    remedy = "" if dialect.header else "; if that is as it should be, name the fields with --columns"
    width = pl.col("width").cast(pl.String)
    fields = pl.when(width == "1").then(pl.lit("1 field")).otherwise(width + " fields")
    reason = "it has " + fields + f" (split at {dialect.splitting}), not {dialect.narrowest}{remedy}"
    if dialect.splitting.many:
        reason = pl.lit("it is neither a number nor the label of a total")
    context.count(records)
    rows = pl.DataFrame({"width": last - first}).with_row_index("row")
    context.reject(rows.select("row", column=None, reason=reason), records)


def refuse_reordered_header(scan: Scan, bad_rows: np.ndarray) -> None:
    """Set aside as one bad record, it would leave the records below it read from the wrong fields."""
    if not scan.dialect.header or not len(cuts := scan.records[bad_rows]):
        return
    headings = [heading.decode(errors="replace").lower() for heading in scan.dialect.header]
    for field in range(len(headings)):
        if not len(cuts := cuts[_cells(scan, cuts + field).str.to_lowercase().is_in(headings).to_numpy()]):
            return
    text, place, line = scan.row_at(cuts[0])
    raise InputError(f"{excerpt(text)} heads a second table, with its columns in another order", place, line)
