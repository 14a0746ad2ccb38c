"""What every measure and every state must do.

States import kernels inside their methods, so that declaring a job does not load numba.
"""

from __future__ import annotations

import abc
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl

from pipelines.model.measures.vectors import Vector


@dataclass
class Groups:
    """Which of `size` groups each of some values belongs to."""

    numbers: np.ndarray
    size: int
    # The groups of the records that have no value, or that the measure's filter does not admit.
    left_out: np.ndarray | None = None
    # The groups' counts of records, while these are not yet in them. The first loop over the values adds them.
    uncounted: np.ndarray | None = None


@dataclass
class Division:
    """Some groups, dealt into parts: `rows[p]` are those of part p. A group may be in none."""

    rows: list[np.ndarray]
    size: int

    def of_members(self, numbers: np.ndarray) -> list[tuple[np.ndarray | None, np.ndarray]]:
        """For each part, where its groups stand in `numbers` (None for everywhere), and their new numbers."""
        from pipelines.kernels.arrays import recoded

        parts, renumbered = np.full(self.size, len(self.rows), np.int32), np.zeros(self.size, np.int32)
        for part, rows in enumerate(self.rows):
            parts[rows], renumbered[rows] = part, np.arange(len(rows), dtype=np.int32)
        parts, numbers = recoded(parts, numbers), recoded(renumbered, numbers)
        if len(self.rows) == 1 and not parts.any():
            return [(None, numbers)]
        return [(at, numbers.take(at)) for at in Division.by(parts, len(self.rows) + 1).rows[:-1]]

    @classmethod
    def by(cls, parts: np.ndarray, count: int) -> Division:
        from pipelines.kernels.by_group import dealt

        starts, rows = dealt(parts.astype(np.int32, copy=False), count, np.arange(len(parts)))
        return cls(np.split(rows, starts[1:-1]), len(parts))


class State(abc.ABC):
    """What is remembered of one value, for many groups at once. A subclass is a dataclass of typed arrays.

    However the records are divided among states, and in whatever order those merge, the outcome is the same.
    """

    @abc.abstractmethod
    def update(self, groups: Groups, values: Vector) -> None:
        """Take in a batch. Its arrays are good only during the call."""

    @abc.abstractmethod
    def merge(self, groups: Groups, other: Self) -> None:
        """Take in a sealed state, whose group i is `groups.numbers[i]` here. It is left unchanged."""

    @abc.abstractmethod
    def seal(self, size: int) -> None:
        """Get ready to be merged, divided, stored or finished, with `size` groups."""

    @abc.abstractmethod
    def divide(self, division: Division) -> list[Self]: ...

    @property
    @abc.abstractmethod
    def nbytes(self) -> int: ...


@dataclass(frozen=True, eq=False)
class Measure:
    """A measure of `value`, a column's name or an expression, over the records that `where` admits.

    Measures of the same value share the states that they have in common.
    """

    states: ClassVar[tuple[type[State], ...]]
    value: str | pl.Expr | None
    _: KW_ONLY
    where: pl.Expr | None = None

    def accepts(self, dtype: pl.DataType) -> bool:
        return dtype.is_numeric() or dtype in (pl.Boolean, pl.Duration)

    def finish(self, records: np.ndarray, *states: Any) -> pl.Series:
        """A result for each group, from its count of records and the `states`."""
        raise NotImplementedError
