"""The Arrow columns that Polars would copy, refuse or misread."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa

from pipelines.kernels.cuts import MARGIN
from pipelines.values.cells import Cells


def entries_and_codes(array: Any) -> tuple[Any, np.ndarray] | None:
    """A dictionary column's distinct values, the last of which is null, and each row's place among them."""
    if not pa.types.is_dictionary(array.type):
        return None
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    entries, codes = array.dictionary, array.indices
    if codes.null_count:
        codes = codes.cast(pa.int32()).fill_null(len(entries))
    return pa.concat_arrays([entries, pa.nulls(1, entries.type)]), codes.to_numpy()


def is_decimal(array: Any) -> bool:
    return bool(pa.types.is_decimal(array.type))


def as_series(array: Any) -> pl.Series:
    kind = array.type
    has_fixed_offset = pa.types.is_timestamp(kind) and (kind.tz or "").startswith(("+", "-"))
    # Polars has neither such zones nor such decimals. As text, each value is judged by itself.
    return pl.Series(array.cast(pa.string()) if has_fixed_offset or pa.types.is_decimal256(kind) else array)


def as_cells(array: Any) -> Cells | None:
    """A column of text, by Arrow's own offsets."""
    if array.type not in (pa.string(), pa.large_string()) or not len(array):
        return None
    array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
    array = array.fill_null("") if array.null_count else array
    _, offsets, data = array.buffers()
    offsets = np.frombuffer(offsets, np.int32 if array.type == pa.string() else np.int64)
    offsets = offsets[array.offset : array.offset + len(array) + 1]
    margin, origin = np.zeros(MARGIN, np.uint8), offsets[0] - MARGIN
    cuts = np.empty((len(array), 2), np.int32)
    cuts[:, 0], cuts[:, 1] = offsets[:-1] - (origin + 1), offsets[1:] - origin
    text = np.concatenate([margin, np.frombuffer(data or b"", np.uint8)[offsets[0] : offsets[-1]], margin])
    return Cells(text, cuts.ravel(), np.arange(0, cuts.size, 2, dtype=np.int32), 0)
