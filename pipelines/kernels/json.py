"""Walks JSON records, checks their grammar, and finds the values that a job reads.

A key and the object that it stands in get a code, as a cell does. Python judges each new one, and gives it an
*output* if it holds a column or may lead to one. Beside RFC 8259, NaN and Infinity are taken, which Python writes.

Buffers have MARGIN readable bytes after their text.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import (
    BYTES,
    BYTES_OUT,
    FLAG,
    INDEXES,
    INDEXES_OUT,
    INT,
    WORDS_OUT,
    apart,
    inline,
    kernel,
)
from pipelines.kernels.cuts import BACKSLASH, CR, LF, QUOTE, SPACE, TAB, escaped_bits, live_bits, starts_with_bom
from pipelines.kernels.interning import is_stored, store_cell
from pipelines.kernels.intrinsics import (
    load_word,
    lowest_bit,
    matches,
    prefetch,
    shift_down,
    store_word,
    u,
    word_of,
    wrapping_add,
)
from pipelines.kernels.pairs import enter, first_slot, mixed

BLANK, NO_OBJECT, ENDS_EARLY, MALFORMED, BAD_STRING, TRAILING, TOO_DEEP, _NO_ROOM = range(1, 9)
DEEPEST = 1000
TOP = -1  # in place of the code of a key's parent

_OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST, _COMMA, _COLON, _MINUS, _PLUS, _POINT, _ZERO, _E, _U = b"{}[],:-+.0eu"
_TRUE, _FALSE, _NULL, _NAN, _INFINITY = (
    int.from_bytes(word, "little") for word in (b"true", b"false", b"null", b"NaN", b"Infinity")
)
_END_OF_FILE = 0x1A  # as DOS marks it
_ONES, _TOPS = 0x0101010101010101, word_of(0x8080808080808080)
_ESCAPED = np.zeros(256, np.uint8)
_ESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -(2**20), np.int32)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@inline
def _past_blanks(text: np.ndarray, at: int, end: int) -> int:
    while text[u(at)] <= SPACE and at < end and text[u(at)] + 0 in (SPACE, TAB, LF, CR):
        at += 1
    return at


@inline
def _below(word: int, bound: int) -> int:
    """Its lowest bit is the top one of the word's first byte below `bound`."""
    return wrapping_add(word, -bound * _ONES) & ~word & _TOPS


@inline
def _plain_end(text: np.ndarray, at: int, end: int) -> int:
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
def _hex(text: np.ndarray, at: int) -> int:
    """Four digits, or a negative number."""
    value = 0
    for offset in range(4):
        value = 16 * value + _HEX[text[u(at + offset)]]
    return value


@inline
def _string_end(text: np.ndarray, at: int, end: int) -> int:
    """Past the string that opens at `at`, or the negative of a fault."""
    at += 1
    while True:
        at = _plain_end(text, at, end)
        if at >= end:
            return -ENDS_EARLY
        if text[u(at)] == QUOTE:
            return at + 1
        following = text[u(at + 1)]
        if text[u(at)] != BACKSLASH or not (_ESCAPED[following] or (following == _U and _hex(text, at + 2) >= 0)):
            return -BAD_STRING
        at += 2


@inline
def _digits_end(text: np.ndarray, at: int) -> int:
    while True:
        word = load_word(text, at)
        others = (wrapping_add(word & ~_TOPS ^ _ZERO * _ONES, (0x80 - 10) * _ONES) | word) & _TOPS
        if others:
            return at + (lowest_bit(others) >> 3)
        at += 8


@inline
def _bare_end(text: np.ndarray, at: int) -> int:
    """Past a number or a word such as true, or the negative of a fault."""
    first = at + (text[u(at)] == _MINUS)
    stop = _digits_end(text, first)
    if stop == first:
        word = load_word(text, at)
        size = 4 * (word & 0xFFFFFFFF in (_TRUE, _NULL)) + 5 * (word & 0xFFFFFFFFFF == _FALSE)
        size += 3 * (word & 0xFFFFFF == _NAN) + (8 + first - at) * (load_word(text, first) == _INFINITY)
        return at + size if size else -MALFORMED
    is_bad = (text[u(first)] == _ZERO) & (stop > first + 1)
    if text[u(stop)] == _POINT:
        first, stop = stop + 1, _digits_end(text, stop + 1)
        is_bad |= stop == first
    if text[u(stop)] | 32 == _E:
        first = stop + 1 + (text[u(stop + 1)] + 0 in (_PLUS, _MINUS))
        stop = _digits_end(text, first)
        is_bad |= stop == first
    return -MALFORMED if is_bad else stop


