"""Step 3 of the scanner, for any other cell: give each distinct one a code, counting from 0.

An open-addressing table has two words in each slot, so that a lookup misses the processor's cache only once. They
hold a cell of up to 12 bytes, its length + 1 and its code. For a longer cell they hold a hash, and the stored bytes
are compared too.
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
    apart,
    inline,
    kernel,
)
from pipelines.kernels.intrinsics import (
    full_product,
    load_word,
    lowest_bit,
    prefetch,
    shift_down,
    store_word,
    u,
    word_of,
)
from pipelines.kernels.pairs import mixed

# Cells go through each pass a stride at a time. Cache misses then overlap, and no branch hangs on a cell's length.
STRIDE = 256
_SHORT = 12
_SIZE_AT, _CODE_AT = 32, 36  # in a slot's second word
_CELL_BITS = 2**_CODE_AT - 1
_CODES_IN_CACHE = 2**14
_ONE_SALT, _OTHER_SALT = word_of(0xA0F1C3E5D7B9F2C5), word_of(0xE7C3FEB1A4F8D9C1)  # no text in UTF-8
_MASKS = np.array([word_of((1 << 8 * min(8, max(0, size - skip))) - 1) for size in range(13) for skip in (0, 8)])


def new_scratch() -> np.ndarray:
    """Two words for each cell of a stride, a list of the long cells, and the masks of a short cell's two words."""
    return np.append(np.zeros(3 * STRIDE, np.int64), _MASKS)


@inline
def _first_slot(table: np.ndarray, low: int, high: int) -> int:
    return shift_down(mixed(low, high), 64 - lowest_bit(len(table))) & -2


@inline
def _bounds(cuts: np.ndarray, records: np.ndarray, field: int, row: int) -> tuple[int, int]:
    cut = records[u(row)] + field
    return cuts[u(cut)] + 1, cuts[u(cut + 1)] + 0


@inline
def _folded(word: int, other: int) -> int:
    low, high = full_product(word ^ _ONE_SALT, other ^ _OTHER_SALT)
    return low ^ high


@inline
def _long_hash(text: np.ndarray, start: int, end: int) -> int:
    """The loop is only for cells of over 32 bytes. The other words may overlap."""
    word = _folded(load_word(text, start), load_word(text, min(start + 8, end - 8)))
    for at in range(start + 16, end - 16, 8):
        word = _folded(word, load_word(text, at))
    return _folded(word ^ load_word(text, max(start, end - 16)), load_word(text, end - 8)) ^ word ^ end - start


@inline
def is_stored(text: np.ndarray, start: int, size: int, store: np.ndarray, at: int) -> bool:
    """Whether two stretches of at least 8 bytes are the same."""
    different = 0
    for offset in (0, size - 8):
        different |= load_word(text, start + offset) ^ load_word(store, at + offset)
    for offset in (min(8, size - 8), max(0, size - 16)):
        different |= load_word(text, start + offset) ^ load_word(store, at + offset)
    for offset in range(16, size - 16, 8):
        different |= load_word(text, start + offset) ^ load_word(store, at + offset)
    return different == 0


@inline
def store_cell(text: np.ndarray, start: int, end: int, store: np.ndarray, offsets: np.ndarray, code: int) -> None:
    free = offsets[u(code)]
    for offset in range(0, end - start, 8):
        store_word(store, free + offset, load_word(text, start + offset))
    offsets[u(code + 1)] = free + end - start


@apart
def _look_up(table: np.ndarray, words: np.ndarray, first: int, codes: np.ndarray) -> int:
    """Code some cells by their two words, from `first` on. Returns the first that the table lacks, or their count."""
    for step in range(first, len(codes)):
        low, high = words[u(2 * step)], words[u(2 * step + 1)]
        slot = _first_slot(table, low, high)
        while (table[u(slot)] ^ low) | (table[u(slot + 1)] & _CELL_BITS ^ high):
            if not table[u(slot + 1)]:
                return step
            slot = (slot + 2) & (len(table) - 1)
        codes[u(step)] = table[u(slot + 1)] >> _CODE_AT
    return len(codes)


