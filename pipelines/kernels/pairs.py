"""Gives each distinct pair of words a code, counting from 0.

An open-addressing table of `slots` holds code + 1, and `entries` holds the two words of each code.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import (
    INDEXES_OUT,
    INT,
    WORDS,
    WORDS_OUT,
    inline,
    kernel,
)
from pipelines.kernels.intrinsics import (
    lowest_bit,
    prefetch,
    shift_down,
    u,
    word_of,
    wrapping_add,
)

_SLOTS_IN_CACHE = 2**18
_MIX, _STIR = word_of(0x9E3779B97F4A7C15), word_of(0xD6E8FEB86659FD93)


@inline
def mixed(low: int, high: int) -> int:
    word = wrapping_add(low * _MIX, high)
    return (word ^ shift_down(word, 32)) * _STIR


@inline
def first_slot(slots: np.ndarray, low: int, high: int) -> int:
    return shift_down(mixed(low, high), 64 - lowest_bit(len(slots)))


@inline
def _probe(slots: np.ndarray, entries: np.ndarray, low: int, high: int) -> tuple[int, int]:
    """The slot and code of these words, or the empty slot for them and -1."""
    slot = first_slot(slots, low, high)
    while True:
        code = slots[u(slot)] - 1
        if code < 0 or (entries[u(2 * code)] == low) & (entries[u(2 * code + 1)] == high):
            return slot, code
        slot = (slot + 1) & (len(slots) - 1)


@inline
def enter(slots: np.ndarray, entries: np.ndarray, slot: int, code: int, low: int, high: int) -> None:
    slots[u(slot)] = code + 1
    entries[u(2 * code)], entries[u(2 * code + 1)] = low, high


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
    """Code each (low, high) from `row` on. Stops early when `entries` is full. Returns the next row and the count."""
    while row < len(lows) and 2 * count < len(entries):
        if len(slots) > _SLOTS_IN_CACHE and row + 32 < len(lows):
            prefetch(slots, first_slot(slots, lows[u(row + 32)], highs[u(row + 32)]))
            prefetch(entries, 2 * slots[u(first_slot(slots, lows[u(row + 16)], highs[u(row + 16)]))] - 2)
        low, high = lows[u(row)], highs[u(row)]
        slot, code = _probe(slots, entries, low, high)
        if code < 0:
            code, count = count, count + 1
            enter(slots, entries, slot, code, low, high)
        codes[u(row)] = code
        row += 1
    return row, count


@kernel(INDEXES_OUT, WORDS, INT)
def fill_slots(slots: np.ndarray, entries: np.ndarray, count: int) -> None:
    """Enter the first `count` entries into empty slots."""
    for code in range(count):
        slot = first_slot(slots, entries[u(2 * code)], entries[u(2 * code + 1)])
        while slots[u(slot)]:
            slot = (slot + 1) & (len(slots) - 1)
        slots[u(slot)] = code + 1
