"""Dates, times and durations, a cell at a time. Times seldom repeat, so a dictionary would not help.

A helper gives where it stopped, which is past the cell's end if it found no sense.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, INDEXES, INT, WORDS_OUT, apart, inline, kernel
from pipelines.kernels.cuts import SPACE, unwrap
from pipelines.kernels.intrinsics import load_word, prefetch, u

# The rows of the output: microseconds since 1970 as written, and by how many those are ahead of UTC.
FAULT, MICROSECONDS, OFFSET, ROWS = range(4)
NOT_A_TIME, NEEDS_ORDER = 1, 2
NO_OFFSET = -(2**63)
# What the cells are: dates, with the order of day and month where it is known, or durations.
ANY_ORDER, DAY_FIRST, MONTH_FIRST, DURATIONS = range(4)

_PLUS, _MINUS, _ZERO, _POINT, _COMMA, _COLON, _SLASH, _A, _T = b"+-0.,:/at"
_SECOND = 10**6
_MINUTE, _HOUR, _DAY = 60 * _SECOND, 3600 * _SECOND, 86_400 * _SECOND
_FAILED = 2**40
_WORD = -1  # in place of a number's count of digits, for a month's name


def _packed(word: str) -> int:
    """As `_word` gives it."""
    return sum((ord(letter) - _A + 1) << 5 * at for at, letter in enumerate(reversed(word)))


def _names(full: str) -> np.ndarray:
    """For each name a row: its first three letters, its first four, and all."""
    return np.array([[_packed(name[:size]) for size in (3, 4, 9)] for name in full.split()]).ravel()


_MONTHS = _names("january february march april may june july august september october november december")
_WEEKDAYS = _names("monday tuesday wednesday thursday friday saturday sunday thurs")
_AM, _PM, _Z, _UTC, _GMT, _ST, _ND, _RD, _TH = map(_packed, ("am", "pm", "z", "utc", "gmt", "st", "nd", "rd", "th"))
_YEAR_SIGN, _MONTH_SIGN, _DAY_SIGN = (int.from_bytes(sign.encode(), "little") for sign in "年月日")
_DAYS_BEFORE = np.array([0, 31, 59, 90, 120, 151, 181, 212, 243, 273, 304, 334, 365])


@inline
def _number(text: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """The end, value and count of up to nine digits."""
    start, value, end = at, 0, min(end, at + 9)
    while at < end and u(text[u(at)] - _ZERO) < u(10):
        value, at = 10 * value + text[u(at)] - _ZERO, at + 1
    return at, value, at - start


@inline
def _pair(text: np.ndarray, at: int) -> int:
    """Two digits, or a negative number that outweighs any others."""
    tens, ones = text[u(at)] - _ZERO, text[u(at + 1)] - _ZERO
    return 10 * tens + ones if (u(tens) < u(10)) & (u(ones) < u(10)) else -_FAILED


@inline
def _word(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The end of up to ten letters, and five bits for each."""
    word, end = 0, min(end, at + 10)
    while at < end and u((text[u(at)] | 32) - _A) < u(26):
        word, at = word << 5 | text[u(at)] & 31, at + 1
    return at, word


@inline
def _place(word: int, names: np.ndarray) -> int:
    """Which name a word is, counted from 1; or 0."""
    for at in range(len(names)):
        if names[at] == word:
            return at // 3 + 1
    return 0


@inline
def _past(text: np.ndarray, at: int, end: int, byte: int) -> int:
    return at + (at < end and text[u(at)] == byte)


@inline
def _past_gap(text: np.ndarray, at: int, end: int) -> int:
    while at < end:
        if text[u(at)] + 0 in (_MINUS, _SLASH, _POINT, _COMMA, SPACE):
            at += 1
        elif load_word(text, at) & 0xFFFFFF in (_YEAR_SIGN, _MONTH_SIGN):
            at += 3
        else:
            break
    return at


@inline
def _part(text: np.ndarray, at: int, end: int) -> tuple[int, int, int]:
    """A day, month or year: its end, its value, and its count of digits or _WORD."""
    at, value, size = _number(text, at, end)
    after, word = _word(text, at, end)
    if size:
        return after if word in (_ST, _ND, _RD, _TH) else at, value, size
    return after, _place(word, _MONTHS), _WORD


@apart
def _spelt_date(text: np.ndarray, at: int, end: int, order: int) -> tuple[int, int, int, int, bool]:
    """The end, year, month and day of a date in any spelling, and whether its order is a guess."""
    after, word = _word(text, at, end)
    if word and _place(word, _WEEKDAYS):
        at = _past_gap(text, after, end)
    at, first, first_size = _part(text, at, end)
    if first_size == 8:
        return at, first // 10_000, first // 100 % 100, first % 100, False
    dotted = text[u(at)] == _POINT  # then the day comes first everywhere
    at, second, second_size = _part(text, _past_gap(text, at, end), end)
    at, third, third_size = _part(text, _past_gap(text, at, end), end)
    if third_size != 4 and at < end and text[u(at)] == _COLON:  # Mar 1 09:00:00 has no year
        return _FAILED, 0, 0, 0, False
    at += 3 * (load_word(text, at) & 0xFFFFFF == _DAY_SIGN)
    if first_size == 4:
        return at if second_size <= 2 and 0 < third_size <= 2 else _FAILED, first, second, third, False
    if max(first_size, second_size) > 2 or third_size not in (2, 4) or first_size == second_size == _WORD:
        return _FAILED, 0, 0, 0, False
    year = third if third_size == 4 else third + (2000 if third < 50 else 1900)  # as in Excel
    numeric = min(first_size, second_size) > 0
    if first_size == _WORD or (numeric and order == MONTH_FIRST):
        return at, year, first, second, False
    return at, year, second, first, numeric and order == ANY_ORDER and not dotted


