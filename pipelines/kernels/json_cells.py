"""Writes JSON values out as the cells that the other kernels read.

Buffers have MARGIN readable bytes after their text.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, BYTES_OUT, FLAG, INDEXES, INDEXES_OUT, INT, apart, kernel
from pipelines.kernels.cuts import BACKSLASH, LF, QUOTE
from pipelines.kernels.intrinsics import load_word, prefetch, store_word, u
from pipelines.kernels.json_tokens import (
    ESCAPED,
    FALSE,
    NAN,
    NULL,
    POINT,
    TRUE,
    UNICODE_ESCAPE,
    ZERO,
    hex_value,
    plain_end,
)


@apart
def _unescape(text: np.ndarray, at: int, cells: np.ndarray, free: int) -> tuple[int, int]:
    """Write the character of one escape as UTF-8, and step past both. Half a surrogate pair makes invalid text."""
    if text[u(at + 1)] != UNICODE_ESCAPE:
        cells[u(free)] = ESCAPED[text[u(at + 1)]]
        return at + 2, free + 1
    point, at = hex_value(text, at + 2), at + 6
    if (
        point >> 10 == 0x36
        and text[u(at)] == BACKSLASH
        and text[u(at + 1)] == UNICODE_ESCAPE
        and hex_value(text, at + 2) >> 10 == 0x37
    ):
        point, at = 0x10000 + ((point & 0x3FF) << 10 | hex_value(text, at + 2) & 0x3FF), at + 6
    more = (point >= 0x80) + (point >= 0x800) + (point >= 0x10000)
    cells[u(free)] = point >> 6 * more | (0xF80 >> more) * (more > 0)
    for byte in range(1, more + 1):
        cells[u(free + byte)] = 0x80 | point >> 6 * (more - byte) & 0x3F
    return at, free + more + 1


@kernel(BYTES, INDEXES, FLAG, INT, BYTES_OUT, INDEXES_OUT)
def write_cells(
    text: np.ndarray, spans: np.ndarray, numeric: bool, mark: int, cells: np.ndarray, cuts: np.ndarray
) -> None:
    """Write each value as a cell without quotes, from cuts[0] + 1 on. Null and NaN are empty.

    Among numbers, true is 1 and false 0, and a bare one gets `mark` for its point, which those in quotes have.
    """
    free = cuts[0] + 1
    for row in range(len(cuts) - 1):
        prefetch(text, spans[u(min(2 * row + 32, len(spans) - 1))])
        at, end = spans[u(2 * row)] + 0, spans[u(2 * row + 1)] + 0
        word = load_word(text, at)
        is_string = word & 0xFF == QUOTE
        if word & 0xFFFFFFFF == NULL or word & 0xFFFFFF == NAN:
            end = at
        elif numeric and at < end and word & 0xFF in (TRUE & 0xFF, FALSE & 0xFF):
            cells[u(free)], free, end = ZERO + (word & 0xFFFFFFFF == TRUE), free + 1, at
        at, end, first = at + is_string, end - is_string, free
        while at < end:
            stop = min(plain_end(text, at, end), end)
            for offset in range(0, stop - at, 8):
                store_word(cells, free + offset, load_word(text, at + offset))
            at, free = stop, free + stop - at
            if at < end:
                at, free = _unescape(text, at, cells, free)
        for at in range(first, free if mark != POINT and not is_string else first):
            cells[u(at)] = mark if cells[u(at)] == POINT else cells[u(at)]
        cells[u(free)], cuts[u(row + 1)], free = LF, free, free + 1
