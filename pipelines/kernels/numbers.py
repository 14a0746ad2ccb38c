"""Step 3 of the scanner, for a column of numbers: convert sign, digits and decimal mark.

A stride of cells is copied side by side, four bytes (a *quad*) at a time from their right ends. The loops that
follow have no branches and keep to narrow types, so the compiler makes each instruction work on many cells.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from pipelines.kernels.compiler import BYTES, BYTES_OUT, INDEXES, INDEXES_OUT, INT, WORDS_OUT, apart, inline, kernel
from pipelines.kernels.cuts import CR, QUOTE, SPACE, unwrap
from pipelines.kernels.intrinsics import load_quad, u

PLAIN_DIGITS = 18
_STRIDE, _MOST_QUADS = 512, 5
_PLUS, _MINUS, _ZERO = b"+-0"
u8: Any = np.uint8
u16: Any = np.uint16
u32: Any = np.uint32
_NO_MARK = u8(255)

# The scratch arrays have rows with an item for each cell of the stride. These are the rows of `notes`.
_FIRST, _SIZE, _MARK_AT, _WORST, _NOTE_BYTES = range(0, 5 * _STRIDE, _STRIDE)
_QUAD_BYTES = 4 * _STRIDE * (_MOST_QUADS + 1)
SCRATCH_BYTES = 3 * _QUAD_BYTES + _NOTE_BYTES
# What is found out about each field: how many cells are no plain number, and whether any is negative or has a mark.
OTHERS, SIGNED, _MARKED, FINDINGS = range(4)


@inline
def _take(
    text: np.ndarray, cut: int, end: int, bounds: np.ndarray, quads: np.ndarray, notes: np.ndarray, cell: int
) -> None:
    first, last_quad = text[u(cut + 1)], load_quad(text, end - 4)
    bounds[u(2 * cell)], bounds[u(2 * cell + 1)] = cut, end
    quads[u(cell)], notes[u(_FIRST + cell)] = last_quad, first


@apart
def _take_cells(
    text: np.ndarray, cuts: np.ndarray, records: np.ndarray, bounds: np.ndarray, quads: np.ndarray, notes: np.ndarray
) -> None:
    """Each cell's first byte and last quad, without padding and quotes."""
    for cell in range(len(records)):
        cut = records[u(cell)] + 0
        _take(text, cuts[u(cut)] + 0, cuts[u(cut + 1)] + 0, bounds, quads, notes, cell)
    least_first, least_last = u8(255), u32(2**32 - 1)
    for cell in range(len(records)):
        least_first, least_last = min(least_first, notes[u(_FIRST + cell)]), min(least_last, quads[u(cell)])
    for cell in range(len(records) if least_first <= QUOTE or least_last >> 24 <= SPACE else 0):
        start, end = np.int64(bounds[u(2 * cell)]) + 1, np.int64(bounds[u(2 * cell + 1)])
        end -= text[u(end - 1)] == CR and start < end
        if text[u(start)] <= QUOTE or text[u(end - 1)] <= SPACE:
            start, end = unwrap(text, start, end)
        _take(text, start - 1, end, bounds, quads, notes, cell)


@apart
def _measure(bounds: np.ndarray, notes: np.ndarray, cells: int) -> int:
    """Note each cell's size without its sign, and return the largest."""
    largest = u8(0)
    for cell in range(cells):
        notes[u(_SIZE + cell)] = min(u32(bounds[u(2 * cell + 1)] - bounds[u(2 * cell)]), u32(99))
    for cell in range(cells):
        first = notes[u(_FIRST + cell)]
        size = u8(notes[u(_SIZE + cell)] - 1 - ((first == u8(_MINUS)) | (first == u8(_PLUS))))
        notes[u(_SIZE + cell)], notes[u(_MARK_AT + cell)], notes[u(_WORST + cell)] = size, _NO_MARK, 0
        largest = max(largest, size)
    return largest


@apart
def _take_quads(text: np.ndarray, bounds: np.ndarray, quads: np.ndarray, cells: int, length: int) -> None:
    for cell in range(cells if length > 1 else 0):
        end = np.int64(bounds[u(2 * cell + 1)])
        second, third = load_quad(text, end - 8), load_quad(text, end - 12)
        quads[u(_STRIDE + cell)], quads[u(2 * _STRIDE + cell)] = second, third
    for quad in range(3, length):
        for cell in range(cells):
            quads[u(_STRIDE * quad + cell)] = load_quad(text, np.int64(bounds[u(2 * cell + 1)]) - 4 * quad - 4)


@inline
def _digit(byte: int, place: int, size: int) -> int:
    return u8(byte - _ZERO) if u8(place) < size else u8(0)


@inline
def _past_mark(digit: int, next_digit: int, place: int, mark: int, mark_at: int) -> tuple[int, int]:
    mark_at = min(mark_at, u8(place) if digit == mark else _NO_MARK)
    return digit if mark_at == _NO_MARK else next_digit, mark_at


@inline
def _read_quad(
    quads: np.ndarray, notes: np.ndarray, values: np.ndarray, cells: int, place: int, mark: int, marked: bool
) -> None:
    """Each cell's value in the first row of `quads`. From the mark on, digits come from one byte further left."""
    chars = quads.view(u8)
    for cell in range(cells):
        size = notes[u(_SIZE + cell)]
        ones = _digit(chars[u(4 * cell + 3)], place, size)
        tens = _digit(chars[u(4 * cell + 2)], place + 1, size)
        hundreds = _digit(chars[u(4 * cell + 1)], place + 2, size)
        thousands = _digit(chars[u(4 * cell)], place + 3, size)
        if marked:
            beyond, mark_at = _digit(quads[u(_STRIDE + cell)] >> 24, place + 4, size), notes[u(_MARK_AT + cell)]
            ones, mark_at = _past_mark(ones, tens, place, mark, mark_at)
            tens, mark_at = _past_mark(tens, hundreds, place + 1, mark, mark_at)
            hundreds, mark_at = _past_mark(hundreds, thousands, place + 2, mark, mark_at)
            thousands, notes[u(_MARK_AT + cell)] = _past_mark(thousands, beyond, place + 3, mark, mark_at)
        values[u(cell)] = u8(thousands * 10 + hundreds) * 100 + u8(tens * 10 + ones)
        notes[u(_WORST + cell)] = max(notes[u(_WORST + cell)], ones, tens, hundreds, thousands)