@inline
def _enter(table: np.ndarray, low: int, high: int) -> None:
    slot = _first_slot(table, low, high & _CELL_BITS)
    while table[u(slot + 1)]:
        slot = (slot + 2) & (len(table) - 1)
    table[u(slot)], table[u(slot + 1)] = low, high


@kernel(BYTES, INDEXES, INDEXES, INT, INT, WORDS_OUT, INT, INT, BYTES_OUT, WORDS_OUT, WORDS_OUT, INDEXES_OUT)
def intern_cells(
    text: np.ndarray,
    cuts: np.ndarray,
    records: np.ndarray,
    field: int,
    row: int,
    table: np.ndarray,
    count: int,
    room: int,
    store: np.ndarray,
    offsets: np.ndarray,
    scratch: np.ndarray,
    codes: np.ndarray,
) -> tuple[int, int]:
    """Code each record's cell from `row` on, and append the new ones to `store`.

    Stops early when there may be more codes than `room`. Returns the next row and the number of codes.
    """
    while row < len(records) and count + STRIDE <= room:
        stride, long_end = min(STRIDE, len(records) - row), 2 * STRIDE
        for step in range(stride):
            start, end = _bounds(cuts, records, field, row + step)
            prefetch(text, start + 4096)
            prefetch(cuts, records[u(row + step)] + 768)
            size = min(end - start, _SHORT)
            low = load_word(text, start) & scratch[u(3 * STRIDE + 2 * size)]
            high = load_word(text, start + 8) & scratch[u(3 * STRIDE + 2 * size + 1)] | size + 1 << _SIZE_AT
            scratch[u(2 * step)], scratch[u(2 * step + 1)] = low, high
            scratch[u(long_end)] = step
            long_end += end - start > _SHORT
        long_steps = scratch[2 * STRIDE : long_end]
        for step in long_steps:
            start, end = _bounds(cuts, records, field, row + step)
            scratch[u(2 * step)], scratch[u(2 * step + 1)] = _long_hash(text, start, end), _SHORT + 2 << _SIZE_AT
        for step in range(stride if count > _CODES_IN_CACHE else 0):
            prefetch(table, _first_slot(table, scratch[u(2 * step)], scratch[u(2 * step + 1)]))
        step = _look_up(table, scratch, 0, codes[row : row + stride])
        while step < stride:
            low, high = scratch[u(2 * step)], scratch[u(2 * step + 1)]
            _enter(table, low, high | count << _CODE_AT)
            start, end = _bounds(cuts, records, field, row + step)
            store_cell(text, start, end, store, offsets, count)
            codes[u(row + step)], count = count, count + 1
            step = _look_up(table, scratch, step + 1, codes[row : row + stride])
        if count > _CODES_IN_CACHE:
            for step in long_steps:
                prefetch(offsets, codes[u(row + step)])
            for step in long_steps:
                prefetch(store, offsets[u(codes[u(row + step)])] + 8)
        for step in long_steps:
            start, end = _bounds(cuts, records, field, row + step)
            at, stop = offsets[u(codes[u(row + step)])], offsets[u(codes[u(row + step)] + 1)]
            if stop - at != end - start or not is_stored(text, start, end - start, store, at):
                # Another cell has its hash. A code that no slot leads to will do, since two may share a value.
                store_cell(text, start, end, store, offsets, count)
                codes[u(row + step)], count = count, count + 1
        row += stride
    return row, count


@kernel(WORDS, WORDS_OUT)
def move_slots(table: np.ndarray, larger: np.ndarray) -> None:
    for old in range(0, len(table), 2):
        if table[u(old + 1)]:
            _enter(larger, table[u(old)], table[u(old + 1)])
