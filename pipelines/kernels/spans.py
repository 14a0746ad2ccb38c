"""Copies scattered stretches of a text together."""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, BYTES_OUT, INDEXES, kernel
from pipelines.kernels.intrinsics import u


@kernel(BYTES, INDEXES, INDEXES, BYTES_OUT, brief=True)
def copy_spans(text: np.ndarray, starts: np.ndarray, bounds: np.ndarray, joined: np.ndarray) -> None:
    """joined[bounds[i]:bounds[i + 1]] is filled from text[starts[i]] on."""
    for span in range(len(starts)):
        shift = starts[u(span)] - bounds[u(span)]
        for at in range(bounds[u(span)], bounds[u(span + 1)]):
            joined[u(at)] = text[u(at + shift)]