@inline
def _days(year: int, month: int, day: int) -> int:
    """Since 1970, or _FAILED."""
    if year < 1 or not 1 <= month <= 12:
        return _FAILED
    leap = (year & 3 == 0) & ((u(year) % u(100) != 0) | (year & 15 == 0))
    before = _DAYS_BEFORE[u(month - 1)] + (leap & (month > 2))
    if day < 1 or before + day > _DAYS_BEFORE[u(month)] + (leap & (month > 1)):
        return _FAILED
    centuries = np.int64(u(year - 1) // u(100))
    return 365 * (year - 1) + ((year - 1) >> 2) - centuries + (centuries >> 2) + before + day - 719_163


@inline
def _clock(text: np.ndarray, at: int, end: int, compact: bool) -> tuple[int, int]:
    """The end and microseconds of 9:05, 9:05:00.25 pm or, if it may be `compact`, 090500."""
    at, hours, size = _number(text, at, end)
    if compact and size == 6:
        hours, minutes, seconds = hours // 10_000, hours // 100 % 100, hours % 100
    elif size and at + 3 <= end and text[u(at)] == _COLON:
        minutes, seconds, at = _pair(text, at + 1), 0, at + 3
        size = 6 * (at < end and text[u(at)] == _COLON)
        if size:
            seconds, at = _pair(text, at + 1), at + 3
    else:
        return _FAILED, 0
    fraction = 0
    if size and at + 1 < end and text[u(at)] + 0 in (_POINT, _COMMA):
        at, fraction, size = _number(text, at + 1, end)
        for _ in range(size, 9):
            fraction *= 10
    if at < end:
        after, word = _word(text, _past(text, at, end, SPACE), end)
        if word in (_AM, _PM):
            at, hours = after if hours <= 12 else _FAILED, hours % 12 + 12 * (word == _PM)
    if not (0 <= minutes < 60 and 0 <= seconds < 60):
        return _FAILED, 0
    return at, hours * _HOUR + minutes * _MINUTE + seconds * _SECOND + fraction // 1000


@inline
def _offset(text: np.ndarray, at: int, end: int) -> tuple[int, int]:
    """The end and microseconds of Z, UTC, +02:00, GMT-5 or +0000 UTC."""
    at, word = _word(text, _past(text, at, end, SPACE), end)
    if word not in (0, _Z, _UTC, _GMT) or at == end:
        return at if word in (_Z, _UTC, _GMT) else _FAILED, 0
    sign = text[u(at)] + 0
    at, hours, size = _number(text, at + 1, end)
    minutes = 0
    if size == 4:
        hours, minutes = hours // 100, hours % 100
    elif at < end and text[u(at)] == _COLON:
        minutes, at = _pair(text, at + 1), at + 3
    if sign not in (_PLUS, _MINUS) or size not in (1, 2, 4) or hours > 23 or not 0 <= minutes < 60:
        return _FAILED, 0
    after, word = _word(text, _past(text, at, end, SPACE), end)
    return after if word == _UTC else at, (hours * _HOUR + minutes * _MINUTE) * (1 if sign == _PLUS else -1)


@inline
def _time(text: np.ndarray, at: int, end: int, order: int) -> tuple[int, int, int]:
    year, month, day = 100 * _pair(text, at) + _pair(text, at + 2), _pair(text, at + 5), _pair(text, at + 8)
    if end - at >= 10 and text[u(at + 4)] == text[u(at + 7)] == _MINUS and (year | month | day) >= 0:
        at, guessed = at + 10, False
    else:
        at, year, month, day, guessed = _spelt_date(text, at, end, order)
    clock, offset = 0, NO_OFFSET
    if at < end:
        joint, start = text[u(at)] + 0, _past(text, at, end, _COMMA)
        while start < end and text[u(start)] == SPACE:
            start += 1
        start += joint | 32 == _T or joint == _COLON
        at, clock = _clock(text, start, end, joint | 32 == _T) if start > at else (_FAILED, 0)
    if at < end:
        at, offset = _offset(text, at, end)
    days = _days(year, month, day)
    if at != end or clock > _DAY or (days == _FAILED and not guessed):
        return NOT_A_TIME, 0, NO_OFFSET
    return (NEEDS_ORDER, 0, NO_OFFSET) if guessed else (0, days * _DAY + clock, offset)


@apart
def _duration(text: np.ndarray, start: int, end: int) -> tuple[int, int, int]:
    digits = _past(text, start, end, _MINUS)
    at, length = _clock(text, digits, end, False)
    return NOT_A_TIME * (at != end), -length if digits > start else length, NO_OFFSET


@kernel(BYTES, INDEXES, INDEXES, INT, INT, WORDS_OUT)
def read_times(
    text: np.ndarray, cuts: np.ndarray, records: np.ndarray, field: int, order: int, found: np.ndarray
) -> None:
    """Fill the ROWS rows of `found`, which have an item for each record."""
    count = len(records)
    for row in range(count):
        cut = records[u(row)] + field
        prefetch(text, cuts[u(cut)] + 4096)
        prefetch(cuts, cut + 768)
        start, end = unwrap(text, cuts[u(cut)] + 1, cuts[u(cut + 1)] + 0)
        fault, time, offset = _duration(text, start, end) if order == DURATIONS else _time(text, start, end, order)
        found[u(row)], found[u(MICROSECONDS * count + row)], found[u(OFFSET * count + row)] = fault, time, offset
