"""The base of the states that keep values themselves."""

from __future__ import annotations

import abc
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from pipelines.model.measures.measure import Division, Groups, State
from pipelines.model.measures.vectors import Vector, present, stacked

LEAST_TO_THIN = 2**20


class Chunk(NamedTuple):
    """Group groups[i] had values[i], once or `times[i]` times."""

    groups: np.ndarray
    values: Vector
    times: np.ndarray | None = None

    @property
    def nbytes(self) -> int:
        return sum(part.nbytes for part in self if part is not None)

    def take(self, rows: np.ndarray | None, groups: np.ndarray) -> Chunk:
        if rows is None:
            return self._replace(groups=groups)
        return Chunk(groups, self.values.take(rows).detached(), None if self.times is None else self.times.take(rows))


@dataclass
class KeptValues(State):
    """Values pile up, and are thinned out each time that the pile has grown a few times over."""

    chunks: list[Chunk] = field(default_factory=list)
    rows: int = 0
    most_rows: int = LEAST_TO_THIN

    @abc.abstractmethod
    def thinned(self, chunk: Chunk, size: int) -> Chunk:
        """A chunk that gives the same results, and is smaller if it can be."""

    def update(self, groups: Groups, values: Vector) -> None:
        self._keep(Chunk(groups.numbers.copy(), values.copy()))
        if self.rows > self.most_rows:
            self.thin(groups.size)

    def merge(self, groups: Groups, other: Self) -> None:
        from pipelines.kernels.arrays import recoded

        for chunk in other.chunks:
            self._keep(chunk._replace(groups=recoded(groups.numbers, chunk.groups)))

    def seal(self, size: int) -> None:
        if any(not isinstance(chunk.values.source, pl.Series) for chunk in self.chunks) or len(self.chunks) > 1:
            whole = self.gathered()
            self.chunks = [whole._replace(values=whole.values.detached())]

    def divide(self, division: Division) -> list[Self]:
        parts = [type(self)() for _ in division.rows]
        for chunk in self.chunks:
            for part, members in zip(parts, division.of_members(chunk.groups), strict=True):
                part._keep(chunk.take(*members))
        return parts

    @property
    def nbytes(self) -> int:
        return sum(chunk.nbytes for chunk in self.chunks)

    def gathered(self) -> Chunk:
        """All chunks as one, without the codes of missing values."""
        chunks = self.chunks or [Chunk(np.zeros(0, np.int32), Vector(pl.Series(dtype=pl.Int64)))]
        whole, times = chunks[0], None
        if len(chunks) > 1:
            if any(chunk.times is not None for chunk in chunks):
                times = np.concatenate(
                    [np.ones(len(c.groups), np.int64) if c.times is None else c.times for c in chunks]
                )
            whole = Chunk(np.concatenate([c.groups for c in chunks]), stacked([c.values for c in chunks]), times)
        if whole.values.codes is not None and (known := present(whole.values.values)) is not None:
            rows = Vector(known, whole.values.codes).plain().arg_true().to_numpy()
            whole = whole.take(rows, whole.groups.take(rows))
        return whole

    def thin(self, size: int) -> None:
        whole = self.gathered()
        self.chunks, self.rows = [], 0
        self._keep(self.thinned(whole, size))
        self.most_rows = max(LEAST_TO_THIN, self.rows * (4 if self.rows < len(whole.groups) else 16))

    def _keep(self, chunk: Chunk) -> None:
        self.chunks.append(chunk)
        self.rows += len(chunk.groups)
