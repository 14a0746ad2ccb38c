"""Finds where a table ends, from its file's last lines: above any notes, and above an unlabelled row of sums."""

from __future__ import annotations

import functools
import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.errors import excerpt
from pipelines.formats import totals
from pipelines.formats.context import BlockContext
from pipelines.formats.delimited.shape import Cell, Shape, is_totals, label_of
from pipelines.formats.delimited.sums import enter_sums
from pipelines.formats.records import Records, Row
from pipelines.formats.scanning.dialect import Splitting, byte_kinds
from pipelines.kernels.cuts import ENDS_RECORD, MARGIN
from pipelines.sources.manifest import SourceFile

_LAST_ROWS = 8
# How SQL shells end a table.
_ROW_COUNT = re.compile(r"\(\d+ (rows?|records?)( affected)?\)|\d+ rows? in set|\+-[-+]*\+$")
_CAPTION, _SENTENCE = re.compile(r"\w:(\s|$)"), re.compile(r"\S+\s+\S+\s+\S")

# How many times over the records above tail[start:end] add up to its numbers in these fields, or 0.
TimesSummed = Callable[[int, int, list[int], bool], int]


class Line(NamedTuple):
    number: int  # from 1 for the first line below the table
    text: str


class Footer(NamedTuple):
    start: int  # in the tail
    sums: list[Line]  # the first holds the sums, and others may follow it, such as an average
    times: int  # above 1 where subtotals without a totals word must be among the records
    notes: list[Line]
    are_surely_notes: bool

    def enter(self, file: SourceFile, lines_above: int, context: BlockContext) -> None:
        entry = context.account.entry(file.name)
        if self.sums:
            number, text = self.sums[0]
            enter_sums(text, file, lines_above + number, context, self.times, len(self.sums))
        if self.notes and self.are_surely_notes:
            count = f"{len(self.notes)} lines below the table, from" if self.notes[1:] else "the line below the table"
            entry.notes.append(f"skipped {count} {excerpt(self.notes[0].text)}")
        elif self.notes:
            numbers, texts = zip(*self.notes, strict=True)
            lines = np.array(numbers) + lines_above
            records = Records([file], [len(lines)], lines.take, pl.Series(texts).gather)
            reason = (
                "it stands apart below the table, and is unlike its records. "
                f"If it is a note, pass --skip-footer {len(lines)}; if not, remove the blank line above it"
            )
            context.count(records)
            context.reject(pl.select(row=pl.int_range(len(lines)), column=None, reason=pl.lit(reason)), records)


def find_footer(
    tail: bytes, is_whole: bool, shape: Shape, skip_footer: int, times_summed: TimesSummed
) -> Footer | None:
    """`tail` is the end of a file, and all below its header if `is_whole`."""
    if not skip_footer and _ends_plainly(tail, shape):
        return None
    starts = _row_starts(tail, is_whole, shape.splitting)
    for origin in (int(starts[-_LAST_ROWS:][0]), int(starts[0])):
        head, rows = shape.rows_in(tail[origin:])
        if 1 < (table := _table_rows(rows, shape)) == len(rows) and not _is_summary(rows[1], shape):
            break
    if not table or head.open_quote is not None:  # the scanner will name the quote
        return None

    apart = next((at for at in range(table, len(rows)) if _stands_apart(rows, at, shape)), len(rows))
    skipped = max(table, len(rows) - skip_footer)
    end = min(apart, skipped)
    if end < skipped and shape.other_header(rows[end:]):  # the scanner will stop there
        return None
    last = end + (end < len(rows) and bool(shape.summed_fields(rows[end])))
    first, times = _first_summary(rows[:last], shape, lambda a, b, *more: times_summed(origin + a, origin + b, *more))
    end, last = (first, last) if times else (end, end)
    if end == len(rows):
        return None

    lines_above = head.lines_before(rows[end - 1].end)
    lines = [Line(row.line - lines_above, _text(row, shape)) for row in rows]
    sure = last >= skipped or _are_notes(rows[last:], shape, tail.endswith((b"\n", b"\r")))
    return Footer(origin + rows[end - 1].end, lines[end:last], times, lines[last:], sure)


def _is_summary(row: Row, shape: Shape) -> bool:
    return bool(shape.summed_fields(row))


