"""Columns as states and partials hold them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np
import polars as pl

from pipelines.errors import TooWideError
from pipelines.expressions.decimals import as_decimal, magnitude, physical, scale_of
from pipelines.limits import DIGITS

TEXTS = (pl.String, pl.Binary)


class Book(Protocol):
    """The values behind some codes."""

    @property
    def values(self) -> pl.Series: ...

    @property
    def size(self) -> int: ...


class Vector:
    """values[codes], or the values themselves. With `places`, they are the digits of decimals.

    The values may be those of a book that still grows, and two codes may share a value.
    """

    def __init__(self, source: pl.Series | Book, codes: np.ndarray | None = None, places: int | None = None) -> None:
        self.source, self.codes, self.places = source, codes, places

    def __len__(self) -> int:
        return len(self.values if self.codes is None else self.codes)

    @property
    def values(self) -> pl.Series:
        return self.source if isinstance(self.source, pl.Series) else self.source.values

    @property
    def nbytes(self) -> int:
        return size_of(self.values) + (0 if self.codes is None else self.codes.nbytes)

    def plain(self) -> pl.Series:
        """The values, or digits, row by row."""
        return self.values if self.codes is None else self.values.gather(self.codes.view(np.uint32))

    def series(self) -> pl.Series:
        return self.plain() if self.places is None else as_decimal(self.plain(), self.places)

    def take(self, rows: np.ndarray) -> Vector:
        if self.codes is None:
            return Vector(self.values.gather(rows), None, self.places)
        return Vector(self.source, self.codes.take(rows), self.places)

    def copy(self) -> Vector:
        """With arrays of its own."""
        if self.codes is not None:
            return Vector(self.source, self.codes.copy(), self.places)
        values = self.values
        if values.has_nulls() or values.dtype not in (pl.Int64, pl.Float64):
            return self.take(np.arange(len(self), dtype=np.uint32))
        return Vector(pl.Series(values.to_numpy().copy()), None, self.places)

    def detached(self) -> Vector:
        """The same, holding on to no book and little else that it does not use."""
        if self.codes is not None and 5 * len(self.values) <= 4 * len(self.codes):
            return Vector(self.values, self.codes, self.places)
        values = self.plain()
        return Vector(values + "" if values.dtype == pl.String else values, None, self.places)


def present(values: pl.Series) -> pl.Series | None:
    """Which are values, or None if all are. Empty text and NaN are none."""
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        known = (values.cast(pl.String) != "").fill_null(False)
    elif values.dtype.is_float() and math.isnan(values.sum()):
        known = values.is_not_nan().fill_null(False)
    elif values.has_nulls():
        known = values.is_not_null()
    else:
        return None
    return None if known.all() else known


class Ragged(NamedTuple):
    """Decimals for a state that adds up, with the digits written * 10**shifts, which would need two words."""

    written: pl.Series
    shifts: np.ndarray
    places: int


def size_of(series: pl.Series) -> int:
    """Polars leaves out the 16 bytes that lead to each text."""
    return int(series.estimated_size()) + 16 * len(series) * (series.dtype in TEXTS)


def whole_digits(series: pl.Series) -> int:
    """The most digits that an exact number has before its point."""
    if not (series.dtype.is_integer() or series.dtype.is_decimal()):
        return 0
    return len(str(magnitude(physical(series)) // 10 ** scale_of(series.dtype)).lstrip("0"))


def common_dtype(dtypes: Sequence[pl.DataType], digits: int) -> pl.DataType:
    """One type for the forms that a column took. Numbers of up to `digits` whole digits stay exact if they can."""
    dtypes = [dtype for dtype in dtypes if dtype != pl.Null] or dtypes
    if len(set(dtypes)) == 1:
        return dtypes[0]
    if all(dtype.is_integer() for dtype in dtypes):
        return pl.Int128() if digits > 18 else pl.Int64()
    if all(dtype.is_numeric() for dtype in dtypes):
        places = max(map(scale_of, dtypes))
        is_exact = digits + places <= DIGITS and not any(dtype.is_float() for dtype in dtypes)
        return pl.Decimal(DIGITS, places) if is_exact else pl.Float64()
    if zoned := [dtype for dtype in dtypes if isinstance(dtype, pl.Datetime) and dtype.time_zone]:
        return zoned[0]
    return pl.concat([pl.DataFrame(schema={"": dtype}) for dtype in dtypes], how="vertical_relaxed").dtypes[0]


def joined(parts: Sequence[pl.Series]) -> pl.Series:
    """One after another, in their common type."""
    if len({part.dtype for part in parts}) > 1:
        dtype = common_dtype([part.dtype for part in parts], max(map(whole_digits, parts)))
        parts = [part.cast(dtype) for part in parts]
    return pl.concat(parts, rechunk=True) if len(parts) > 1 else parts[0]


def loses_digits(exact: pl.Series, floats: pl.Series) -> bool:
    """Whether any of these floats spells other digits than the exact number that it was made from."""
    before, after = (
        part.cast(pl.String).str.replace_all(r"e.*|\D", "").str.strip_chars("0") for part in (exact, floats)
    )
    return bool((before != after).any())


def are_rounded_together(vectors: Sequence[Vector]) -> bool:
    """Whether `stacked` would make floats of some numbers, which might then equal others."""
    if len({(vector.values.dtype, vector.places) for vector in vectors}) < 2:
        return False
    parts = [Vector(vector.source, None, vector.places).series() for vector in vectors]
    dtype = common_dtype([part.dtype for part in parts], max(map(whole_digits, parts)))
    return dtype.is_float() and any(loses_digits(part, part.cast(dtype)) for part in parts)


def stacked_keys(vectors: Sequence[Vector]) -> Vector:
    if are_rounded_together(vectors):
        raise TooWideError
    return stacked(vectors)


def stacked(vectors: Sequence[Vector]) -> Vector:
    """One after another. Those that share their values go on sharing them."""
    if len(vectors) == 1:
        return vectors[0]
    first = vectors[0]
    if all(vector.codes is not None and vector.source is first.source for vector in vectors):
        return Vector(first.source, np.concatenate([vector.codes for vector in vectors]), first.places)
    same_places = len({vector.places for vector in vectors}) == 1
    starts: dict[int, int] = {}
    sources, codes, size = [], [], 0
    has_codes = any(vector.codes is not None for vector in vectors)
    for vector in vectors:
        if not has_codes or id(vector.source) not in starts:
            sources.append(vector.values if same_places else Vector(vector.source, None, vector.places).series())
            starts[id(vector.source)], size = size, size + len(sources[-1])
        if has_codes:
            own = np.arange(len(vector), dtype=np.int32) if vector.codes is None else vector.codes
            codes.append(own + starts[id(vector.source)])
    return Vector(joined(sources), np.concatenate(codes) if codes else None, vectors[0].places if same_places else None)
