"""A partial holds the states of some records by key. Any two merge, in any order, to the same result."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from pipelines.kernels import by_group, sorting  # noqa: F401  so that the first run compiles them, whatever it asks
from pipelines.model.job import Job
from pipelines.model.measures.counts import add_counts
from pipelines.model.measures.measure import Division, Groups, State
from pipelines.model.measures.ranking import ranked, ranked_together
from pipelines.model.measures.vectors import Vector, stacked_keys

_MOST_PIECES = 16


def slots_of(job: Job) -> list[tuple[int, type[State]]]:
    """The operand and the kind of each state that a job keeps."""
    operands = enumerate(job.operands)
    return list(dict.fromkeys((at, kind) for at, o in operands for m in o.measures.values() for kind in m.states))


@dataclass(frozen=True)
class Piece:
    """Some groups: their keys, how many records each had, and a sealed state for each of the job's slots."""

    keys: list[Vector]
    records: np.ndarray
    states: list[State]

    @property
    def nbytes(self) -> int:
        return self.records.nbytes + sum(key.nbytes for key in self.keys) + sum(s.nbytes for s in self.states)

    def divide(self, division: Division) -> list[Piece]:
        states = [state.divide(division) for state in self.states]
        return [
            Piece(
                [key.take(rows).detached() for key in self.keys], self.records.take(rows), [own[at] for own in states]
            )
            for at, rows in enumerate(division.rows)
        ]


@dataclass(frozen=True)
class Partial:
    """A key may stand many times, in one piece or in several, until they are compacted."""

    pieces: list[Piece] = field(default_factory=list)

    @property
    def rows(self) -> int:
        return sum(len(piece.records) for piece in self.pieces)

    @property
    def nbytes(self) -> int:
        return sum(piece.nbytes for piece in self.pieces)

    def compacted(self) -> Partial:
        """The same in one piece, with each key once, in order."""
        if not self.pieces:
            return self
        columns = zip(*(piece.keys for piece in self.pieces), strict=True)
        numbers, size, keys = ranked_together((ranked(stacked_keys(column)) for column in columns), self.rows)
        done = 0
        records, states = np.zeros(size, np.int64), [type(state)() for state in self.pieces[0].states]
        for piece in self.pieces:
            groups, done = Groups(numbers[done : done + len(piece.records)], size), done + len(piece.records)
            add_counts(records, groups.numbers, piece.records)
            for state, other in zip(states, piece.states, strict=True):
                state.merge(groups, other)
        for state in states:
            state.seal(size)
        return Partial([Piece(keys, records, states)])

    def tidied(self) -> Partial:
        """The same, compacted if it is in many pieces."""
        return self.compacted() if len(self.pieces) > _MOST_PIECES else self


def merge(left: Partial, right: Partial) -> Partial:
    """Neither is changed. Pieces only pile up, so that each row is regrouped once, when the pile is compacted."""
    return Partial([*left.pieces, *right.pieces])
