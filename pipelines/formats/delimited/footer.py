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
from pipelines.formats.delimited.shape import Cell, Shape, first_filled, is_totals, label_of
from pipelines.formats.records import Records, Row
from pipelines.formats.scanning.dialect import Splitting, byte_kinds
from pipelines.kernels.cuts import ENDS_RECORD, MARGIN
from pipelines.sources.manifest import SourceFile

_LAST_ROWS = 4
_ROW_COUNT = re.compile(r"\(\d+ (rows?|records?)( affected)?\)")  # as SQL shells end a table
_PROSE = re.compile(rf"\w:\s|\w:$|\S+\s+\S+\s+\S|{_ROW_COUNT.pattern}")

# Whether the row in tail[start:end] holds, in these fields, the sums of the records above it.
HoldsSums = Callable[[int, int, list[int]], bool]


class Line(NamedTuple):
    number: int  # from 1 for the first line below the table
    text: str


class Footer(NamedTuple):
    start: int  # in the tail
    sums: Line | None
    notes: list[Line]
    are_surely_notes: bool

    def enter(self, file: SourceFile, lines_above: int, context: BlockContext) -> None:
        entry = context.account.entry(file.name)
        if self.sums:
            if context.plan.totals == "stop":
                raise totals.totals_row_error(self.sums.text, file.place, lines_above + self.sums.number)
            entry.totals_rows += 1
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


def find_footer(tail: bytes, is_whole: bool, shape: Shape, skip_footer: int, holds_sums: HoldsSums) -> Footer | None:
    """`tail` is the end of a file, and all below its header if `is_whole`."""
    if not skip_footer and _ends_plainly(tail, shape):
        return None
    starts = _row_starts(tail, is_whole, shape.splitting)
    for origin in (int(starts[-_LAST_ROWS:][0]), int(starts[0])):
        head, rows = shape.rows_in(tail[origin:])
        if 1 < (table := _table_rows(rows, shape)) == len(rows):
            break
    if not table or head.open_quote is not None:  # the scanner will name the quote
        return None

    apart = next((at for at in range(table, len(rows)) if _stands_apart(rows, at, shape)), len(rows))
    skipped = max(table, len(rows) - skip_footer)
    end, sums = min(apart, skipped), None
    for at in range(max(1, end - 1), min(end + 1, len(rows))) if shape.dialect.labels else ():
        row = rows[at]
        if (fields := _summed_fields(row, shape)) and holds_sums(origin + row.start, origin + row.end, fields):
            sums, end = at, at
            break
    if end == len(rows):
        return None

    lines_above = head.lines_before(rows[end - 1].end)
    lines = [Line(row.line - lines_above, _text(row, shape)) for row in rows[end:]]
    notes, first = lines[sums is not None :], end + (sums is not None)
    sure = first >= skipped or bool(_PROSE.search(_words(rows[first])))
    return Footer(origin + rows[end - 1].end, None if sums is None else lines[0], notes, sure)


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
    after_totals = is_totals(rows[at - 1]) and _PROSE.search(_words(rows[at]))
    return bool(after_blank or after_totals or _ROW_COUNT.match(rows[at].text))


def _summed_fields(row: Row, shape: Shape) -> list[int]:
    """The fields with numbers, in a row that has only those, and either no label or one such as `Sum`."""
    if shape.dialect.splitting.many or not shape.has_width(row) or is_totals(row):
        return []
    label = first_filled(row) if totals.may_be_label(label_of(row)) else None
    cells = {field: Cell.of(cell) for field, cell in enumerate(row.cells) if field != label}
    numbers = [field for field, cell in cells.items() if cell is Cell.NUMBER]
    if not numbers or Cell.TEXT in cells.values():
        return []
    lacks_label = any(cells.get(field) in (Cell.EMPTY, Cell.MISSING) for field in shape.label_fields(numbers[0]))
    return numbers if label is not None or lacks_label else []


def _words(row: Row) -> str:
    return " ".join(filter(None, row.cells))


def _text(row: Row, shape: Shape) -> str:
    text, splitting = row.text, shape.splitting
    return text.replace(splitting.stand_in, splitting.separator) if splitting.stand_in else text
