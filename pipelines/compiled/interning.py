"""Step 3 of the scanner, for any other cell: give each distinct one a code, counting from 0.

An open-addressing table of `slots` holds code + 1, and `entries` holds two words for each code.
For a cell of up to 15 bytes those are the cell and its length. For a longer one they are its start
and a hash, and the bytes are compared too. The same table gives codes to pairs of words.
"""

from __future__ import annotations

import numpy as np

from pipelines.compiled.compiler import (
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
from pipelines.compiled.cuts import SPACE, trim
from pipelines.compiled.intrinsics import load_word, prefetch, shift_down, u, word_of, wrapping_add

# Cells are hashed a stride at a time before any is looked up, so that the cache misses overlap.
STRIDE = 128
SCRATCH_WORDS = 5 * STRIDE
_SHORT = 15
_SLOTS_IN_CACHE = 2**18
_MIX, _STIR = word_of(0x9E3779B97F4A7C15), word_of(0xD6E8FEB86659FD93)
_MASKS = np.array(
    [word_of((1 << 8 * min(8, max(0, size - skip))) - 1) for size in range(16) for skip in (0, 8)], np.int64
)


@inline
def _hash(low: int, high: int) -> int:
    mixed = wrapping_add(low * _MIX, high)
    return (mixed ^ shift_down(mixed, 32)) * _STIR


@inline
def _slot(slots: np.ndarray, low: int, high: int) -> int:
    return shift_down(shift_down(_hash(low, high), 32) * len(slots), 32)


@inline
def _probe(slots: np.ndarray, entries: np.ndarray, slot: int, low: int, high: int) -> tuple[int, int]:
    """From `slot` on, the first slot that is empty (code -1) or whose entry is these words."""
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
def _signature(text: np.ndarray, start: int, size: int) -> tuple[int, int]:
    low = load_word(text, start)
    if size <= _SHORT:
        return low & _MASKS[u(2 * size)], load_word(text, start + 8) & _MASKS[u(2 * size + 1)] | size << 56
    high = size
    for at in range(start + 8, start + size - 8, 8):
        high = _hash(high, load_word(text, at))
    return low, _hash(high, load_word(text, start + size - 8)) | -1 << 63


@inline
def _is_stored(text: np.ndarray, start: int, size: int, store: np.ndarray, at: int, end: int) -> bool:
    if end - at != size:
        return False
    different = load_word(text, start + size - 8) ^ load_word(store, end - 8)
    for offset in range(8, size - 8, 8):
        different |= load_word(text, start + offset) ^ load_word(store, at + offset)
    return different == 0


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
    """Code each record's trimmed cell from `row` on, and append the new ones to `store`.

    Stops early when `entries` may fill up. Returns the next row and the number of entries.
    """
    while row < len(records) and 2 * (count + STRIDE) <= len(entries):
        stride = min(STRIDE, len(records) - row)
        for step in range(stride):
            cut = records[u(row + step)] + field
            start, end = cuts[u(cut)] + 1, cuts[u(cut + 1)] + 0
            if text[u(start)] <= SPACE or text[u(end - 1)] <= SPACE:
                start, end = trim(text, start, end)
            low, high = _signature(text, start, end - start)
            slot, at = _slot(slots, low, high), 5 * step
            prefetch(slots, slot)
            scratch[u(at)], scratch[u(at + 1)], scratch[u(at + 2)] = slot, low, high
            scratch[u(at + 3)], scratch[u(at + 4)] = start, end - start
        if len(slots) > _SLOTS_IN_CACHE:
            for step in range(stride):
                prefetch(entries, 2 * slots[u(scratch[u(5 * step)])] - 2)
        for step in range(stride):
            at = 5 * step
            low, high = scratch[u(at + 1)], scratch[u(at + 2)]
            slot, code = _probe(slots, entries, scratch[u(at)], low, high)
            if (code | high) < 0:
                start, size = scratch[u(at + 3)], scratch[u(at + 4)]
                while code >= 0 and not _is_stored(text, start, size, store, offsets[code], offsets[code + 1]):
                    slot, code = _probe(slots, entries, (slot + 1) & (len(slots) - 1), low, high)
                if code < 0:
                    code, count, free = count, count + 1, offsets[u(count)]
                    _enter(slots, entries, slot, code, low, high)
                    for offset in range(size):
                        store[u(free + offset)] = text[u(start + offset)]
                    offsets[u(count)] = free + size
            codes[u(row + step)] = code
        row += stride
    return row, count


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
        slot, code = _probe(slots, entries, _slot(slots, low, high), low, high)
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
