"""Growing and gathering arrays, where NumPy's own ways would cost a copy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from pipelines.kernels.compiler import INDEXES, INDEXES_OUT, kernel
from pipelines.kernels.intrinsics import u

_CACHE_LINE = 64


def grown(array: np.ndarray, size: int, keep: int, fresh: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    """`array` with room for `size` items, of which the first `keep` are kept and the rest are `fresh`."""
    if size <= len(array):
        return array
    size = max(size, 4 * len(array))
    larger = fresh(size + _CACHE_LINE, array.dtype)  # untouched pages cost nothing
    larger = larger[-larger.ctypes.data % _CACHE_LINE // larger.itemsize :][:size]  # so no row lies on two lines
    larger[:keep] = array[:keep]
    return larger


@kernel(INDEXES, INDEXES, INDEXES_OUT)
def look_up(table: np.ndarray, codes: np.ndarray, found: np.ndarray) -> None:
    for row in range(len(codes)):
        found[u(row)] = table[u(codes[u(row)])]


def recoded(table: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """table[codes] for 32-bit arrays, which NumPy would first widen."""
    if len(codes) and codes.view(np.uint32).max() >= len(table):
        raise IndexError("a code is beyond its dictionary")
    look_up(table, codes, found := np.empty(len(codes), np.int32))
    return found
