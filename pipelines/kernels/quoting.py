"""The scanner's work on quoted cells that few files need."""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, BYTES_OUT, FLAG, INDEXES, INT, apart, kernel
from pipelines.kernels.cuts import BACKSLASH, CR, ENDS_CELL, ENDS_RECORD, LF, QUOTE, SPACE, lines_in, trim
from pipelines.kernels.intrinsics import u

# A separator of several bytes is overwritten with padding and then this one, so that no position moves.
STAND_IN = 0x1F
_FIRST_LETTER, _LAST_LETTER, _N = b"azn"
_LOWER_CASE = 0x20


@kernel(BYTES, INDEXES, INDEXES, INT, INT, FLAG, BYTES, BYTES_OUT)
def write_plain_cells(
    text: np.ndarray,
    cuts: np.ndarray,
    records: np.ndarray,
    field: int,
    quote: int,
    escapes: bool,
    separator: np.ndarray,
    plain: np.ndarray,
) -> None:
    """Write the value of one cell of each record to the same place in `plain`, with blanks after it."""
    for record in records:
        first, last = cuts[u(record + field)] + 1, cuts[u(record + field + 1)] + 0
        at, end = trim(text, first, last)
        quoted = end - at >= 2 and text[u(at)] == quote and text[u(end - 1)] == quote
        at, end, written = at + quoted, end - quoted, first
        while at < end:
            byte, following = text[u(at)], text[u(at + 1)]
            if at + 1 < end and escapes and byte == BACKSLASH:
                # The backslash stays before a letter, as in \N or C:\data.
                at += not _FIRST_LETTER <= following | _LOWER_CASE <= _LAST_LETTER
            elif at + 1 < end and quoted and byte == quote:
                at += following == quote
            plain[u(written)] = text[u(at)]
            at, written = at + 1, written + 1
            if byte == STAND_IN and 1 < len(separator) <= written - first:
                for offset in range(len(separator)):
                    plain[u(written - len(separator) + offset)] = separator[u(offset)]
        for at in range(written, last):
            plain[u(at)] = SPACE


@apart
def _are_whole_lines(
    text: np.ndarray, kinds: np.ndarray, start: int, end: int, blanks: bool, narrowest: int, widest: int, numeric: int
) -> bool:
    field = size = first_byte = 0
    for at in range(start, end + 1):
        byte = text[u(at)]
        if not kinds[byte]:
            first_byte = byte if not size or first_byte == QUOTE else first_byte
            size += size > 0 or byte > SPACE
            continue
        letter = first_byte | _LOWER_CASE
        if field == numeric and size and _FIRST_LETTER <= letter <= _LAST_LETTER and (letter != _N or size > 4):
            return False  # a word, and not NA or null
        ends_line = (byte == LF) | (byte == CR)
        field += size > 0 or not (blanks or (ends_line and not field))
        if ends_line and field and not narrowest <= field <= widest:
            return False
        field, size = 0 if ends_line else field, 0
    return True


@kernel(BYTES, BYTES, INDEXES, INDEXES, FLAG, INT, INT, INT)
def find_swallowed_lines(
    text: np.ndarray,
    kinds: np.ndarray,
    cuts: np.ndarray,
    rows: np.ndarray,
    blanks: bool,
    narrowest: int,
    widest: int,
    numeric: int,
) -> int:
    """The first cut of the first row that spans lines which are each a record without quoting, or -1.

    Such a line has a number in the field `numeric`, unless that is -1.
    """
    for first in rows:
        last = first + 1
        while kinds[text[u(cuts[u(last)])]] != ENDS_CELL | ENDS_RECORD:
            last += 1
        start, end = cuts[u(first)] + 1, cuts[u(last)] + 0
        if lines_in(text, start, end) and _are_whole_lines(text, kinds, start, end, blanks, narrowest, widest, numeric):
            return first
    return -1
