"""Step 3 of the scanner, for any other cell: give each distinct one a code, counting from 0.

An open-addressing table of `slots` holds code + 1, and `entries` holds two words for each code.
For a cell of up to 15 bytes those are the cell and its length. For a longer one they are its start
and a hash, and the bytes are compared too. The same table gives codes to pairs of words.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import (
    BYTES,
    BYTES_OUT,
    INDEXES,
    INDEXES_OUT,
    INT,
    WORDS,
    WORDS_OUT,
    inline,
    kernel,
)
from pipelines.kernels.intrinsics import (
    load_word,
    lowest_bit,
    prefetch,
    shift_down,
    store_word,
    u,
    word_of,
    wrapping_add,
)

# Cells go through each pass a stride at a time. Cache misses then overlap, and no branch hangs on a cell's length.
STRIDE = 256
_SHORT = 15
_NO_CELL = (_SHORT + 1) << 56
_SLOTS_IN_CACHE = 2**18
_MIX, _STIR = word_of(0x9E3779B97F4A7C15), word_of(0xD6E8FEB86659FD93)
_MASKS = np.array([word_of((1 << 8 * min(8, max(0, size - skip))) - 1) for size in range(16) for skip in (0, 8)])


def new_scratch() -> np.ndarray:
    """Two words for each cell of a stride, a list of the long cells, and the masks of a short cell's two words."""
    return np.append(np.zeros(3 * STRIDE, np.int64), _MASKS)


@inline
def mixed(low: int, high: int) -> int:
    word = wrapping_add(low * _MIX, high)
    return (word ^ shift_down(word, 32)) * _STIR


@inline
def _slot(slots: np.ndarray, low: int, high: int) -> int:
    return shift_down(mixed(low, high), 64 - lowest_bit(len(slots)))


@inline
def _probe(slots: np.ndarray, entries: np.ndarray, low: int, high: int) -> tuple[int, int]:
    """The slot and code of these words, or the empty slot for them and -1."""
    slot = _slot(slots, low, high)
    while True:
        code = slots[u(slot)] - 1
        if code < 0 or (entries[u(2 * code)] == low) & (entries[u(2 * code + 1)] == high):
            return slot, code
        slot = (slot + 1) & (len(slots) - 1)


@inline
def _enter(slots: np.ndarray, entries: np.ndarray, slot: int, code: int, low: int, high: int) -> None:
    slots[u(slot)] = code + 1
    entries[u(2 * code)], entries[u(2 * code + 1)] = low, high


@inline
def _bounds(cuts: np.ndarray, records: np.ndarray, field: int, row: int) -> tuple[int, int]:
    cut = records[u(row)] + field
    return cuts[u(cut)] + 1, cuts[u(cut + 1)] + 0


@inline
def _long_hash(text: np.ndarray, start: int, end: int) -> int:
    """Of all but the first word. Its top bit sets it apart from a short cell's length."""
    high = mixed(mixed(load_word(text, start + 8), end - start), load_word(text, end - 16))
    for at in range(start + 16, end - 16, 8):
        high = mixed(high, load_word(text, at))
    return mixed(high, load_word(text, end - 8)) | -1 << 63


@inline
def _is_stored(text: np.ndarray, start: int, end: int, store: np.ndarray, at: int, stop: int) -> bool:
    """Whether two long cells with the same first word are the same."""
    if stop - at != end - start:
        return False
    different = load_word(text, start + 8) ^ load_word(store, at + 8)
    for back in (16, 8):
        different |= load_word(text, end - back) ^ load_word(store, stop - back)
    for offset in range(16, end - start - 16, 8):
        different |= load_word(text, start + offset) ^ load_word(store, at + offset)
    return different == 0


@inline
def _store(text: np.ndarray, start: int, end: int, store: np.ndarray, offsets: np.ndarray, code: int) -> None:
    free = offsets[u(code)]
    for offset in range(0, end - start, 8):
        store_word(store, free + offset, load_word(text, start + offset))
    offsets[u(code + 1)] = free + end - start


@kernel(BYTES, INDEXES, INDEXES, INT, INT, INDEXES_OUT, WORDS_OUT, INT, BYTES_OUT, WORDS_OUT, WORDS_OUT,
        INDEXES_OUT)  # fmt: skip
