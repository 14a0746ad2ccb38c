"""A result on the standard streams: the rows for standard output, and the account for standard error."""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import sys
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator

import polars as pl

from pipelines.errors import TallyflowError, counted, printable
from pipelines.model.result import Result, reject_text
from pipelines.model.summary import FileSummary
from pipelines.report import wording
from pipelines.report.order import reading_order
from pipelines.report.text import is_quantity, shown_rows
from pipelines.sinks import contents, encoding
from pipelines.sinks.single_file import is_single_file

SHOWN_ROWS = 100
_ENCODERS = {"csv": encoding.csv, "tsv": encoding.tsv, "json": encoding.json_lines}
_SHOWN_FILES = 10
_SHOWN_REJECTS = 5
_WIDEST_PADDING = 60  # one long key must not push every row off the screen


def show(result: Result, form: str | None = None) -> None:
    """A terminal gets the first rows as a table. Anything else gets every row, by default as CSV."""
    try:
        _print_rows(result, form or ("table" if sys.stdout.isatty() else "csv"))
        sys.stdout.flush()
    except OSError as problem:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python would try the rest again at its exit
        if not isinstance(problem, BrokenPipeError):  # `| head` closes the pipe, and the notes still matter
            raise TallyflowError(f"cannot write to standard output: {problem.strerror}") from None
    print(*_account_lines(result), sep="\n", file=sys.stderr)


def plain_text(result: Result) -> str:
    return "\n".join([*_first_lines(result), *_account_lines(result)])


def _print_rows(result: Result, form: str) -> None:
    if sys.stdout.isatty() and form == "table":
        print(*_first_lines(result), sep="\n")
    elif sys.stdout.isatty():
        for chunk in _ENCODERS[form](result.scan()):
            print(re.sub(r"[^\t\n]+", lambda text: printable(text[0]), chunk.decode()), end="")
    elif _is_discarded():
        return
    elif form == "table":
        rows = reading_order(result)
        sys.stdout.writelines(f"{line}\n" for line in _table_lines(rows.collect_schema(), encoding.batches(rows)))
    else:
        sys.stdout.buffer.writelines(_ENCODERS[form](result.scan()))


def _is_discarded() -> bool:
    with contextlib.suppress(OSError):
        return os.path.samestat(os.fstat(sys.stdout.fileno()), os.stat(os.devnull))
    return False


def _width(text: str) -> int:
    """In a terminal's cells, of which a Chinese character takes two."""
    spacing = (c for c in text if unicodedata.category(c) not in ("Mn", "Me", "Cf"))
    return len(text) if text.isascii() else sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in spacing)


def _first_lines(result: Result) -> Iterator[str]:
    head = reading_order(result).head(SHOWN_ROWS).collect()
    yield from _table_lines(head.schema, [head])
    if (more := result.account.rows - len(head)) > 0:
        where = ". Add --format csv or --output to get them all"
        if result.output:
            where = f" in {printable(result.output)}" + f"/{contents.CSV}" * (not is_single_file(result.output))
        yield f"... and {counted(more, 'more row')}{where}"


def _table_lines(schema: pl.Schema, batches: Iterable[pl.DataFrame]) -> Iterator[str]:
    """The columns are as wide as the first batch needs."""
    header, right = list(map(printable, schema)), list(map(is_quantity, schema.dtypes()))
    shown = map(shown_rows, batches)
    first, rest = next(shown, []), itertools.chain.from_iterable(shown)
    widths = [min(_WIDEST_PADDING, max(map(_width, column))) for column in zip(header, *first, strict=True)]
    for row in itertools.chain([header, ["-" * width for width in widths]], first, rest):
        pads = (" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True))
        cells = zip(row, pads, right, strict=True)
        yield "  ".join(pad + cell if flush else cell + pad for cell, pad, flush in cells).rstrip()


def _account_lines(result: Result) -> Iterator[str]:
    account = result.account
    yield ""
    yield f"Records: {wording.balance_text(account)}, in {wording.files_text(account)}"
    yield from (f"  {printable(line)}" for line in _layout_lines(account.files))
    if reuse := wording.reuse_text(account):
        yield reuse
    yield from (f"Note: {printable(note)}" for note in account.notes)
    yield from (f"Rejected: {reject_text(row)}" for row in result.rejects.head(_SHOWN_REJECTS).to_dicts())
    output = printable(result.output or "")
    folder = "" if is_single_file(output) else output.rstrip("/")
    if folder and account.records.rejected:
        yield f"Rejects: {folder}/{contents.REJECTS}"
    elif account.records.rejected > _SHOWN_REJECTS:
        yield "Pass a folder as --output to keep all the rejected records"
    if table := account.options.get("table"):
        yield f"Loaded: {counted(account.rows, 'row')} into {printable(table)}"
    if output:
        yield f"Output: {output}"
    if folder:
        yield f"Report: {folder}/{contents.REPORT}"


def _layout_lines(files: list[FileSummary]) -> list[str]:
    """A line for each file or, when there are many, for each layout."""
    if len(files) <= _SHOWN_FILES:
        return [f"{f.path}: {counted(f.records, 'record')}; {f.layout}".rstrip("; ") for f in files]
    layouts = Counter(file.layout for file in files)
    first = {file.layout: file.path for file in reversed(files)}
    lines = [
        f"{first[layout]}{f' and {count - 1:,} more' * (count > 1)}: {layout or 'no records'}"
        for layout, count in layouts.most_common(_SHOWN_FILES)
    ]
    more = len(layouts) - _SHOWN_FILES
    return lines + [f"and {counted(more, 'more layout')}, which summary.json lists"] * (more > 0)
