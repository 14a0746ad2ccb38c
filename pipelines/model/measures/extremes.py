"""The least and the greatest value."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np
import polars as pl

from pipelines.model.measures.counts import with_room
from pipelines.model.measures.kept_values import Chunk, KeptValues
from pipelines.model.measures.measure import Groups, Measure
from pipelines.model.measures.ranking import SIGN, from_words, ordered_words, to_words
from pipelines.model.measures.vectors import Vector


@dataclass
class Extremes(KeptValues):
    """Keeps two values for each group. Those that fit a word are thinned as they come, in a table for each type."""

    tables: dict[Any, np.ndarray] = field(default_factory=dict)

    def update(self, groups: Groups, values: Vector) -> None:
        if values.codes is not None or (words := to_words(values.values)) is None:
            super().update(groups, values)
        else:
            form = values.values.dtype, values.places
            self.tables[form] = _widened(self.tables.get(form), groups.numbers, words, groups.size)

    def seal(self, size: int) -> None:
        for (dtype, places), table in self.tables.items():
            numbers, words = _ends(table[: 2 * size])
            self._keep(Chunk(numbers, Vector(from_words(words, dtype), None, places)))
        self.tables = {}
        if self.rows > 2 * size or len(self.chunks) > 1:
            self.thin(size)
        super().seal(size)

    def thinned(self, chunk: Chunk, size: int) -> Chunk:
        words, decode = ordered_words(chunk.values)
        numbers, ends = _ends(_widened(None, chunk.groups, words, size))
        return Chunk(numbers, decode(ends).detached())

    def end(self, greatest: bool, size: int) -> pl.Series:
        chunk = self.gathered()
        words, decode = ordered_words(chunk.values)
        table = _widened(None, chunk.groups, words, size)[: 2 * size]
        known = (table[0::2] | table[1::2]) != 0
        ends = (table[1::2] if greatest else ~table[0::2])[known] ^ SIGN
        return with_gaps(decode(ends).series(), known)


def with_gaps(results: pl.Series, known: np.ndarray) -> pl.Series:
    """The results where `known` is true, and null elsewhere."""
    if len(results) == len(known):
        return results
    return results.gather(pl.Series(known.cumsum() - 1).scatter(np.flatnonzero(~known), None))


def _widened(table: np.ndarray | None, numbers: np.ndarray, words: np.ndarray, size: int) -> np.ndarray:
    from pipelines.kernels.accumulate import widen

    table = with_room(np.zeros(0, np.int64) if table is None else table, 2 * size)
    widen(numbers, words, table)
    return table


def _ends(table: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The groups and words in the kernel's table. A group whose ends are equal stands once."""
    least, most = ~table[0::2], table[1::2]
    known = np.flatnonzero(table[0::2] | most).astype(np.int32)
    spread = known[(least != most).take(known)]
    return np.concatenate([known, spread]), np.concatenate([least.take(known), most.take(spread)]) ^ SIGN


class Min(Measure):
    """The least number, earliest time or first text."""

    states = (Extremes,)
    greatest: ClassVar[bool] = False

    def accepts(self, dtype: pl.DataType) -> bool:
        return not dtype.is_nested()

    def finish(self, records: np.ndarray, extremes: Extremes) -> pl.Series:
        return extremes.end(self.greatest, len(records))


class Max(Min):
    """The greatest number, latest time or last text."""

    greatest = True
