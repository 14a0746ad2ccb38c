"""Values of any type as whole numbers that compare as they do, which kernels can work on."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.expressions.decimals import physical
from pipelines.model.measures.vectors import TEXTS, Vector

SIGN = np.int64(-(2**63))
_NARROW_RANGE = 2**31
_JOINED_ROWS = 2**18

Decode = Callable[[np.ndarray], Vector]


class Ranking(NamedTuple):
    """Numbers below `size` that compare as some values do, and the way back from such numbers to the values."""

    ranks: np.ndarray
    size: int
    decode: Decode


def to_words(values: pl.Series) -> np.ndarray | None:
    """Words in the values' order, from which every value comes back. None for a type that does not fit one."""
    if values.dtype.is_float():
        bits = (values.to_numpy() + 0.0).view(np.int64)  # never -0.0
        return _flipped(bits) if bits.min(initial=0) < 0 else bits
    words = physical(values)
    return words.cast(pl.Int64).to_numpy() if words.dtype in (pl.Boolean, pl.Int8, pl.Int32, pl.Int64) else None


def from_words(words: np.ndarray, dtype: pl.DataType) -> pl.Series:
    return pl.Series(_flipped(words).view(np.float64)) if dtype.is_float() else pl.Series(words).cast(dtype)


def _flipped(bits: np.ndarray) -> np.ndarray:
    """A negative float's bits count the wrong way."""
    return bits ^ ((bits >> 63) & ~SIGN)


def ordered_words(vector: Vector) -> tuple[np.ndarray, Decode]:
    """Words that compare as the values do, none of which is null, and the way back."""
    dtype, places = vector.values.dtype, vector.places
    if vector.codes is None and (words := to_words(vector.values)) is not None:
        return words, lambda words: Vector(from_words(words, dtype), None, places)
    ranks, _, decode = ranked(vector)
    return ranks.astype(np.int64), decode


def ranked(vector: Vector) -> Ranking:
    """Null comes first."""
    from pipelines.kernels.arrays import recoded

    values = vector.values
    ranks, size, decode = _by_distance(values, vector.places) or _by_sorting(values, vector.places)
    return Ranking(ranks if vector.codes is None else recoded(ranks, vector.codes), size, decode)


def ranked_together(columns: Iterable[Ranking], rows: int) -> tuple[np.ndarray, int, list[Vector]]:
    """Number the combinations of some ranks in their order. Gives each row's number, their count, and their keys."""
    # The ranks are the digits of one number. Where that would overflow, it is first replaced by its own rank.
    combined, most = np.zeros(rows, np.int64), 1
    digits: list[tuple[int, Decode, np.ndarray | None]] = []
    for ranks, size, decode in columns:
        replaced = None
        if most * size >= 2**63:
            numbers, replaced = _dense(combined, most)
            combined, most = numbers.astype(np.int64), len(replaced)
        combined *= size
        combined += ranks
        most *= size
        digits.append((size, decode, replaced))
    numbers, different = _dense(combined, most)
    keys = []
    for size, decode, replaced in reversed(digits):
        above = different // size
        different -= above * size
        keys.append(decode(different))
        different = above if replaced is None else replaced.take(above)
    return numbers, len(different), keys[::-1]


def _dense(words: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Each one's place among the different words below `most`, and those."""
    from pipelines.kernels.sorting import rank_words

    if most > 2 * len(words):
        found = rank_words(words)
        return found.ranks, found.words
    is_used = np.zeros(most, bool)
    is_used[words] = True
    return (is_used.cumsum(dtype=np.int32) - 1).take(words), np.flatnonzero(is_used)


def _by_distance(values: pl.Series, places: int | None) -> Ranking | None:
    """Whole numbers that lie close together need no sorting."""
    words, dtype = physical(values), values.dtype
    if words.dtype not in (pl.Int8, pl.Int32, pl.Int64) or words.has_nulls() or not len(words):
        return None
    numbers = words.cast(pl.Int64).to_numpy()
    least, most = numbers.min(), numbers.max()
    if (size := int(most) - int(least) + 1) >= _NARROW_RANGE:
        return None
    ranks = np.subtract(numbers, least, out=np.empty(len(numbers), np.int32), casting="unsafe")
    return Ranking(ranks, size, lambda ranks: Vector(pl.Series(ranks + least).cast(dtype), None, places))


def _by_sorting(values: pl.Series, places: int | None) -> Ranking:
    from pipelines.kernels.sorting import rank_texts, rank_words

    known = values.drop_nulls() if values.has_nulls() else values
    if known.dtype in TEXTS:
        _, firsts, ranks = rank_texts(*_laid_out(known))
    else:
        words = to_words(known)
        _, firsts, ranks = rank_words(np.array(known.rank("dense") if words is None else words, np.int64))
    distinct = known.gather(firsts.view(np.uint32))
    if distinct.dtype.is_float():
        distinct = pl.Series(distinct.to_numpy() + 0.0)
    if values.has_nulls():
        with_nulls = np.zeros(len(values), np.int32)
        with_nulls[values.is_not_null().to_numpy()] = ranks + 1
        ranks, distinct = with_nulls, pl.concat([distinct.clear(1), distinct], rechunk=True)
    return Ranking(ranks, max(1, len(distinct)), lambda r: Vector(distinct, r.astype(np.int32, copy=False), places))


def _laid_out(texts: pl.Series) -> tuple[np.ndarray, np.ndarray]:
    """Their bytes one after another, and where each starts."""
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(texts.cast(pl.Binary).bin.size().to_numpy(), out=offsets[1:])
    slices = (texts.slice(at, _JOINED_ROWS) for at in range(0, len(texts), _JOINED_ROWS))
    parts = (some.str.join().cast(pl.Binary).item() if some.dtype == pl.String else b"".join(some) for some in slices)
    return np.frombuffer(b"".join([*parts, bytes(8)]), np.uint8), offsets
