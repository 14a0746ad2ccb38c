"""Cuts a stream into records where lines do not: one array, or objects that are indented or run together."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.errors import InputError
from pipelines.formats.scanning.scanner import record_too_long
from pipelines.kernels.cuts import LF, MARGIN, SPACE
from pipelines.kernels.json_ends import find_ends
from pipelines.sources.streams import Stream

CHUNK_BYTES = 2**22
_MORE = "there is more after the end of its array"


class Chunk(NamedTuple):
    """Whole records, text[start:end], with nothing but blanks between them."""

    text: bytes
    starts: np.ndarray
    ends: np.ndarray
    first_line: int

    def first(self, count: int) -> list[bytes]:
        return [self.text[start:end] for start, end in zip(self.starts[:count], self.ends[:count], strict=True)]

    def lines(self, rows: np.ndarray) -> np.ndarray:
        filled = np.append(np.flatnonzero(np.frombuffer(self.text, np.uint8) > SPACE), len(self.text))
        line_ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == LF)
        return self.first_line + np.searchsorted(line_ends, filled[np.searchsorted(filled, self.starts[rows])])

    def texts(self, rows: np.ndarray) -> pl.Series:
        records = (self.text[self.starts[row] : self.ends[row]].strip().replace(b"\n", b" ") for row in rows)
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
            text = np.frombuffer(bytearray(memoryview(data)[:used]), np.uint8)
            if is_array:
                text[ends] = SPACE
            if closed and not data[starts[-1] + (len(ends) > 1) : ends[-1]].strip():  # `[]`, or a comma too many
                starts, ends = starts[:-1], ends[:-1]
            if len(ends):
                yield Chunk(text.tobytes(), starts, ends, line)
            line, data, any_record, is_open = line + int(np.count_nonzero(text == LF)), data[used:], True, not closed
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
    """Where each whole record ends, and whether the array ends with the last."""
    ends = np.empty(len(data) + 1, np.int32)
    count, closed = find_ends(np.frombuffer(data + bytes(MARGIN), np.uint8), len(data), in_array, ends)
    return ends[:count], closed
