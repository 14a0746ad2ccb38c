"""The growing arrays behind the interning kernels."""

from __future__ import annotations

import numpy as np

from pipelines.kernels import interning, json_values, pairs
from pipelines.kernels.arrays import grown
from pipelines.kernels.cuts import MARGIN

_SPARSE_WORDS = 2**18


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
        pairs.fill_slots(self._slots, self._entries, self.count)

    def code_pairs(self, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
        codes, row = np.empty(len(lows), np.int32), 0
        while True:
            row, self.count = pairs.intern_pairs(lows, highs, row, self._slots, self._entries, self.count, codes)
            if row == len(codes):
                return codes
            self._make_room()

    def pairs(self) -> tuple[np.ndarray, np.ndarray]:
        """The low and the high word of each code."""
        return self._entries[0 : 2 * self.count : 2], self._entries[1 : 2 * self.count : 2]


class CellStore:
    """Cell c of `count` is store[offsets[c] : offsets[c + 1]]."""

    count = 0
    store, offsets = np.zeros(0, np.uint8), np.zeros(1, np.int64)

    @property
    def stored_bytes(self) -> int:
        return int(self.offsets[self.count])

    def _make_store(self, more_bytes: int) -> None:
        self.store = grown(self.store, self.stored_bytes + more_bytes + MARGIN, self.stored_bytes)


class CellTable(CellStore):
    """Gives each distinct cell a code, in order of first appearance."""

    def __init__(self) -> None:
        self._table, self._room = np.zeros(2**14, np.int64), 2**9
        self._scratch = interning.new_scratch()

    def code_cells(self, text: np.ndarray, cuts: np.ndarray, records: np.ndarray, field: int) -> np.ndarray:
        codes, row = np.empty(len(records), np.int32), 0
        self._make_store(len(text))
        while True:
            self.offsets = grown(self.offsets, self._room + 1, self.count + 1)
            row, self.count = interning.intern_cells(
                text, cuts, records, field, row, self._table, self.count, self._room,
                self.store, self.offsets, self._scratch, codes,
            )  # fmt: skip
            if row == len(codes):
                return codes
            # A sparse table rarely mispredicts a probe, but a large one has to be dense to spare memory.
            self._room *= 2
            if (words := max(4 * self._room, min(32 * self._room, _SPARSE_WORDS))) > len(self._table):
                interning.move_slots(self._table, larger := np.zeros(words, np.int64))
                self._table = larger


class KeyTable(CodeTable, CellStore):
    """The same for the keys of JSON objects, with their quotes. A key has a code for each parent."""

    def __init__(self) -> None:
        super().__init__()
        self.outputs = np.zeros(0, np.int32)  # which output each key's values go to, counted from 1
        self._stack = np.empty(json_values.DEEPEST, np.int64)

    def parents(self) -> np.ndarray:
        return self.pairs()[1] >> 32

    def find_values(self, text: np.ndarray, starts: np.ndarray, ends: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
        """`count` outputs of spans by record, which are 0 where the key is absent, and each record's fault."""
        spans, faults, record = np.zeros((count, len(starts), 2), np.int32), np.empty(len(starts), np.uint8), 0
        self._make_store(len(text))
        while True:
            self.offsets = grown(self.offsets, len(self._entries) // 2 + 1, self.count + 1)
            self.outputs = grown(self.outputs, len(self._entries) // 2, self.count, np.zeros)
            record, self.count = json_values.find_values(
                text, starts, ends, record, self._slots, self._entries, self.count,
                self.store, self.offsets, self.outputs, self._stack, spans.ravel(), faults,
            )  # fmt: skip
            if record == len(starts):
                return spans, faults
            self._make_room()
