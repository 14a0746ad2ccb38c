"""Numbers in all their spellings, a cell at a time: money, thousands, exponents and up to 38 digits.

It takes the cells that `numbers.py`, which converts many plain ones at once, leaves over.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, INDEXES, INT, WORDS_OUT, apart, inline, kernel
from pipelines.kernels.cuts import SPACE, unwrap
from pipelines.kernels.intrinsics import add_with_carry, load_word, u
from pipelines.limits import DIGITS

# The rows of the output: the value is (HIGH << 64 | LOW) * 10**EXPONENT, and CURRENCY holds its sign's bytes.
FAULT, LOW, HIGH, EXPONENT, CURRENCY, ROWS = range(6)
NOT_A_NUMBER, TWO_WAYS, SEVERAL, THOUSANDS_POINTS, DECIMAL_COMMA, TOO_LONG, BEYOND_FLOATS = range(1, 8)

_PLUS, _MINUS, _ZERO, _POINT, _COMMA, _APOSTROPHE, _OPEN, _CLOSE, _DOLLAR, _E, _CAPITAL_A = b"+-0.,'()$eA"
# What may stand for `mark` beside a point or a comma; `values/decimal_marks.py` explains the digits.
_NO_MARK, _MARK_OR_SEPARATOR, _POINT_ASSUMED = b"\x0012"
_NO_BREAK, _NARROW, _THIN, _BAHT = (int.from_bytes(mark.encode(), "little") for mark in "\xa0\u202f\u2009฿")
_LEAST_POWER, _GREATEST_POWER = -324, 309  # of a float


@inline
def _is_digit(byte: int) -> bool:
    return u(byte - _ZERO) < u(10)


@inline
def _blank(text: np.ndarray, at: int) -> int:
    """How many bytes the blank at `at` has, or 0."""
    three = load_word(text, at) & 0xFFFFFF
    return 1 if three & 0xFF == SPACE else 2 if three & 0xFFFF == _NO_BREAK else 3 * (three in (_NARROW, _THIN))


@inline
def _currency(text: np.ndarray, at: int) -> int:
    """How many bytes the currency sign at `at` has, or 0. A dollar may have two capitals, as in US$."""
    first, second, third = text[u(at)] + 0, text[u(at + 1)] + 0, text[u(at + 2)] + 0
    if first == _DOLLAR:
        return 1
    if u(first - _CAPITAL_A) < u(26):
        return 2 if second == _DOLLAR else 3 * (u(second - _CAPITAL_A) < u(26) and third == _DOLLAR)
    if first == 0xC2:
        return 2 * (second in (0xA3, 0xA5))  # £ and ¥
    return 3 * ((first == 0xE2 and second == 0x82 and third >= 0xA0) or load_word(text, at) & 0xFFFFFF == _BAHT)


@inline
def _dress(text: np.ndarray, at: int, end: int, signs: int, currency: int, before: bool) -> tuple[int, int, int]:
    """Step over what stands before or after the digits. `signs` collects a byte for each sign or bracket."""
    while at < end and signs < 2**16:
        byte = text[u(at)] + 0
        if _is_digit(byte):
            break
        size = _blank(text, at)
        if (byte == _MINUS) | (before & ((byte == _PLUS) | (byte == _OPEN))) | ((byte == _CLOSE) > before):
            signs, size = signs << 8 | byte, 1
        elif not size and not currency:
            size = _currency(text, at)
            currency = load_word(text, at) & ((1 << 8 * size) - 1)
        if not size:
            break
        at += size
    return at, signs, currency


@inline
def _figures(text: np.ndarray, at: int, end: int) -> tuple[int, int, int, int, int, int, bool]:
    """Step over digits and the marks between them.

    Gives the end, how many marks there are, the first and the last, the digits before the first and after
    the last, and whether those between stand as thousands do.
    """
    marks = first = last = leading = run = threes = twos = previous = 0
    while at < end:
        byte, size = text[u(at)] + 0, 1
        if _is_digit(byte):
            run, at = run + 1, at + 1
            continue
        if byte not in (_POINT, _COMMA):
            byte, size = SPACE, 1 if byte == _APOSTROPHE else _blank(text, at)
            if not size or at + size >= end or not _is_digit(text[u(at + size)] + 0):
                break
        if marks:
            same = last == first
            threes, twos, previous = threes + (run == 3 and same), twos + (run == 2 and same), run
        else:
            first, leading = byte, run
        marks, last, run, at = marks + 1, byte, 0, at + size
    groups, closing = (marks, run) if last == first else (marks - 1, previous)
    threes += last == first and run == 3
    lakhs = first == _COMMA and leading <= 2 and twos == groups - 1 and threes == 1 and closing == 3
    return at, marks, first, last, leading, run, 1 <= leading <= 3 and (threes == groups or lakhs)


@inline
def _exponent(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    sign = text[u(at + 1)] + 0
    start = at + 1 + (sign in (_PLUS, _MINUS))
    if start >= end or text[u(at)] | 32 != _E or not _is_digit(text[u(start)] + 0):
        return at, 0
    at, exponent = start, 0
    while at < end and _is_digit(text[u(at)] + 0):
        at, exponent = at + 1, min(10 * exponent + text[u(at)] - _ZERO, 10**9)
    return at, -exponent if sign == _MINUS else exponent


@inline
def _judge(mark: int, marks: int, first: int, last: int, may_group: bool, whole_runs: bool) -> tuple[int, bool]:
    """The fault, if any, and whether the last mark is the decimal one."""
    if mark == _MARK_OR_SEPARATOR and first == last == _COMMA and whole_runs:
        return SEVERAL, False
    if marks == 1 and last != SPACE:
        if may_group:  # 1,234 or 1.234
            known, assumed = mark in (_POINT, _COMMA), last == _POINT and mark in (_NO_MARK, _POINT_ASSUMED)
            return TWO_WAYS * (not known and not assumed), not known or last == mark
        wrong = last == _COMMA and mark in (_POINT, _POINT_ASSUMED)
        return wrong * (DECIMAL_COMMA if whole_runs else NOT_A_NUMBER), True
    if not may_group or (last == SPACE and first != SPACE):
        return NOT_A_NUMBER, False
    return THOUSANDS_POINTS * (first == _POINT and mark in (_POINT, _POINT_ASSUMED)), last != first


@inline
def _value(text: np.ndarray, start: int, stop: int) -> tuple[int, int, int, int]:
    """The low and high words of the digits without their last zeros, how many they are, and how many zeros."""
    zeros = 0
    while stop > start and not u(text[u(stop - 1)] - _ZERO - 1) < u(9):
        zeros, stop = zeros + (text[u(stop - 1)] == _ZERO), stop - 1
    low = high = count = 0
    for at in range(start, stop):
        if not _is_digit(text[u(at)] + 0):
            continue
        digit = text[u(at)] - _ZERO
        if count < 18:
            low = 10 * low + digit
        else:
            twice = add_with_carry(low, high, low, high)
            low, high = add_with_carry(twice[0], twice[1], digit, 0)
            for _ in range(4):
                low, high = add_with_carry(low, high, twice[0], twice[1])
        count += count > 0 or digit > 0
    return low, high, count, zeros


@apart
def _read(text: np.ndarray, at: int, end: int, mark: int) -> tuple[int, int, int, int, int]:
    start, signs, currency = _dress(text, at, end, 0, 0, True)
    stop, marks, first, last, leading, trailing, grouped = _figures(text, start, end)
    at, exponent = _exponent(text, stop, end)
    may_group = grouped and at == stop and text[u(start)] != _ZERO
    at, signs, currency = _dress(text, at, end, signs, currency, False)
    negative = signs in (_MINUS, _OPEN << 8 | _CLOSE)
    if at != end or not (negative or signs in (0, _PLUS)) or not leading + trailing:
        return NOT_A_NUMBER, 0, 0, 0, 0
    if marks:
        fault, has_fraction = _judge(mark, marks, first, last, may_group, leading > 0 and trailing > 0)
        if fault:
            return fault, 0, 0, 0, 0
        exponent -= trailing * has_fraction
    low, high, count, zeros = _value(text, start, stop)
    exponent = exponent + zeros if count else 0
    if count > DIGITS or not _LEAST_POWER < exponent + count <= _GREATEST_POWER:
        return TOO_LONG if count > DIGITS else BEYOND_FLOATS, 0, 0, 0, 0
    while exponent > 0 and count + exponent <= 18:  # 100 keeps the scale of the whole numbers around it
        low, count, exponent = 10 * low, count + 1, exponent - 1
    if negative:
        low, high = add_with_carry(~low, ~high, 1, 0)
    return 0, low, high, exponent, currency


@kernel(BYTES, INDEXES, INDEXES, INT, INT, WORDS_OUT)
def read_spelt_numbers(
    text: np.ndarray, cuts: np.ndarray, records: np.ndarray, field: int, mark: int, found: np.ndarray
) -> None:
    """Fill the ROWS rows of `found`, which have an item for each record."""
    count = len(records)
    for row in range(count):
        cut = records[u(row)] + field
        start, end = unwrap(text, cuts[u(cut)] + 1, cuts[u(cut + 1)] + 0)
        number = _read(text, start, end, mark)
        for part in range(ROWS):
            found[u(part * count + row)] = number[part]