@inline
def _key_code(
    text: np.ndarray,
    start: int,
    end: int,
    parent: int,
    slots: np.ndarray,
    entries: np.ndarray,
    count: int,
    store: np.ndarray,
    offsets: np.ndarray,
) -> tuple[int, int]:
    """The code of a quoted key within `parent`, and the number of entries. Its words are a hash and the parent."""
    low = load_word(text, start) & shift_down(-1, 8 * max(0, 8 - (end - start)))
    for at in range(start + 8, end, 8):
        low = mixed(low, load_word(text, min(at, end - 8)))
    high, slot = parent << 32 | end - start, first_slot(slots, low, parent << 32 | end - start)
    while slots[u(slot)]:
        code = slots[u(slot)] - 1
        different = (entries[u(2 * code)] ^ low) | (entries[u(2 * code + 1)] ^ high)
        if not different and (end - start <= 8 or is_stored(text, start, end - start, store, offsets[u(code)])):
            return code, count
        slot = (slot + 1) & (len(slots) - 1)
    enter(slots, entries, slot, count, low, high)
    store_cell(text, start, end, store, offsets, count)
    return count, count + 1


@inline
def _walk(
    text: np.ndarray,
    at: int,
    end: int,
    slots: np.ndarray,
    entries: np.ndarray,
    count: int,
    store: np.ndarray,
    offsets: np.ndarray,
    outputs: np.ndarray,
    stack: np.ndarray,
    spans: np.ndarray,
    first: int,
    step: int,
) -> tuple[int, int]:
    """One record's fault or 0, and the number of codes. The span for output r goes to spans[first + r * step]."""
    at = _past_blanks(text, at, end)
    at = _past_blanks(text, at + 3 * starts_with_bom(text, at), end)  # `cat` leaves BOMs within a file
    if text[u(at)] != _OPEN or at >= end:
        return NO_OBJECT if _past_blanks(text, at + (text[u(at)] == _END_OF_FILE), end) < end else BLANK, count
    # The stack has the bracket that ends each open value, and above it its key's code or, if that is of no use, less.
    depth, code, closer, parent = 0, TOP, 0, TOP - 1
    while True:
        byte, output = text[u(at)] + 0, outputs[u(code)] - 1 if code >= 0 else -1
        if at >= end:
            return ENDS_EARLY, count
        if byte | 32 == _OPEN:
            if depth == DEEPEST:
                return TOO_DEEP, count
            stack[u(depth)], depth = parent << 8 | closer, depth + 1
            closer, parent = byte + 2, code if output >= 0 or depth == 1 else TOP - 1
            stop = at + 1
        else:
            stop = _string_end(text, at, end) if byte == QUOTE else _bare_end(text, at)
            if stop < 0:
                return -stop, count
        if output >= 0:
            spans[u(first + output * step)], spans[u(first + output * step + 1)] = at, stop
        at = _past_blanks(text, stop, end)

        if byte | 32 != _OPEN or text[u(at)] == closer:
            while text[u(at)] == closer and at < end:
                at, depth = _past_blanks(text, at + 1, end), depth - 1
                if not depth:
                    return TRAILING * (at < end), count
                parent, closer = stack[u(depth)] >> 8, stack[u(depth)] & 0xFF
            if text[u(at)] != _COMMA or at >= end:
                return MALFORMED if at < end else ENDS_EARLY, count
            at = _past_blanks(text, at + 1, end)

        code = TOP - 1
        if closer == _CLOSE:
            stop = _string_end(text, at, end) if text[u(at)] == QUOTE else -MALFORMED if at < end else -ENDS_EARLY
            if stop < 0:
                return -stop, count
            if parent >= TOP:
                if 2 * count == len(entries):
                    return _NO_ROOM, count
                code, count = _key_code(text, at, stop, parent, slots, entries, count, store, offsets)
            at = _past_blanks(text, stop, end)
            if text[u(at)] != _COLON:
                return MALFORMED if at < end else ENDS_EARLY, count
            at = _past_blanks(text, at + 1, end)


