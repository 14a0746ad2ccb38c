"""Quantiles and distinct counts of keys that have more values than one task can hold.

Such a key's values are taken out of the partials and folded as keys themselves, which sorts and counts them in
buckets. What goes back in is a stand-in: the few values that the job's quantiles fall on, and a count of the others.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

import numpy as np
import polars as pl

from pipelines.aggregate.buckets import Buckets
from pipelines.aggregate.partial import Partial, Piece, slots_of
from pipelines.aggregate.ranges import Sample, weighed
from pipelines.model.job import Job
from pipelines.model.measures.kept_values import Chunk
from pipelines.model.measures.occurrences import Occurrences, Quantile
from pipelines.model.measures.ranking import ranked, ranked_together
from pipelines.model.measures.vectors import Vector, joined, stacked

# Keys, each as a list of one value for each key column.
Heavy = list[list[pl.Series]]


def value_slots(job: Job) -> list[int]:
    """Where stand-ins can go. They cannot be merged, as spellings may yet be, and a reducer needs every value."""
    if job.reducer or any(map(job.ignores_case, job.keys.values())):
        return []
    return [slot for slot, (_, kind) in enumerate(slots_of(job)) if kind is Occurrences]


def heavy_keys(samples: Sequence[Sample], most_bytes: int) -> Heavy:
    if sum(sample.nbytes for sample in samples) <= most_bytes:
        return []
    if not samples[0].keys:
        return [[]]
    keys, weights = weighed(samples)
    totals = keys.with_columns(weight=weights).group_by(keys.columns).sum()
    return [row.get_columns() for row in totals.filter(pl.col("weight") > most_bytes).drop("weight").iter_slices(1)]


def values_as_keys(partial: Partial, heavy: Heavy, slot: int) -> Partial:
    """A partial whose keys are a heavy key's position and one of its values, with a record for each occurrence."""
    pieces = []
    for piece in partial.pieces:
        chunk, owners = _owned(piece, slot, heavy)
        if len(rows := np.flatnonzero(owners >= 0)):
            owners, values, times = chunk.take(rows, owners.take(rows))
            times = np.ones(len(rows), np.int64) if times is None else times
            pieces.append(Piece([Vector(pl.Series(owners)), values], times, []))
    return Partial(pieces)


def without_values(partial: Partial, heavy: Heavy, slots: list[int]) -> Partial:
    pieces = []
    for piece in partial.pieces:
        states = list(piece.states)
        for slot in slots:
            chunk, owners = _owned(piece, slot, heavy)
            rows = np.flatnonzero(owners < 0)
            states[slot] = Occurrences([chunk.take(rows, chunk.groups.take(rows))], len(rows))
        pieces.append(replace(piece, states=states))
    return Partial(pieces)


def stand_in(job: Job, heavy: Heavy, slot: int, values: Buckets) -> Partial:
    """From the folded `values_as_keys`."""
    operand = job.operands[slots_of(job)[slot][0]]
    fractions = [Fraction(str(m.fraction)) for m in operand.measures.values() if isinstance(m, Quantile)]
    sizes = np.array(list(values.each(functools.partial(_sizes, owners=len(heavy)))))  # bucket, measure, owner
    distinct, counts = sizes.sum(axis=0)
    ends = counts.cumsum()
    # Positions among all heavy keys' values, in order. Each value found stands for those since the one before it.
    wanted = {
        end - count + rounded((count - 1) * fraction)
        for end, count in zip(ends.tolist(), counts.tolist(), strict=True)
        for fraction in ([*fractions, 1] if count else [])
        for rounded in (math.floor, math.ceil)
    }
    positions, reached = np.array(sorted(wanted), np.int64), np.append(0, sizes[:, 1].sum(axis=1).cumsum())
    if not len(positions):
        return Partial()
    found: list[pl.Series] = []
    for bucket in np.unique(holders := np.searchsorted(reached, positions, side="right") - 1):
        pick = functools.partial(_values_at, positions=positions[holders == bucket] - reached[bucket])
        found += values.only(bucket).each(pick)
    owners, picked = np.searchsorted(ends, positions, side="right").astype(np.int32), joined(found)
    shown = pl.DataFrame({"owner": owners, "value": picked}).unique()["owner"].to_numpy()
    states = [kind() for _, kind in slots_of(job)]
    chunk = Chunk(owners, Vector(picked), np.diff(positions, prepend=-1))
    states[slot] = Occurrences([chunk], len(owners), unlisted=distinct - np.bincount(shown, minlength=len(heavy)))
    return Partial([Piece(_columns(heavy), np.zeros(len(heavy), np.int64), states)])


def _columns(heavy: Heavy) -> list[Vector]:
    return [Vector(joined(column)) for column in zip(*heavy, strict=True)]


def _owned(piece: Piece, slot: int, heavy: Heavy) -> tuple[Chunk, np.ndarray]:
    """A state's values, and for each the position of its key among the heavy ones, or -1."""
    state = piece.states[slot]
    assert isinstance(state, Occurrences)
    rankings = (ranked(stacked(pair)) for pair in zip(_columns(heavy), piece.keys, strict=True))
    numbers, size, _ = ranked_together(rankings, len(heavy) + len(piece.records))
    owners = np.full(size, -1, np.int32)
    owners[numbers[: len(heavy)]] = np.arange(len(heavy))
    chunk = state.gathered()
    return chunk, owners.take(numbers[len(heavy) :]).take(chunk.groups)


def _sizes(partial: Partial, owners: int) -> np.ndarray:
    """How many different values, and how many in all, each heavy key has here."""
    sizes = np.zeros((2, owners), np.int64)
    for piece in partial.pieces:
        numbers = piece.keys[0].plain().to_numpy()
        sizes[:] = np.bincount(numbers, minlength=owners), np.bincount(numbers, piece.records, owners)
    return sizes


def _values_at(partial: Partial, positions: np.ndarray) -> pl.Series:
    (piece,) = partial.pieces
    return piece.keys[1].take(np.searchsorted(piece.records.cumsum(), positions, side="right")).detached().series()
