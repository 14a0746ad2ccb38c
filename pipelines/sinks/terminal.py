"""A result as plain text: the table for standard output, and the account for standard error."""

from __future__ import annotations

import sys
import unicodedata
from collections import Counter
from collections.abc import Iterator
from typing import Any

from pipelines.errors import counted, printable
from pipelines.model.result import Result, reject_text
from pipelines.report import wording
from pipelines.report.text import shown_rows
from pipelines.sinks import contents

SHOWN_ROWS = 100
_SHOWN_FILES = 10
_SHOWN_REJECTS = 5
_WIDEST_PADDING = 60  # one long key must not push every row off the screen


def show(result: Result) -> None:
    print(*_table_lines(result), sep="\n", flush=True)
    print(*_account_lines(result), sep="\n", file=sys.stderr)


def plain_text(result: Result) -> str:
    return "\n".join([*_table_lines(result), *_account_lines(result)])


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def _table_lines(result: Result) -> Iterator[str]:
    table = result.table
    header, rows = list(map(printable, table.columns)), shown_rows(table.head(SHOWN_ROWS))
    widths = [min(_WIDEST_PADDING, max(map(_width, column))) for column in zip(header, *rows, strict=True)]
    for row in (header, ["-" * width for width in widths], *rows):
        pads = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, pads, table.dtypes, strict=True)
        yield "  ".join(pad + cell if dtype.is_numeric() else cell + pad for cell, pad, dtype in cells).rstrip()
    if len(table) > SHOWN_ROWS:
        where = f" in {printable(result.output)}/{contents.CSV}" if result.output else ""
        yield f"... and {counted(len(table) - SHOWN_ROWS, 'more row')}{where}"


def _account_lines(result: Result) -> Iterator[str]:
    summary = result.summary
    yield ""
    yield f"Records: {wording.balance_text(summary)}, in {wording.files_text(summary)}"
    yield from (f"  {printable(line)}" for line in _layout_lines(summary["files"]))
    if reuse := wording.reuse_text(summary):
        yield reuse
    yield from (f"Note: {printable(note)}" for note in summary["notes"])
    yield from (f"Rejected: {reject_text(row)}" for row in result.rejects.head(_SHOWN_REJECTS).to_dicts())
    if result.output:
        output = printable(result.output)
        if len(result.rejects):
            yield f"Rejects: {output}/{contents.REJECTS}"
        yield f"Output: {output}"
        yield f"Report: {output}/{contents.REPORT}"


def _layout_lines(files: list[dict[str, Any]]) -> list[str]:
    """A line for each file or, when there are many, for each layout."""
    if len(files) <= _SHOWN_FILES:
        return [f"{f['path']}: {counted(f['records'], 'record')}; {f['layout']}".rstrip("; ") for f in files]
    layouts = Counter(file["layout"] for file in files)
    first = {file["layout"]: file["path"] for file in reversed(files)}
    lines = [
        f"{first[layout]}{f' and {count - 1:,} more' * (count > 1)}: {layout or 'no records'}"
        for layout, count in layouts.most_common(_SHOWN_FILES)
    ]
    more = len(layouts) - _SHOWN_FILES
    return lines + [f"and {counted(more, 'more layout')}, which summary.json lists"] * (more > 0)
