"""Cuts a stream into records where lines do not: one array, or objects that are indented or run together."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.errors import InputError
from pipelines.formats.scanning.scanner import record_too_long
from pipelines.sources.streams import Stream

CHUNK_BYTES = 2**22
_QUOTE, _COMMA, _OPEN, _CLOSE, _SPACE = b'",{} '
_MORE = "there is more after the end of its array"
_AS_BRACE = 0x20  # the bit that turns [ and ] into { and }


class Chunk(NamedTuple):
    """Whole records, text[start:end], with nothing but blanks between them."""

    text: bytes
    starts: np.ndarray
    ends: np.ndarray
    original: bytes
    first_line: int

    def first(self, count: int) -> list[bytes]:
        return [self.text[start:end] for start, end in zip(self.starts[:count], self.ends[:count], strict=True)]

    def lines(self, rows: np.ndarray) -> np.ndarray:
        filled = np.append(np.flatnonzero(np.frombuffer(self.text, np.uint8) > _SPACE), len(self.text))
        line_ends = np.flatnonzero(np.frombuffer(self.original, np.uint8) == ord("\n"))
        return self.first_line + np.searchsorted(line_ends, filled[np.searchsorted(filled, self.starts[rows])])

    def texts(self, rows: np.ndarray) -> pl.Series:
        records = (self.text[self.starts[row] : self.ends[row]].strip() for row in rows)
        return pl.Series([record[: 4 * limits.REJECT_CHARACTERS].decode(errors="replace") for record in records])


def chunks(stream: Stream, place: str, is_array: bool) -> Iterator[Chunk]:
    """`stream` starts with the first record, or with the array's bracket. Only `CHUNK_BYTES` are held at once."""
    data, line, is_open, any_record = b"", 1, False, False
    while more := _read(stream, max(CHUNK_BYTES, len(data))):
        data += more
        if is_array and not is_open:
            if any_record and data.strip():
                raise InputError(_MORE, place, line + _lines_before_text(data))
            if any_record or not data.strip():
                continue
            data, is_open = data.replace(b"[", b" ", 1), True
        ends, closed = _ends(data, is_array)
        if len(ends):
            used, starts = int(ends[-1]) + is_array, np.append(0, ends[:-1])
            text = np.frombuffer(bytearray(data[:used].replace(b"\n", b" ")), np.uint8)
            if is_array:
                text[ends] = _SPACE
            if closed and not data[starts[-1] + (len(ends) > 1) : ends[-1]].strip():  # `[]`, or a comma too many
                starts, ends = starts[:-1], ends[:-1]
            if len(ends):
                yield Chunk(text.tobytes(), starts, ends, data, line)
            line, data, any_record, is_open = line + data.count(b"\n", 0, used), data[used:], True, not closed
        if len(data) > limits.RECORD_BYTES:
            raise record_too_long(place, line + _lines_before_text(data), False)
    if data.strip() or (is_array and is_open):
        reason = _MORE if is_array and not is_open else "it is cut short, or a bracket or quote is lost"
        raise InputError(reason, place, line + _lines_before_text(data))


def _read(stream: Stream, size: int) -> bytes:
    parts = []
    while size > 0 and (part := stream.read(size)):
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def _lines_before_text(data: bytes) -> int:
    return data.count(b"\n", 0, len(data) - len(data.lstrip()))


def _ends(data: bytes, in_array: bool) -> tuple[np.ndarray, bool]:
    """Where each whole record ends, and whether the array ends with the last. The kernel judges the records."""
    text = np.frombuffer(data.replace(b"\\\\", b"..").replace(b'\\"', b"..") if b"\\" in data else data, np.uint8)
    braces = text | _AS_BRACE
    marks = np.flatnonzero((braces == _OPEN) | (braces == _CLOSE) | (text == _QUOTE) | (text == _COMMA))
    is_quote = text[marks] == _QUOTE
    marks = marks[~(np.logical_xor.accumulate(is_quote) | is_quote)]
    kinds = braces[marks]
    depths = np.cumsum((kinds == _OPEN).view(np.int8) - (kinds == _CLOSE).view(np.int8), dtype=np.int32)
    if not in_array:
        return marks[(kinds == _CLOSE) & (depths <= 0)] + 1, False
    last = np.flatnonzero(depths < 0)[:1]
    inside = slice(int(last[0]) if len(last) else None)
    return np.append(marks[inside][((kinds == _COMMA) & (depths == 0))[inside]], marks[last]), bool(len(last))
