"""A file's first lines, split by the scanner under each separator that the layout wants to try."""

from __future__ import annotations

import bisect
import codecs
import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator

import numpy as np

from pipelines import limits
from pipelines.errors import InputError, excerpt
from pipelines.formats.records import Row
from pipelines.formats.scanning.dialect import Splitting
from pipelines.formats.scanning.scanner import record_too_long
from pipelines.kernels.cuts import MARGIN, count_lines
from pipelines.model.options import NONE, Options

_HEADER_ROWS = 50  # how far down a header is looked for
_SAMPLE_ROWS = 20
_PADDING = bytes(range(33))
_SEP_LINE = re.compile(rb'"?sep=([ -/:-@[-`{-~\t])"?[,;]*(\r\n|\r|\n)', re.IGNORECASE)
_FALSE_SEPARATOR = re.compile("[\xa0\u2002\u2003\u3000，；、]")


class HeadTooShortError(Exception):
    """More of the file is needed."""


class Head:
    """`data` is the start of a file, and all of it if `whole`. Rows are made only as they are asked for."""

    def __init__(self, name: str, data: bytes, whole: bool, options: Options) -> None:
        self.name, self.whole, self.options, skip_rows = name, whole, options, options.skip_rows
        self._comment = b"" if options.comment in (None, NONE) else str(options.comment).encode()
        self._can_grow = not whole and len(data) <= limits.RECORD_BYTES
        self.data = data + b"\n" if whole else data.removesuffix(b"\r")
        self._text = np.frombuffer(self.data + bytes(MARGIN), np.uint8)
        self.start = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
        sep_line = self._skip(_SEP_LINE)  # Excel's
        self.stated_separator = sep_line[1].decode() if sep_line else None
        self._skip(_blank_lines(",;|"))
        if self._comment:
            self._skip(re.compile(rb"(?:%s[^\r\n]*+[\r\n]++)++" % re.escape(self._comment)))
        self.reach = _HEADER_ROWS + min(skip_rows, len(data))
        top = re.compile(rb"(?:[\r\n]*+[^\r\n]++[\r\n]){0,%d}+" % (_HEADER_ROWS + min(skip_rows, 10**6)))
        self.top = top.match(self.data, self.start)[0]  # type: ignore[index]  # the lines that a header may be in
        self.open_quote: int | None = None
        self._tables: dict[Splitting, tuple[list[Row], Iterator[Row]]] = {}

    def close(self) -> None:
        """Free the rows now. Their makers refer back to the head, which would leave it to the garbage collector."""
        self._tables.clear()

    def _skip(self, lines: re.Pattern[bytes]) -> re.Match[bytes] | None:
        if match := lines.match(self.data, self.start):
            self.start = match.end()
        return match

    @property
    def has_more_top(self) -> bool:
        """Whether lines that could be the header are still unread."""
        return self._can_grow and not re.search(rb"[^\r\n][\r\n]", self.data[self.start + len(self.top) :])

    def rows(self, splitting: Splitting) -> Iterator[Row]:
        """The rows that are not blank."""
        if splitting not in self._tables:
            self._tables[splitting] = [], self._make_rows(splitting)
        made, maker = self._tables[splitting]
        index = 0
        while True:
            if index == len(made):
                made.extend(itertools.islice(maker, 1))
            if index == len(made):
                return
            yield made[index]
            index += 1

    def rows_before(self, splitting: Splitting, position: int) -> Iterator[Row]:
        return itertools.takewhile(lambda row: row.start < position, self.rows(splitting))

    def rows_from(self, splitting: Splitting, position: int) -> Iterator[Row]:
        return (row for row in self.rows(splitting) if row.start >= position)

    def sample(self, splitting: Splitting, position: int) -> list[Row]:
        """Enough rows from `position` on to judge a separator by."""
        return list(itertools.islice(self.rows_from(splitting, position), _SAMPLE_ROWS))

    def unfinished_record(self) -> Exception | None:
        """What keeps the first record from ending, or None if the file has no more to it."""
        if self._can_grow:
            return HeadTooShortError()
        if self.open_quote is not None:
            line = self.lines_before(self.open_quote) + 1
            return InputError.unclosed_quote(self.name, line) if self.whole else record_too_long(self.name, line, True)
        if self.whole:
            return None
        last_line = max(map(self.data.rfind, (b"\r", b"\n"))) + 1
        if last_line > len(self.data) // 2:
            return InputError(f"no record starts within the limit of {limits.RECORD_BYTES // 2**20} MB", self.name)
        return record_too_long(self.name, self.lines_before(last_line) + 1, False)

    def end_last_line(self) -> None:
        """Let a line that is cut short count as a row, for a file that may be one long line of numbers."""
        if not self.whole and (end := max(self.data.rfind(gap) for gap in b" \t,;|\r\n")) > self.start:
            self.data = self.data[:end] + b"\n"
            self._text = np.frombuffer(self.data + bytes(MARGIN), np.uint8)
            self._tables.clear()

    def lines_before(self, position: int) -> int:
        return count_lines(self._text, 0, position)

    def shown(self, row: Row) -> str:
        return excerpt(row.text, 120)

    def error(self, row: Row, reason: str) -> InputError:
        if "\ufffd" in row.text:
            reason += ". The line is not valid text either: name the file's encoding with --encoding"
        elif row.filled == 1 and (found := _FALSE_SEPARATOR.search(row.text)):
            reason += f". Its {unicodedata.name(found[0]).lower()} is no separator unless --separator names it"
        elif row.text.startswith("#") and self.options.comment is None:
            reason += ". If the line is a comment, pass --comment '#'"
        return InputError(reason, self.name, row.line)

    def _make_rows(self, splitting: Splitting) -> Iterator[Row]:
        data = splitting.marked(self.data)
        text = self._text if data is self.data else np.frombuffer(data + bytes(MARGIN), np.uint8)
        cuts = np.empty(len(data) + MARGIN, np.int32)
        last, _, opened, _, _ = splitting.find_cuts(text, self.start, len(data), cuts)
        self.open_quote = opened if opened >= 0 else self.open_quote
        ends, at = cuts[: last + 1].data, 0
        plain = None
        if not splitting.is_standard:
            plain = splitting.plain_text(text, cuts[: last + 1], np.arange(last, dtype=np.int32), {0}).tobytes()
        start, line, after_blank = self.start, self.lines_before(self.start) + 1, False
        raw: list[bytes] = []
        while at < last:
            at += 1
            cell = data[ends[at - 1] + 1 : ends[at]].removeprefix(codecs.BOM_UTF8).strip(_PADDING)
            quoted = len(cell) > 1 and cell[0] == cell[-1] == ord('"')
            raw.append(cell[1:-1].strip(_PADDING) if quoted else cell)
            if len(raw) > limits.COLUMNS:
                raise InputError(f"it has more than the limit of {limits.COLUMNS:,} columns", self.name, line)
            if splitting.many or data[ends[at]] in b"\r\n":
                if self._comment and data.startswith(self._comment, start):
                    pass
                elif any(raw):
                    filled = len(raw) if raw[-1] else max(field for field, cell in enumerate(raw, 1) if cell)
                    if plain is None:
                        cells = [cell.decode(errors="replace").replace('""', '"') for cell in raw]
                    else:
                        bounds = itertools.pairwise(ends[at - len(raw) : at + 1])
                        cells = [plain[a + 1 : b].strip(_PADDING).decode(errors="replace") for a, b in bounds]
                    shown = self.data[start : ends[at]].decode(errors="replace").strip()
                    yield Row(line, start, ends[at] + 1, raw, cells, filled, after_blank, shown)
                    after_blank = False
                else:
                    after_blank = True
                    if blank := _blank_lines(splitting.separator * (not splitting.stand_in)).match(
                        data, ends[at] + 1
                    ):  # there may be millions
                        at = bisect.bisect_right(ends, blank.end() - 1) - 1
                line += count_lines(self._text, start, ends[at] + 1)
                start, raw = ends[at] + 1, []


@functools.cache
def _blank_lines(separators: str) -> re.Pattern[bytes]:
    return re.compile(rb"[\0- %s]*[\r\n]" % re.escape(separators).encode())
