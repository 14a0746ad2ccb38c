"""Buckets are ranges of keys, cut evenly by a sample. One after another, they are the sorted result."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.aggregate.partial import Partial
from pipelines.model.measures.counts import count_into
from pipelines.model.measures.kept_values import KeptValues
from pipelines.model.measures.measure import Division
from pipelines.model.measures.vectors import Vector, joined

_SAMPLE_ROWS = 256
_BYTES_PER_SAMPLE = 2**14


class Sample(NamedTuple):
    """Some keys of a piece, each of which stands for an equal share of its bytes."""

    keys: list[pl.Series]
    nbytes: int


def samples_of(partial: Partial) -> list[Sample]:
    samples = []
    for piece in partial.pieces:
        nbytes, size = piece.nbytes, len(piece.records)
        chunks = [chunk for state in piece.states if isinstance(state, KeptValues) for chunk in state.chunks]
        weights = np.full(size, (nbytes - sum(chunk.nbytes for chunk in chunks)) / size)
        for chunk in chunks:
            count_into(counts := np.zeros(size, np.int64), chunk.groups, size)
            weights += counts * (chunk.nbytes / max(1, len(chunk.groups)))
        reached = weights.cumsum()
        count = min(_SAMPLE_ROWS, 8 + nbytes // _BYTES_PER_SAMPLE)
        marks = (np.arange(count) + np.random.default_rng(size).random(count)) * (reached[-1] / count)
        rows = np.minimum(np.searchsorted(reached, marks), size - 1)
        samples.append(Sample([key.take(rows).detached().series() for key in piece.keys], nbytes))
    return samples


def weighed(samples: Sequence[Sample]) -> tuple[pl.DataFrame, np.ndarray]:
    """All sampled keys, and the bytes that each stands for."""
    columns = zip(*(sample.keys for sample in samples), strict=True)
    keys = pl.DataFrame({str(at): joined(column) for at, column in enumerate(columns)})
    counts = [len(sample.keys[0]) for sample in samples]
    return keys, np.repeat([sample.nbytes / count for sample, count in zip(samples, counts, strict=True)], counts)


def bounds_from(samples: Sequence[Sample], buckets: int) -> pl.DataFrame:
    """The first key of each bucket after the first, in as few columns as tell them apart. There may be fewer."""
    if buckets < 2 or not samples or not samples[0].keys:
        return pl.DataFrame()
    keys, weights = weighed(samples)
    order = keys.select(pl.arg_sort_by(keys.columns)).to_series().to_numpy()
    reached = weights[order].cumsum()
    bounds = keys[order[np.searchsorted(reached, np.arange(1, buckets) * reached[-1] / buckets)]]
    # A few values of the first column would make uneven buckets.
    widths = range(1, keys.width)
    enough = (n for n in widths if keys.select(keys.columns[:n]).n_unique() >= 8 * buckets)
    return bounds.select(keys.columns[: next(enough, keys.width)]).unique(maintain_order=True)


def split(partial: Partial, bounds: pl.DataFrame) -> list[Partial]:
    """The partial's share of each bucket."""
    if not len(bounds):
        return [partial]
    parts = [Partial() for _ in range(len(bounds) + 1)]
    for piece in partial.pieces:
        division = Division.by(_buckets(piece.keys, bounds), len(parts))
        for part, share in zip(parts, piece.divide(division), strict=True):
            if len(share.records):
                part.pieces.append(share)
    return parts


def _buckets(keys: list[Vector], bounds: pl.DataFrame) -> np.ndarray:
    """How many bounds each row has reached. Column by column, rows and bounds get numbers that compare as they do."""
    rows = marks = np.zeros(1, np.int64)
    for at, (key, bound) in enumerate(zip(keys, bounds, strict=False)):
        both = joined([bound, Vector(key.source, None, key.places).series()])
        places = _places(both.head(len(bound)), both)
        own = places[len(bound) :] if key.codes is None else places[len(bound) :].take(key.codes)
        if at > 1:
            rows, marks = (_places(pl.Series(marks), pl.Series(numbers)) for numbers in (rows, marks))
        base = 2 * len(bound) + 1
        rows, marks = rows * base + own, marks * base + places[: len(bound)]
    return np.searchsorted(marks, rows, side="right")


def _places(marks: pl.Series, values: pl.Series) -> np.ndarray:
    """2i + 1 for a value that equals the i-th different mark, and 2i for one just before it. Null is first."""
    if marks.dtype == pl.Boolean:
        marks, values = marks.cast(pl.Int8), values.cast(pl.Int8)
    marks = marks.unique().sort()
    before = marks.search_sorted(values, side="left")
    equal = marks.gather(before.clip(0, len(marks) - 1)).eq_missing(values)
    return 2 * before.to_numpy().astype(np.int64) + equal.to_numpy()
