"""The growing arrays behind the interning kernels."""

from __future__ import annotations

import numpy as np

from pipelines.kernels import interning, json
from pipelines.kernels.cuts import MARGIN

_CACHE_LINE = 64


def grown(array: np.ndarray, size: int, keep: int) -> np.ndarray:
    """`array` with room for `size` items, of which the first `keep` are kept and the rest are 0."""
    if size <= len(array):
        return array
    size = max(size, 4 * len(array))
    larger = np.zeros(size + _CACHE_LINE, array.dtype)  # untouched pages cost nothing
    larger = larger[-larger.ctypes.data % _CACHE_LINE // larger.itemsize :][:size]  # so no row lies on two lines
    larger[:keep] = array[:keep]
    return larger


class CodeTable:
    """Gives each distinct pair of words a code, in order of first appearance."""

    def __init__(self) -> None:
        self.count = 0
        self._entries = np.zeros(0, np.int64)
        self._make_room()

    def _make_room(self) -> None:
        self._entries = grown(self._entries, max(2**13, len(self._entries) + 1), 2 * self.count)
        capacity = len(self._entries) // 2
        # A sparse table rarely mispredicts a probe, but a large one has to be dense to stay in cache.
        self._slots = np.zeros(max(2 * capacity, min(16 * capacity, 2**18)), np.int32)
        interning.fill_slots(self._slots, self._entries, self.count)

    def code_pairs(self, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        codes, row = np.empty(len(lows), np.int32), 0
        while True:
            row, self.count = interning.intern_pairs(lows, highs, row, self._slots, self._entries, self.count, codes)
            if row == len(codes):
                return codes
            self._make_room()

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high word of each code."""
        return self._entries[0 : 2 * self.count : 2], self._entries[1 : 2 * self.count : 2]


class CellTable(CodeTable):
    """Gives each distinct cell a code. Cell c is store[offsets[c] : offsets[c + 1]]."""

    def __init__(self) -> None:
        super().__init__()
        self.store = np.zeros(0, np.uint8)
        self.offsets = np.zeros(1, np.int64)
        self._scratch = interning.new_scratch()

    @property
    def stored_bytes(self) -> int:
        return int(self.offsets[self.count])

    def code_cells(self, text: np.ndarray, cuts: np.ndarray, records: np.ndarray, field: int) -> np.ndarray:
        codes, row = np.empty(len(records), np.int32), 0
        self.store = grown(self.store, self.stored_bytes + len(text) + MARGIN, self.stored_bytes)
        while True:
            self.offsets = grown(self.offsets, len(self._entries) // 2 + 1, self.count + 1)
            row, self.count = interning.intern_cells(
                text, cuts, records, field, row, self._slots, self._entries, self.count,
                self.store, self.offsets, self._scratch, codes,
            )  # fmt: skip
            if row == len(codes):
                return codes
            self._make_room()


class KeyTable(CellTable):
    """The same for the keys of JSON objects, with their quotes. A key has a code for each parent."""

    def __init__(self) -> None:
        super().__init__()
        self.rows = np.zeros(0, np.int32)  # where each key's values go in the output, counted from 1
        self._stack = np.empty(json.DEEPEST, np.int64)

    def parents(self) -> np.ndarray:
        return self.pairs()[1] >> 32

    def find_values(self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray, rows: int) -> tuple[np.ndarray, ...]:
        """The spans by output row and record, which are 0 where the key is absent, and each record's fault."""
        spans, faults, record = np.zeros((rows, len(starts), 2), np.int32), np.empty(len(starts), np.uint8), 0
        self.store = grown(self.store, self.stored_bytes + len(text) + MARGIN, self.stored_bytes)
        while True:
            self.offsets = grown(self.offsets, len(self._entries) // 2 + 1, self.count + 1)
            self.rows = grown(self.rows, len(self._entries) // 2, self.count)
            record, self.count = json.find_values(
                text, starts, ends, record, self._slots, self._entries, self.count,
                self.store, self.offsets, self.rows, self._stack, spans.ravel(), faults,
            )  # fmt: skip
            if record == len(starts):
                return spans, faults
            self._make_room()
