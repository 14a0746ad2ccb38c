"""A partial holds the states of some records by key. Any two merge, in any order, to the same result."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from pipelines.kernels.accumulate import add
from pipelines.kernels.sorting import rank_words
from pipelines.model.job import Job
from pipelines.model.measures.measure import Division, Groups, State
from pipelines.model.measures.ranking import Lookup, Ranking, ranked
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
        numbers, size, keys = numbered((ranked(stacked_keys(column)) for column in columns), self.rows)
        done, unused = 0, np.zeros(0, np.int64)
        records, states = np.zeros(size, np.int64), [type(state)() for state in self.pieces[0].states]
        for piece in self.pieces:
            groups, done = Groups(numbers[done : done + len(piece.records)], size), done + len(piece.records)
            add(groups.numbers, piece.records, records, unused, unused)  # a count never carries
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


def numbered(columns: Iterable[Ranking], rows: int) -> tuple[np.ndarray, int, list[Vector]]:
    """Number the combinations of some ranks in their order. Gives each row's number, their count, and their keys."""
    # The ranks are the digits of one number. Where that would overflow, it is first replaced by its own rank.
    combined, most = np.zeros(rows, np.int64), 1
    digits: list[tuple[int, Lookup, np.ndarray | None]] = []
    for ranks, size, lookup in columns:
        replaced = None
        if most * size >= 2**63:
            numbers, replaced = _dense(combined, most)
            combined, most = numbers.astype(np.int64), len(replaced)
        combined *= size
        combined += ranks
        most *= size
        digits.append((size, lookup, replaced))
    numbers, different = _dense(combined, most)
    keys = []
    for size, lookup, replaced in reversed(digits):
        above = different // size
        different -= above * size
        keys.append(lookup(different))
        different = above if replaced is None else replaced.take(above)
    return numbers, len(different), keys[::-1]


def _dense(words: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each one's place among the different words below `most`, and those."""
    if most > 2 * len(words):
        found = rank_words(words)
        return found.ranks, found.words
    is_used = np.zeros(most, bool)
    is_used[words] = True
    return (is_used.cumsum(dtype=np.int32) - 1).take(words), np.flatnonzero(is_used)