@apart
def _read_quads(
    quads: np.ndarray, notes: np.ndarray, values: np.ndarray, cells: int, length: int, mark: int, marked: bool
) -> None:
    for quad in range(length):
        row = _STRIDE * quad
        if marked:  # a constant leaves the loop without a branch
            _read_quad(quads[row:], notes, values[row:], cells, 4 * quad, mark, True)
        else:
            _read_quad(quads[row:], notes, values[row:], cells, 4 * quad, mark, False)


@apart
def _judge(notes: np.ndarray, cells: int, places: np.ndarray, mark: int) -> tuple[bool, bool, bool]:
    """Leave 1 as the worst of each cell that is no plain number.

    Returns whether any is such, whether any is negative, and whether the worst in any was the mark.
    """
    any_other = any_negative = any_mark = u8(0)
    for cell in range(cells):
        any_mark = u8(any_mark | (notes[u(_WORST + cell)] == mark))
        mark_at = notes[u(_MARK_AT + cell)]
        digit_count = u8(notes[u(_SIZE + cell)] - (mark_at != _NO_MARK))
        other = (notes[u(_WORST + cell)] > u8(9)) | (u8(digit_count - 1) >= u8(PLAIN_DIGITS))
        negative = (notes[u(_FIRST + cell)] == u8(_MINUS)) > other
        any_other, any_negative = u8(any_other | other), u8(any_negative | negative)
        places[u(cell)], notes[u(_WORST + cell)] = u8(0) if mark_at == _NO_MARK else mark_at, other
    return any_other != 0, any_negative != 0, any_mark != 0


@apart
def _join(values: np.ndarray, eights: np.ndarray, cells: int, length: int, digits: np.ndarray) -> None:
    """Put the values of `length` quads together, by way of two numbers of eight digits."""
    for cell in range(cells if length == 1 else 0):
        digits[u(cell)] = values[u(cell)]
    for quad in range(0, min(length, 4) if length > 1 else 0, 2):
        low, weight = _STRIDE * quad, u16(10**4 * (quad + 1 < length))
        for cell in range(cells):
            eights[u(low // 2 + cell)] = values[u(low + _STRIDE + cell)] * weight + values[u(low + cell)]
    for cell in range(cells if length > 1 else 0):
        digits[u(cell)] = eights[u(_STRIDE + cell)] * u32(10**8 * (length > 2)) + eights[u(cell)]
    for cell in range(cells if length > 4 else 0):
        digits[u(cell)] += np.int64(values[u(4 * _STRIDE + cell)]) * 10**16


@kernel(BYTES, INDEXES, INDEXES, INDEXES, INT, BYTES_OUT, WORDS_OUT, BYTES_OUT, INDEXES_OUT, WORDS_OUT)
def read_numbers(
    text: np.ndarray,
    cuts: np.ndarray,
    records: np.ndarray,
    fields: np.ndarray,
    mark: int,
    scratch: np.ndarray,
    digits: np.ndarray,
    places: np.ndarray,
    others: np.ndarray,
    findings: np.ndarray,
) -> None:
    """Give the number in some fields of each record as digits / 10**places, while its text is in the cache.

    The rows of cells that are anything else go to `others`. Each output has one field's part after another's,
    and `findings` starts as zeros. A digit as `mark` means none. MARGIN readable bytes come before the text.
    """
    bounds, quads = scratch[:_QUAD_BYTES].view(u32), scratch[_QUAD_BYTES : 2 * _QUAD_BYTES].view(u32)
    values, notes = scratch[2 * _QUAD_BYTES : 3 * _QUAD_BYTES].view(u16), scratch[3 * _QUAD_BYTES :]
    for row in range(0, len(records), _STRIDE):
        cells = min(_STRIDE, len(records) - row)
        for column in range(len(fields)):
            part, found = column * len(records), findings[FINDINGS * column :]
            _take_cells(text, cuts[fields[column] :], records[row : row + cells], bounds, quads, notes)
            while True:
                length = max(1, min(_MOST_QUADS, (_measure(bounds, notes, cells) + 3) >> 2))
                _take_quads(text, bounds, quads, cells, length)
                _read_quads(quads, notes, values, cells, length, u8(mark - _ZERO), found[_MARKED] != 0)
                any_other, any_negative, any_mark = _judge(notes, cells, places[part + row :], u8(mark - _ZERO))
                if not any_mark or found[_MARKED] or u8(mark - _ZERO) <= 9:
                    break
                found[_MARKED] = 1  # marks are looked for from the first stride that has one
            numbers, count = digits[part + row :], found[OTHERS]
            _join(values, bounds, cells, length, numbers)
            for cell in range(cells if any_negative else 0):
                number = numbers[u(cell)]
                numbers[u(cell)] = -number if notes[u(_FIRST + cell)] == u8(_MINUS) else number
            for cell in range(cells if any_other else 0):
                others[u(part + count)] = row + cell
                count += notes[u(_WORST + cell)]
            found[OTHERS], found[SIGNED] = count, found[SIGNED] | any_negative
