"""Where records and other rows stand in their files."""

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
    advice: Sequence[tuple[str, str]] = ()  # what to add to the reason of a bad one whose text has a pattern


class Row(NamedTuple):
    """One of the few rows that are looked at in Python, such as a header."""

    line: int
    start: int
    end: int  # after its line end
    raw: list[bytes]  # without padding and quotes
    cells: list[str]
    filled: int  # how many cells there are without the empty ones at the end
    after_blank: bool = False
    text: str = ""
