"""The distinct cells of a column, each read once."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import polars as pl

from pipelines.kernels.code_table import CellTable
from pipelines.kernels.cuts import QUOTE, SPACE
from pipelines.values.cells import Cells, decoded
from pipelines.values.text import clean_text, quoted

UNCOMPUTED = "#UNCOMPUTED!"  # what a sheet gives for a formula with no stored value

# Cells may all differ, as ids do. Past either bound a dictionary starts afresh.
DICTIONARY_ENTRIES = 2**21
_DICTIONARY_BYTES = 2**27


class Dictionary:
    """The distinct cells of a column, each read once by `read` into a row of `entries`."""

    def __init__(self, read: Callable[[pl.Series], pl.DataFrame], quoting: bool, encoding: str) -> None:
        self._read, self._quoting, self._encoding = read, quoting, encoding
        self._table = CellTable()
        self._entries: list[pl.DataFrame] = []
        self._any_bad = False
        self._matches: dict[str, tuple[int, np.ndarray]] = {}  # for each pattern, among so many entries

    @property
    def is_full(self) -> bool:
        return self._table.count > DICTIONARY_ENTRIES or self._table.stored_bytes > _DICTIONARY_BYTES

    @property
    def entries(self) -> pl.DataFrame:
        if len(self._entries) > 1:
            self._entries = [pl.concat(self._entries, rechunk=True)]
        return self._entries[0]

    @property
    def values(self) -> pl.Series:
        return self.entries["value"]

    @property
    def size(self) -> int:
        return self._table.count

    def code(self, cells: Cells) -> np.ndarray:
        table, known = self._table, self._table.count
        codes = table.code_cells(cells.text, cells.cuts, cells.records, cells.field)
        if table.count > known or not self._entries:
            self._entries.append(self._read_new(table.offsets[known : table.count + 1]))
            self._any_bad |= self._entries[-1]["reason"].count() > 0
        return codes

    def reasons(self, codes: np.ndarray) -> pl.Series | None:
        """Why each cell is bad, where any can be."""
        return self.entries["reason"].gather(codes.view(np.uint32)) if self._any_bad else None

    def matching(self, pattern: str) -> np.ndarray:
        """The codes of the values that match. Each is tried only once."""
        tried, codes = self._matches.get(pattern, (0, np.empty(0, int)))
        if tried < self.size:
            codes = np.append(codes, self.values.slice(tried).str.contains(pattern).arg_true().to_numpy() + tried)
            self._matches[pattern] = self.size, codes
        return codes

    def _read_new(self, offsets: np.ndarray) -> pl.DataFrame:
        strings, valid = decoded(self._table.store, offsets[:-1], offsets[1:])
        stored = self._table.store[offsets[0] : offsets[-1]]
        quoting = self._quoting and bool((stored == QUOTE).any())
        if quoting or stored.view(np.int8).min(initial=127) <= SPACE:  # bare ASCII words are clean
            strings = clean_text(strings, quoting)
        entries = self._read(strings)
        if (uncomputed := strings == UNCOMPUTED).any():
            cause = "is a formula with no computed value; open the workbook in a spreadsheet and save it"
            entries = entries.with_columns(reason=pl.when(uncomputed).then(pl.lit(cause)).otherwise("reason"))
        if not stored.all():
            valid &= ~strings.str.contains("\0", literal=True)
        if not valid.all():
            remedy = f" is not {self._encoding} text; name the file's encoding with --encoding"
            reason = pl.when(valid).then("reason").otherwise(quoted(pl.lit(strings)) + remedy)
            entries = entries.with_columns(reason=reason)
        return entries
