"""The Arrow columns that Polars would copy, refuse or misread."""

from __future__ import annotations

from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa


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
