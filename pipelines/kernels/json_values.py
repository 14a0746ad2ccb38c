"""Walks JSON records, checks their grammar, and finds the values that a job reads.

A key and the object that it stands in get a code, as a cell does. Python judges each new one, and gives it an
*output* if it holds a column or may lead to one.

Buffers have MARGIN readable bytes after their text.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, BYTES_OUT, INDEXES, INDEXES_OUT, INT, WORDS_OUT, inline, kernel
from pipelines.kernels.cuts import QUOTE, starts_with_bom
from pipelines.kernels.interning import is_stored, store_cell
from pipelines.kernels.intrinsics import load_word, shift_down, u
from pipelines.kernels.json_tokens import (
    BLANK,
    CLOSE,
    COLON,
    COMMA,
    ENDS_EARLY,
    MALFORMED,
    NO_OBJECT,
    NO_ROOM,
    OPEN,
    TOO_DEEP,
    TRAILING,
    bare_end,
    past_blanks,
    string_end,
)
from pipelines.kernels.pairs import enter, first_slot, mixed

DEEPEST = 1000
TOP = -1  # in place of the code of a key's parent
_END_OF_FILE = 0x1A  # as DOS marks it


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
    high = parent << 32 | end - start
    slot = first_slot(slots, low, high)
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
    at = past_blanks(text, at, end)
    at = past_blanks(text, at + 3 * starts_with_bom(text, at), end)  # `cat` leaves BOMs within a file
    if text[u(at)] != OPEN or at >= end:
        return NO_OBJECT if past_blanks(text, at + (text[u(at)] == _END_OF_FILE), end) < end else BLANK, count
    # The stack has the bracket that ends each open value, and above it its key's code or, if that is of no use, less.
    depth, code, closer, parent = 0, TOP, 0, TOP - 1
    while True:
        byte, output = text[u(at)] + 0, outputs[u(code)] - 1 if code >= 0 else -1
        if at >= end:
            return ENDS_EARLY, count
        if byte | 32 == OPEN:
            if depth == DEEPEST:
                return TOO_DEEP, count
            stack[u(depth)], depth = parent << 8 | closer, depth + 1
            closer, parent = byte + 2, code if output >= 0 or depth == 1 else TOP - 1
            stop = at + 1
        else:
            stop = string_end(text, at, end) if byte == QUOTE else bare_end(text, at)
            if stop < 0:
                return -stop, count
        if output >= 0:
            spans[u(first + output * step)], spans[u(first + output * step + 1)] = at, stop
        at = past_blanks(text, stop, end)

        if byte | 32 != OPEN or text[u(at)] == closer:
            while text[u(at)] == closer and at < end:
                at, depth = past_blanks(text, at + 1, end), depth - 1
                if not depth:
                    return TRAILING * (at < end), count
                parent, closer = stack[u(depth)] >> 8, stack[u(depth)] & 0xFF
            if text[u(at)] != COMMA or at >= end:
                return MALFORMED if at < end else ENDS_EARLY, count
            at = past_blanks(text, at + 1, end)

        code = TOP - 1
        if closer == CLOSE:
            stop = string_end(text, at, end) if text[u(at)] == QUOTE else -MALFORMED if at < end else -ENDS_EARLY
            if stop < 0:
                return -stop, count
            if parent >= TOP:
                if 2 * count == len(entries):
                    return NO_ROOM, count
                code, count = _key_code(text, at, stop, parent, slots, entries, count, store, offsets)
            at = past_blanks(text, stop, end)
            if text[u(at)] != COLON:
                return MALFORMED if at < end else ENDS_EARLY, count
            at = past_blanks(text, at + 1, end)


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
        if fault == NO_ROOM:
            break
        faults[u(record)], record = fault, record + 1
    return record, count
