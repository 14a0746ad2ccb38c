"""A file's first lines, split by the scanner under each separator that the layout wants to try."""

from __future__ import annotations

import codecs
import itertools
import re
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipelines import limits
from pipelines.compiled.cuts import MARGIN, count_lines
from pipelines.errors import InputError, excerpt
from pipelines.reading.dialect import LINES, Splitting

_PADDING = bytes(range(33))


class Row(NamedTuple):
    line: int
    start: int
    end: int  # after its line end
    raw: list[bytes]  # without padding and quotes
    cells: list[str]
    filled: int  # how many cells there are without the empty ones at the end


class HeadTooShortError(Exception):
    """More of the file is needed."""


class Head:
    """`data` is the start of a file, and all of it if `whole`. Rows are made only as they are asked for."""

    def __init__(self, name: str, data: bytes, whole: bool) -> None:
        self.name, self.whole = name, whole
        self.start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        self.data = data + b"\n" if whole else data.removesuffix(b"\r")
        self._text = np.frombuffer(self.data + bytes(MARGIN), np.uint8)
        self.open_quote: int | None = None
        self._tables: dict[Splitting, tuple[list[Row], Iterator[Row]]] = {}

    def rows(self, splitting: Splitting) -> Iterator[Row]:
        """The rows that are not blank."""
        made, maker = self._tables.setdefault(splitting, ([], self._make_rows(splitting)))
        index = 0
        while True:
            if index == len(made):
                made.extend(itertools.islice(maker, 1))
            if index == len(made):
                return
            yield made[index]
            index += 1

    def first_lines(self, count: int) -> bytes:
        """Up to `count` lines, not counting the empty ones."""
        match = re.compile(rb"(?:[\r\n]*[^\r\n]+){0,%d}" % min(count, 10**6)).match(self.data, self.start)
        return match[0] if match else b""

    def end_last_line(self) -> None:
        """Let a line that is cut short count as a row, for a file that may be one long line of numbers."""
        if not self.whole and not any(self.rows(LINES)) and re.search(rb"\S[\s,;|]", self.data):
            self.data += b"\n"
            self._text = np.frombuffer(self.data + bytes(MARGIN), np.uint8)
            self._tables.clear()

    def lines_before(self, position: int) -> int:
        return count_lines(self._text, 0, position)

    def text(self, row: Row) -> str:
        return self.data[row.start : row.end].decode(errors="replace").strip()

    def shown(self, row: Row) -> str:
        return excerpt(self.text(row), 120)

    def error(self, row: Row, reason: str) -> InputError:
        if "\ufffd" in self.text(row):
            reason += ". The line is not valid text either: name the file's encoding with --encoding"
        return InputError(reason, self.name, row.line)

    def _make_rows(self, splitting: Splitting) -> Iterator[Row]:
        data = self.data
        cuts = np.empty(len(data) + MARGIN, np.int32)
        last, _, opened, _ = splitting.find_cuts(self._text, self.start, len(data), cuts)
        self.open_quote = opened if opened >= 0 else self.open_quote
        start = cell_start = self.start
        line = self.lines_before(start) + 1
        raw: list[bytes] = []
        for cut in memoryview(cuts[1 : last + 1]):
            cell = data[cell_start:cut].removeprefix(codecs.BOM_UTF8).strip(_PADDING)
            quoted = len(cell) > 1 and cell[0] == cell[-1] == ord('"')
            raw.append(cell[1:-1].strip(_PADDING) if quoted else cell)
            cell_start = cut + 1
            if len(raw) > limits.COLUMNS:
                raise InputError(f"it has more than the limit of {limits.COLUMNS:,} columns", self.name, line)
            if data[cut] in b"\r\n":
                if any(raw):
                    filled = max(field for field, cell in enumerate(raw, 1) if cell)
                    cells = [cell.decode(errors="replace").replace('""', '"') for cell in raw]
                    yield Row(line, start, cut + 1, raw, cells, filled)
                line += count_lines(self._text, start, cut + 1)
                start, raw = cut + 1, []