def _first_summary(rows: list[Row], shape: Shape, times_summed: TimesSummed) -> tuple[int, int]:
    """Of the last rows that could sum up the table, the first that does, and how many times over."""
    first = len(rows)
    while first > max(1, len(rows) - _LAST_ROWS) and _is_summary(rows[first - 1], shape):
        first -= 1
    found, most = len(rows), 0
    for at in range(first, len(rows)):
        row, is_labelled = rows[at], is_totals(rows[at])
        if len(rows) < _LAST_ROWS and _shares_a_key(row, rows[:at]):  # among so few, the sum may be chance
            continue
        times = max(is_labelled, times_summed(row.start, row.end, shape.summed_fields(row), is_labelled))
        if times > 1:
            return at, times
        if times and not most:
            found, most = at, 1
    return found, most


def _shares_a_key(row: Row, above: list[Row]) -> bool:
    """Whether it starts with a word for no value, such as `-` or `NA`, that is also the key of a record."""
    return Cell.of(row.cells[0]) is Cell.MISSING and any(other.cells[0] == row.cells[0] for other in above)


def _are_notes(rows: list[Row], shape: Shape, is_ended: bool) -> bool:
    """Whether the first is a caption or a sentence, and none could be a record that is damaged or cut off."""
    first, blanks = rows[0], shape.splitting.blanks
    if _ROW_COUNT.match(first.text):
        return True
    if any(
        row.filled > 1 and Cell.NUMBER in map(Cell.of, row.cells[row.filled - 1 if blanks else 0 :]) for row in rows
    ):
        return False
    text = first.text if blanks else label_of(first)
    is_alone = blanks or sum(map(bool, first.cells)) == 1
    is_whole = is_ended or len(rows) > 1 or shape.has_width(first)
    return bool(_CAPTION.search(text) or (is_alone and is_whole and _SENTENCE.search(text)))


def _ends_plainly(tail: bytes, shape: Shape) -> bool:
    """A quick look: the last line fills the same fields as the first record, and with the same kinds of cell."""
    tail = tail.rstrip(b"\r\n")
    last_line = tail[max(tail.rfind(b"\n"), tail.rfind(b"\r", -1000)) + 1 :].decode(errors="replace")
    cells = _cell_pattern(shape.splitting)
    first, last = (cells.findall(line) for line in (shape.first_line.decode(errors="replace"), last_line))
    if (
        len(last) < shape.dialect.narrowest
        or not last[0]
        or totals.may_be_label(last[0])
        or _ROW_COUNT.match(last_line)
    ):
        return False
    kinds = [Cell.of(cell.strip('"')) for cell in last]
    return kinds == [Cell.of(cell.strip('"')) for cell in first] and (Cell.NUMBER in kinds or not shape.numeric)


@functools.cache
def _cell_pattern(splitting: Splitting) -> re.Pattern[str]:
    marks = re.escape(splitting.separator) + " \t" * splitting.blanks or "\n"
    return re.compile(rf'(?:^|[{marks}]) *("[^"]*"|[^{marks}]*)')


def _row_starts(tail: bytes, is_whole: bool, splitting: Splitting) -> np.ndarray:
    """A tail that starts inside quotes soon falls into step, since a quote opens a cell only at its start."""
    first = 0 if is_whole else len(re.match(rb"[^\r\n]*\r?\n?", tail)[0])  # type: ignore[index]
    text, cuts = np.frombuffer(splitting.marked(tail) + bytes(MARGIN), np.uint8), np.empty(len(tail) + MARGIN, np.int32)
    cuts = cuts[1 : splitting.find_cuts(text, first, len(tail), cuts)[0] + 1]
    return np.append(first, cuts[byte_kinds(splitting)[text[cuts]] & ENDS_RECORD != 0] + 1)


def _table_rows(rows: list[Row], shape: Shape) -> int:
    """How many rows there are down to the last that is surely the table's. Records repeat each other's labels."""
    for at in reversed(range(len(rows))):
        row, label = rows[at], label_of(rows[at])
        if is_totals(row) or shape.is_header(row):
            return at + 1
        alike = (other for other in reversed(rows[: at + 1]) if label_of(other) == label)
        if shape.has_width(row) and not _ROW_COUNT.match(row.text) and any(map(shape.fits, alike)):
            return at + 1
    return 0


def _stands_apart(rows: list[Row], at: int, shape: Shape) -> bool:
    after_blank = rows[at].after_blank and not shape.is_double_spaced
    after_totals = is_totals(rows[at - 1]) and _are_notes(rows[at : at + 1], shape, True)
    return bool(after_blank or after_totals or _ROW_COUNT.match(rows[at].text))


def _text(row: Row, shape: Shape) -> str:
    text, splitting = row.text, shape.splitting
    return text.replace(splitting.stand_in, splitting.separator) if splitting.stand_in else text