def intern_cells(
    text: np.ndarray,
    cuts: np.ndarray,
    records: np.ndarray,
    field: int,
    row: int,
    slots: np.ndarray,
    entries: np.ndarray,
    count: int,
    store: np.ndarray,
    offsets: np.ndarray,
    scratch: np.ndarray,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Code each record's cell from `row` on, and append the new ones to `store`.

    Stops early when `entries` may fill up. Returns the next row and the number of entries.
    """
    while row < len(records) and 2 * (count + STRIDE) <= len(entries):
        stride, long_end = min(STRIDE, len(records) - row), 2 * STRIDE
        for step in range(stride):
            start, end = _bounds(cuts, records, field, row + step)
            size = min(end - start, _SHORT)
            low = load_word(text, start) & scratch[u(3 * STRIDE + 2 * size)]
            high = load_word(text, start + 8) & scratch[u(3 * STRIDE + 2 * size + 1)] | size << 56
            scratch[u(2 * step)], scratch[u(2 * step + 1)] = low, high
            scratch[u(long_end)] = step
            long_end += end - start > _SHORT
        long_steps = scratch[2 * STRIDE : long_end]
        for step in long_steps:
            start, end = _bounds(cuts, records, field, row + step)
            scratch[u(2 * step + 1)] = _long_hash(text, start, end)
        if len(slots) > _SLOTS_IN_CACHE:
            for step in range(stride):
                codes[u(row + step)] = slot = _slot(slots, scratch[u(2 * step)], scratch[u(2 * step + 1)])
                prefetch(slots, slot)
            for step in range(stride):
                prefetch(entries, 2 * slots[u(codes[u(row + step)])] - 2)
        for step in range(stride):
            low, high = scratch[u(2 * step)], scratch[u(2 * step + 1)]
            slot, code = _probe(slots, entries, low, high)
            if code < 0:
                code, count = count, count + 1
                _enter(slots, entries, slot, code, low, high)
                start, end = _bounds(cuts, records, field, row + step)
                _store(text, start, end, store, offsets, code)
            codes[u(row + step)] = code
        if len(slots) > _SLOTS_IN_CACHE:
            for step in long_steps:
                prefetch(offsets, codes[u(row + step)])
            for step in long_steps:
                prefetch(store, offsets[u(codes[u(row + step)])] + 8)
        for step in long_steps:
            start, end = _bounds(cuts, records, field, row + step)
            code = codes[u(row + step)]
            if not _is_stored(text, start, end, store, offsets[u(code)], offsets[u(code + 1)]):
                # Another cell has its hash. A code that no slot leads to will do, since two may share a value.
                codes[u(row + step)], code, count = count, count, count + 1
                entries[u(2 * code)], entries[u(2 * code + 1)] = code, _NO_CELL
                _store(text, start, end, store, offsets, code)
        row += stride
    return row, count


@inline
def intern_key(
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
    low = first = load_word(text, start) & shift_down(-1, 8 * max(0, 8 - (end - start)))
    for at in range(start + 8, end, 8):
        low = mixed(low, load_word(text, min(at, end - 8)))
    high, slot = parent << 32 | end - start, _slot(slots, low, parent << 32 | end - start)
    while slots[u(slot)]:
        code = slots[u(slot)] - 1
        different = (entries[u(2 * code)] ^ low) | (entries[u(2 * code + 1)] ^ high)
        if not different and end - start > 8:
            different = load_word(store, offsets[u(code)]) ^ first
            for offset in range(8, end - start, 8):
                at = min(offset, end - start - 8)
                different |= load_word(store, offsets[u(code)] + at) ^ load_word(text, start + at)
        if not different:
            return code, count
        slot = (slot + 1) & (len(slots) - 1)
    _enter(slots, entries, slot, count, low, high)
    _store(text, start, end, store, offsets, count)
    return count, count + 1


@kernel(WORDS, WORDS, INT, INDEXES_OUT, WORDS_OUT, INT, INDEXES_OUT)
def intern_pairs(
    lows: np.ndarray,
    highs: np.ndarray,
    row: int,
    slots: np.ndarray,
    entries: np.ndarray,
    count: int,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Code each (low, high) from `row` on. Stops and returns like `intern_cells`."""
    while row < len(lows) and 2 * count < len(entries):
        if len(slots) > _SLOTS_IN_CACHE and row + 32 < len(lows):
            prefetch(slots, _slot(slots, lows[u(row + 32)], highs[u(row + 32)]))
            prefetch(entries, 2 * slots[u(_slot(slots, lows[u(row + 16)], highs[u(row + 16)]))] - 2)
        low, high = lows[u(row)], highs[u(row)]
        slot, code = _probe(slots, entries, low, high)
        if code < 0:
            code, count = count, count + 1
            _enter(slots, entries, slot, code, low, high)
        codes[u(row)] = code
        row += 1
    return row, count


@kernel(INDEXES_OUT, WORDS, INT)
def fill_slots(slots: np.ndarray, entries: np.ndarray, count: int) -> None:
    """Enter the first `count` entries into empty slots."""
    for code in range(count):
        slot = _slot(slots, entries[u(2 * code)], entries[u(2 * code + 1)])
        while slots[u(slot)]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[u(slot)] = code + 1
