"""How many records have a value."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from pipelines.model.measures.measure import Division, Groups, Measure, State
from pipelines.model.measures.vectors import Vector


def with_room(words: np.ndarray, size: int) -> np.ndarray:
    """The same words, followed by zeros up to at least `size`."""
    from pipelines.kernels.arrays import grown

    return grown(words, size, len(words), np.zeros)


def count_into(counts: np.ndarray, numbers: np.ndarray, size: int) -> None:
    from pipelines.kernels.accumulate import count

    if size == 1:
        counts[0] += len(numbers)
    else:
        count(numbers, counts)


def add_counts(counts: np.ndarray, numbers: np.ndarray, more: np.ndarray) -> None:
    from pipelines.kernels.accumulate import add

    add(numbers, more, counts, unused := np.zeros(0, np.int64), unused)  # a count never carries


@dataclass
class Gaps(State):
    """How many of each group's records were left out. Most columns have none, which then costs nothing."""

    counts: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))

    def update(self, groups: Groups, values: Vector) -> None:
        if groups.left_out is not None:
            self.counts = with_room(self.counts, groups.size)
            count_into(self.counts, groups.left_out, groups.size)

    def merge(self, groups: Groups, other: Gaps) -> None:
        if len(other.counts):
            self.counts = with_room(self.counts, groups.size)
            add_counts(self.counts, groups.numbers, other.counts)

    def seal(self, size: int) -> None:
        if len(self.counts):
            self.counts = with_room(self.counts, size)[:size]

    def divide(self, division: Division) -> list[Gaps]:
        return [Gaps(self.counts.take(rows)) if len(self.counts) else Gaps() for rows in division.rows]

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes

    def values_among(self, records: np.ndarray) -> np.ndarray:
        return records - self.counts if len(self.counts) else records


@dataclass(frozen=True, eq=False)
class Count(Measure):
    """How many records there are or, given a value, how many have one."""

    states = (Gaps,)
    value: str | pl.Expr | None = None

    def accepts(self, dtype: pl.DataType) -> bool:
        return dtype != pl.Boolean

    def finish(self, records: np.ndarray, gaps: Gaps) -> pl.Series:
        return pl.Series(gaps.values_among(records))
