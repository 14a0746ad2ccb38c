"""What a file's first lines prove about its commas and points: decimal mark, thousands, or separator."""

from __future__ import annotations

import itertools
import re

from pipelines.errors import InputError, excerpt
from pipelines.formats.binding import Binding, is_like_a_number, resembles
from pipelines.formats.delimited.first_lines import Head
from pipelines.formats.scanning.dialect import GRAND, LINES, TOTALS_WORDS, Splitting
from pipelines.model.columns import MISSING, Number, Whole
from pipelines.model.options import Options
from pipelines.values.decimal_marks import EITHER_MARK, MARK_OR_SEPARATOR

_EVIDENCE_ROWS, _ROWS_ONCE_PROVEN = 200, 20
_LONGEST = 64  # bytes of a number with its thousands marks
_EITHER_WAY = re.compile(r"\D?[1-9]\d{0,2}[.,]\d{3}\D?")
_THOUSANDS = re.compile(rb"[-+]?[1-9]\d{0,2}(,\d{3}){1,12}(\.\d+)?")
_COMMA_RUN = re.compile(rb"(?<![-+.\d])[-+.\d]++(?:,[-+.\d]++)++")
_QUOTED_COMMA = re.compile(rb',\d[^",\r\n]*"')
_PANDAS_INDEX = re.compile(rb"([,;\t])0\r?\n\d+\1")  # a series without a name
_MILLIONS = re.compile(rb"\.\d{3}\.\d{3}")
_QUOTED = re.compile(rb'"[^"\r\n]*"')


def many_splitting(head: Head, body: int, fixed: Splitting | None, options: Options, first_line: bool) -> Splitting:
    """How a file with any number of numbers on a line falls into cells."""
    if first_line:
        row = next(row for row in head.rows(LINES) if row.start >= body)
        word = re.match(r'[\s,;|"]*([^\s,;|"]*)', head.text(row))[1]  # type: ignore[index]
        totals = word.lower() in (*TOTALS_WORDS, GRAND)
        if not (fixed or totals or word.lower() in MISSING or is_like_a_number(word)):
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
    return Splitting(separator, blanks=True, many=True)


def decimal_mark(head: Head, body: int, splitting: Splitting, binding: Binding, options: Options) -> str | None:
    """The file's decimal mark, or what `Dialect.decimal` holds if its first numbers leave that open."""
    if options.decimal:
        return "," if options.decimal == "comma" else "."
    default = _unproven_mark(splitting, binding)
    if splitting.separator == ",":
        commas = b'"' in head.data and bool(_QUOTED_COMMA.search(head.data, body))
    else:
        commas = head.data.find(b",", body) >= 0
    if not commas and (default == "." or head.data.find(b".", body) < 0):
        return default
    proven, assumed, contested = set(), set(), commas
    rows = (row for row in head.rows(splitting) if row.start >= body)
    for count, row in enumerate(itertools.islice(rows, _EVIDENCE_ROWS), 1):
        for _, column, cell in binding.typed_cells(row):
            if (marks := re.findall("[.,]", cell)) and isinstance(column, Number) and resembles(column, cell):
                if _EITHER_WAY.fullmatch(cell):
                    assumed.add(marks[0])
                elif len(marks) == 1 or marks[-1] != marks[-2]:
                    proven.add(marks[-1])
                elif re.search(r"[.,]\d{3}$", cell):  # 1.234.567
                    proven.add("," if marks[0] == "." else ".")
        if assumed and not contested:
            contested = default is not None or bool(_MILLIONS.search(head.data, body))
        if (proven and count >= _ROWS_ONCE_PROVEN) or (not commas and proven) or (assumed and not contested):
            break
    if len(proven) == 1:
        return proven.pop()
    return "." if default is None and assumed == {"."} and not proven else default


def _unproven_mark(splitting: Splitting, binding: Binding) -> str | None:
    """Semicolons come from countries that write 1.000 for a thousand, and whole numbers need no decimals."""
    if splitting.separator == ",":
        return "."
    if splitting.many and not splitting.separator and splitting.blanks:
        return MARK_OR_SEPARATOR
    numbers = [column for column in binding.job.used.values() if isinstance(column, Number)]
    return EITHER_MARK if splitting.separator == ";" or all(isinstance(c, Whole) for c in numbers) else None
