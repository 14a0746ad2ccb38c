"""What a file's first lines prove about its commas and points: decimal mark, thousands, or separator."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

from pipelines.errors import InputError, excerpt
from pipelines.formats import totals
from pipelines.formats.agreement import Evidence
from pipelines.formats.binding import Binding, is_like_a_number
from pipelines.formats.delimited.first_lines import Head
from pipelines.formats.scanning.dialect import LINES, Splitting
from pipelines.model.columns import MISSING, Number, Whole
from pipelines.model.options import BLANKS
from pipelines.values.decimal_marks import EITHER_MARK, MARK_OR_SEPARATOR
from pipelines.values.likeness import bare_number, resembles

_EVIDENCE_ROWS, _ROWS_ONCE_PROVEN = 200, 20
_LONGEST = 64  # bytes of a number with its thousands marks
_EITHER_WAY = re.compile(r"\D?[1-9]\d{0,2}[.,]\d{3}\D?")
_THOUSANDS = re.compile(rb"[-+]?[1-9]\d{0,2}(,\d{3}){1,12}(\.\d+)?")
_COMMA_RUN = re.compile(rb"(?<![-+.\d])[-+.\d]++(?:,[-+.\d]++)++")
_QUOTED_COMMA = re.compile(rb',\d[^",\r\n]*"')
_PANDAS_INDEX = re.compile(rb"([,;\t])0\r?\n\d+\1")  # a series without a name
_MILLIONS = re.compile(rb"\.\d{3}\.\d{3}")
_QUOTED = re.compile(rb'"[^"\r\n]*"')


def many_splitting(head: Head, body: int, fixed: Splitting | None, first_line: bool) -> Splitting:
    """How a file with any number of numbers on a line falls into cells."""
    options = head.options
    if first_line:
        row = next(head.rows_from(LINES, body))
        word = re.match(r'[\s,;|"]*([^\s,;|"]*)', row.text)[1]  # type: ignore[index]
        is_totals = totals.is_label(word) or totals.is_label(row.text.rstrip("0123456789 ,;|\t"))
        if not (fixed or is_totals or word.lower() in MISSING or is_like_a_number(word)):
            raise head.error(
                row,
                f"{head.shown(row)} is neither a header nor numbers. "
                f"Correct it, skip a title with --skip-rows {row.line}, or name the fields with --columns",
            )
    if first_line and not fixed and _PANDAS_INDEX.match(head.data, body):
        raise InputError(
            "it looks like an export from pandas, whose row numbers would be added too. "
            "Head the column of numbers 'number' in place of 0 or, to add them all, pass --separator",
            head.name,
            head.lines_before(body) + 1,
        )
    if fixed:
        return fixed._replace(many=True)
    bare = _QUOTED.sub(b"", head.data[body:]) if b'"' in head.data else head.data[body:]
    separator = next((mark for mark in ";|" if mark.encode() in bare), "")
    if not separator and head.data.find(b",", body) >= 0 and options.decimal != "comma":
        first = _COMMA_RUN.search(bare)
        # The last run of a head may be cut short, unless it is so long that it cannot be one number.
        runs = (run[0] for run in _COMMA_RUN.finditer(bare) if head.whole or run.start() < len(bare) - _LONGEST)
        if not first or not all(map(_THOUSANDS.fullmatch, runs)):
            separator = ","
        elif options.decimal is None:
            raise InputError(
                f"{excerpt(first[0].decode())} could be one number or several. "
                "Pass --separator comma for several, or --decimal point for one",
                head.name,
                head.lines_before(head.data.find(first[0], body)) + 1,
            )
    return Splitting.on(BLANKS, options)._replace(separator=separator, many=True)


class NumberStyle(NamedTuple):
    mark: str | None  # as `Dialect.decimal` holds it
    is_open: bool = True
    proven: str | None = None
    assumed: str | None = None  # a cell that only a guess settles

    def enter(self, evidence: Evidence, file: str) -> None:
        if self.proven:
            (evidence.decimal_commas if self.proven == "," else evidence.decimal_points).add(file)
        elif self.assumed:
            evidence.assumed_points[file] = self.assumed


def number_style(head: Head, body: int, splitting: Splitting, binding: Binding) -> NumberStyle:
    options = head.options
    if options.decimal:
        return NumberStyle(options.decimal_mark, is_open=False)
    default = _unproven_mark(splitting, binding)
    if splitting.separator == ",":
        commas = b'"' in head.data and bool(_QUOTED_COMMA.search(head.data, body))
    else:
        commas = head.data.find(b",", body) >= 0
    if not commas and (default == "." or head.data.find(b".", body) < 0):
        return NumberStyle(default)
    proven, contested, in_euros = set(), commas, False
    assumed: dict[str, str] = {}
    for count, row in enumerate(itertools.islice(head.rows_from(splitting, body), _EVIDENCE_ROWS), 1):
        for _, column, cell in binding.typed_cells(row):
            if ("." in cell or "," in cell) and isinstance(column, Number) and resembles(column, cell, options):
                in_euros |= "€" in cell
                marks = re.findall("[.,]", cell := bare_number(column, cell, options))
                if _EITHER_WAY.fullmatch(cell):
                    assumed.setdefault(marks[0], cell)
                elif len(marks) == 1 or len(set(marks[-2:])) == 2:
                    proven.add(marks[-1])
                elif re.search(r"[.,]\d{3}$", cell):  # 1.234.567
                    proven.add("," if marks[0] == "." else ".")
        if assumed and not contested:
            contested = default is not None or in_euros or bool(_MILLIONS.search(head.data, body))
        if (proven and count >= _ROWS_ONCE_PROVEN) or (not commas and proven) or (assumed and not contested):
            break
    if len(proven) == 1:
        return NumberStyle(mark := proven.pop(), is_open=False, proven=mark)
    if in_euros and default is None:  # they come from countries that write 1.200
        return NumberStyle(EITHER_MARK)
    mark = "." if default is None and assumed.keys() == {"."} and not proven else default
    return NumberStyle(mark, assumed=next(iter(assumed.values()), None) if mark == "." else None)


def _unproven_mark(splitting: Splitting, binding: Binding) -> str | None:
    """Semicolons come from countries that write 1.000 for a thousand, and whole numbers need no decimals."""
    if splitting.separator == ",":
        return "."
    if splitting.many and not splitting.separator and splitting.blanks:
        return MARK_OR_SEPARATOR
    numbers = [column for column in binding.binder.typed.values() if isinstance(column, Number)]
    return EITHER_MARK if splitting.separator == ";" or all(isinstance(c, Whole) for c in numbers) else None
