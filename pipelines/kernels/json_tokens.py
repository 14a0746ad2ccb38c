"""Where a JSON string, number or word ends, and what can be wrong with a record.

Beside RFC 8259, NaN and Infinity are taken, which Python writes.
Buffers have MARGIN readable bytes after their text.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import inline
from pipelines.kernels.cuts import BACKSLASH, CR, LF, QUOTE, SPACE, TAB
from pipelines.kernels.intrinsics import load_word, lowest_bit, u, word_of, wrapping_add

BLANK, NO_OBJECT, ENDS_EARLY, MALFORMED, BAD_STRING, TRAILING, TOO_DEEP, NO_ROOM = range(1, 9)
OPEN, CLOSE, OPEN_LIST, CLOSE_LIST, COMMA, COLON, _MINUS, _PLUS, POINT, ZERO, _E, UNICODE_ESCAPE = b"{}[],:-+.0eu"
TRUE, FALSE, NULL, NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)
_ONES, _TOPS = 0x0101010101010101, word_of(0x8080808080808080)
ESCAPED = np.zeros(256, np.uint8)
ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -(2**20), np.int32)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inline
def past_blanks(text: np.ndarray, at: int, end: int) -> int:
    while text[u(at)] <= SPACE and at < end and text[u(at)] + 0 in (SPACE, TAB, LF, CR):
        at += 1
    return at


@inline
def _below(word: int, bound: int) -> int:
    """Its lowest bit is the top one of the word's first byte below `bound`."""
    return wrapping_add(word, -bound * _ONES) & ~word & _TOPS


@inline
def plain_end(text: np.ndarray, at: int, end: int) -> int:
    """The next quote, backslash or control character, or some place from `end` on."""
    while at < end:
        word = load_word(text, at)
        # With this bit flipped, a quote is the first byte after the control characters.
        found = _below(word ^ 2 * _ONES, SPACE + 1) | _below(word ^ BACKSLASH * _ONES, 1)
        if found:
            return at + (lowest_bit(found) >> 3)
        at += 8
    return at


@inline
def hex_value(text: np.ndarray, at: int) -> int:
    """Four digits, or a negative number."""
    value = 0
    for offset in range(4):
        value = 16 * value + _HEX[text[u(at + offset)]]
    return value


@inline
def string_end(text: np.ndarray, at: int, end: int) -> int:
    """Past the string that opens at `at`, or the negative of a fault."""
    at += 1
    while True:
        at = plain_end(text, at, end)
        if at >= end:
            return -ENDS_EARLY
        if text[u(at)] == QUOTE:
            return at + 1
        following = text[u(at + 1)]
        if text[u(at)] != BACKSLASH or not (
            ESCAPED[following] or (following == UNICODE_ESCAPE and hex_value(text, at + 2) >= 0)
        ):
            return -BAD_STRING
        at += 2


@inline
def _digits_end(text: np.ndarray, at: int) -> int:
    while True:
        word = load_word(text, at)
        others = (wrapping_add(word & ~_TOPS ^ ZERO * _ONES, (0x80 - 10) * _ONES) | word) & _TOPS
        if others:
            return at + (lowest_bit(others) >> 3)
        at += 8


@inline
def bare_end(text: np.ndarray, at: int) -> int:
    """Past a number or a word such as true, or the negative of a fault."""
    first = at + (text[u(at)] == _MINUS)
    stop = _digits_end(text, first)
    if stop == first:
        word = load_word(text, at)
        size = 4 * (word & 0xFFFFFFFF in (TRUE, NULL)) + 5 * (word & 0xFFFFFFFFFF == FALSE)
        size += 3 * (word & 0xFFFFFF == NAN) + (8 + first - at) * (load_word(text, first) == _INFINITY)
        return at + size if size else -MALFORMED
    is_bad = (text[u(first)] == ZERO) & (stop > first + 1)
    if text[u(stop)] == POINT:
        first, stop = stop + 1, _digits_end(text, stop + 1)
        is_bad |= stop == first
    if text[u(stop)] | 32 == _E:
        first = stop + 1 + (text[u(stop + 1)] + 0 in (_PLUS, _MINUS))
        stop = _digits_end(text, first)
        is_bad |= stop == first
    return -MALFORMED if is_bad else stop
