"""Where the records of a batch stand in their files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.sources.manifest import SourceFile


class Records(NamedTuple):
    """`counts[i]` are from `files[i]`. Only bad ones are asked for their line and text."""

    files: Sequence[SourceFile]
    counts: Sequence[int]
    lines: Callable[[np.ndarray], np.ndarray]
    texts: Callable[[np.ndarray], pl.Series]
