"""Cells as the kernels take them: stretches of a text."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.kernels.cuts import MARGIN
from pipelines.values.text import as_text, clean_text, utf8


class Cells(NamedTuple):
    """One field of some records: cell i lies between cuts[records[i] + field] and the next cut."""

    text: np.ndarray
    cuts: np.ndarray
    records: np.ndarray
    field: int
    quoting: bool = False

    def strings(self) -> pl.Series:
        at = self.records + self.field
        return clean_text(decoded(self.text, self.cuts[at] + 1, self.cuts[at + 1])[0], self.quoting)

    @classmethod
    def of(cls, series: pl.Series) -> Cells:
        strings = pl.col("cell").fill_null("")
        parts = pl.DataFrame({"cell": as_text(series)}).select_seq(
            joined=strings.str.join("\n").cast(pl.Binary), ends=(strings.str.len_bytes() + 1).cum_sum().implode()
        )
        joined, cuts = parts["joined"].item(), np.full(len(series) + 1, MARGIN - 1, np.int32)
        cuts[1:] += parts["ends"].item().to_numpy().view(np.int32)
        text = np.frombuffer(bytes(MARGIN) + joined + bytes(MARGIN), np.uint8)
        return cls(text, cuts, np.arange(len(series), dtype=np.int32), 0)


def decoded(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[pl.Series, pl.Series]:
    """Each text[start:end] as a string, and whether it was valid UTF-8."""
    first, last = (int(starts.min()), int(ends.max())) if len(starts) else (0, 0)
    spans = pl.DataFrame({"start": starts - first, "length": ends - starts})
    raw = spans.select(pl.lit(text[first:last].tobytes()).bin.slice("start", "length")).to_series()
    return utf8(raw.head(len(starts)))
