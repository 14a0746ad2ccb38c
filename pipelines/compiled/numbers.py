"""Step 3 of the scanner, for a column of numbers: convert sign, digits and decimal mark, eight bytes at once."""

from __future__ import annotations

import numpy as np

from pipelines.compiled.compiler import BYTES, BYTES_OUT, INDEXES, INDEXES_OUT, INT, WORDS_OUT, inline, kernel
from pipelines.compiled.cuts import QUOTE, SPACE, unwrap
from pipelines.compiled.intrinsics import load_word, lowest_bit, shift_down, u, word_of, wrapping_add

PLAIN_DIGITS = 18
_PLUS, _MINUS, _ZERO = b"+-0"
_ZEROS = 0x3030303030303030
_PAST_NINE = 0x7676767676767676
_TOP_BITS = word_of(0x8080808080808080)


@inline
def _value_of_eight(digits: int) -> int:
    """The number whose digits are this word's bytes, lowest byte first."""
    pairs = shift_down(digits * (10 << 8 | 1), 8) & 0x00FF00FF00FF00FF
    fours = shift_down(pairs * (100 << 16 | 1), 16) & 0x0000FFFF0000FFFF
    return shift_down(fours * (10_000 << 32 | 1), 32)


@inline
def _unsigned(text: np.ndarray, start: int, end: int, mark: int) -> tuple[int, int]:
    """The digits of text[start:end] and how many follow the mark, or -1 digits for any other cell."""
    length = end - start
    if u(length - 1) > u(PLAIN_DIGITS):
        return -1, 0
    value, places, marked = 0, 0, False
    while True:
        size = ((end - start - 1) & 7) + 1
        word = (load_word(text, start) ^ _ZEROS) << (64 - 8 * size)
        start += size
        others = (word | wrapping_add(word, _PAST_NINE)) & _TOP_BITS
        weight = 100_000_000
        if others:
            bit = lowest_bit(others) - 7
            if marked | (others != 128 << bit) | (shift_down(word, bit) & 0xFF != mark ^ _ZERO):
                return -1, 0
            word = (word & (-256 << bit)) | (word & ~(-1 << bit)) << 8
            places, marked, weight = end - start + 7 - (bit >> 3), True, 10_000_000
        value = wrapping_add(value * weight, _value_of_eight(word))
        if start == end:
            return (value, places) if u(length - marked - 1) < u(PLAIN_DIGITS) else (-1, 0)


@kernel(BYTES, INDEXES, INDEXES, INT, INT, WORDS_OUT, BYTES_OUT, INDEXES_OUT)
def read_numbers(
    text: np.ndarray,
    cuts: np.ndarray,
    records: np.ndarray,
    field: int,
    mark: int,
    digits: np.ndarray,
    places: np.ndarray,
    others: np.ndarray,
) -> int:
    """Give each record's number as digits / 10**places.

    The rows of cells that are anything else go to `others`, whose length is returned.
    """
    count = 0
    for row in range(len(records)):
        cut = records[u(row)] + field
        start, end = cuts[u(cut)] + 1, cuts[u(cut + 1)] + 0
        if text[u(start)] <= QUOTE or text[u(end - 1)] <= SPACE:
            start, end = unwrap(text, start, end)
        negative = text[u(start)] == _MINUS
        value, after_mark = _unsigned(text, start + (negative | (text[u(start)] == _PLUS)), end, mark)
        if value < 0:
            others[u(count)] = row
            count += 1
        digits[u(row)] = -value if negative else value
        places[u(row)] = after_mark
    return count