@kernel(BYTES, INDEXES, INDEXES, INT, INDEXES_OUT, WORDS_OUT, INT, BYTES_OUT, WORDS_OUT, INDEXES, WORDS_OUT,
        INDEXES_OUT, BYTES_OUT)  # fmt: skip
def find_values(
    text: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    record: int,
    slots: np.ndarray,
    entries: np.ndarray,
    count: int,
    store: np.ndarray,
    offsets: np.ndarray,
    outputs: np.ndarray,
    stack: np.ndarray,
    spans: np.ndarray,
    faults: np.ndarray,
) -> tuple[int, int]:
    """Walk the records from `record` on. `outputs` has each code's output, counted from 1, or 0.

    spans[output, record] gets the start and end of a value, or of its opening bracket. Stops and returns like
    `intern_pairs`.
    """
    while record < len(starts):
        start, end = starts[u(record)] + 0, ends[u(record)] + 0
        fault, count = _walk(
            text, start, end, slots, entries, count, store, offsets, outputs, stack, spans, 2 * record, 2 * len(starts)
        )
        if fault == _NO_ROOM:
            break
        faults[u(record)], record = fault, record + 1
    return record, count


@apart
def _unescape(text: np.ndarray, at: int, cells: np.ndarray, free: int) -> tuple[int, int]:
    """Write the character of one escape as UTF-8, and step past both. Half a surrogate pair makes invalid text."""
    if text[u(at + 1)] != _U:
        cells[u(free)] = _ESCAPED[text[u(at + 1)]]
        return at + 2, free + 1
    point, at = _hex(text, at + 2), at + 6
    if point >> 10 == 0x36 and text[u(at)] == BACKSLASH and text[u(at + 1)] == _U and _hex(text, at + 2) >> 10 == 0x37:
        point, at = 0x10000 + ((point & 0x3FF) << 10 | _hex(text, at + 2) & 0x3FF), at + 6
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
        if word & 0xFFFFFFFF == _NULL or word & 0xFFFFFF == _NAN:
            end = at
        elif numeric and at < end and word & 0xFF in (_TRUE & 0xFF, _FALSE & 0xFF):
            cells[u(free)], free, end = _ZERO + (word & 0xFFFFFFFF == _TRUE), free + 1, at
        at, end, first = at + is_string, end - is_string, free
        while at < end:
            stop = min(_plain_end(text, at, end), end)
            for offset in range(0, stop - at, 8):
                store_word(cells, free + offset, load_word(text, at + offset))
            at, free = stop, free + stop - at
            if at < end:
                at, free = _unescape(text, at, cells, free)
        for at in range(first, free if mark != _POINT and not is_string else first):
            cells[u(at)] = mark if cells[u(at)] == _POINT else cells[u(at)]
        cells[u(free)], cuts[u(row + 1)], free = LF, free, free + 1


@kernel(BYTES, INT, FLAG, INDEXES_OUT)
def find_ends(text: np.ndarray, end: int, in_array: bool, ends: np.ndarray) -> tuple[int, bool]:
    """Where each whole record of text[:end] ends, by brackets alone. Gives their count, and whether the array ends."""
    count = depth = in_string = escapes_next = 0
    for base in range(0, end, 64):
        escaped, escapes_next = escaped_bits(text, base, escapes_next)
        strings = matches(text, base, (QUOTE,)) & ~escaped
        for shift in (1, 2, 4, 8, 16, 32):  # each quote flips all the bits above it
            strings ^= strings << shift
        strings ^= in_string
        in_string, outside = strings >> 63, ~strings & live_bits(base, end)
        opens = matches(text, base, (_OPEN, _OPEN_LIST)) & outside
        closes = matches(text, base, (_CLOSE, _CLOSE_LIST)) & outside
        commas = matches(text, base, (_COMMA,)) & outside if in_array else 0
        marks = opens | closes | commas if closes or depth <= 0 else opens
        while marks:
            bit = lowest_bit(marks)
            marks &= wrapping_add(marks, -1)
            depth += (opens >> bit & 1) - (closes >> bit & 1)
            ends[u(count)] = base + bit + (not in_array)
            if in_array and depth < 0:
                return count + 1, True
            count += (depth <= 0) & ((commas if in_array else closes) >> bit & 1)
            depth = max(depth, 0)  # a stray bracket is one bad record, and no more
    return count, False
