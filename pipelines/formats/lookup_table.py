"""A lookup table in memory, and how records find their row in it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import polars as pl

from pipelines.expressions.decimals import decimal_text
from pipelines.model.columns import Column, Text
from pipelines.values.batch import DictionaryColumn, Values, as_series

_ROW = "row"


@dataclass(frozen=True)
class LookupTable:
    """Each of `columns` has one more value than there are keys: the missing one, for records without a row."""

    name: str
    identity: object
    headings: list[str]
    keys: dict[str, Column]  # the records' columns that it is matched on
    own_keys: dict[str, Column]  # those of them that the job does not declare
    key_values: pl.DataFrame  # from `comparable`
    columns: dict[str, Values]
    yields_to_files: bool  # a file's own column of the same name goes first

    def rows_for(self, keys: list[Values]) -> np.ndarray:
        """Each record's row, or the number of rows where it has none."""
        (first, *others) = keys
        if not others and isinstance(first, DictionaryColumn) and first.book.size <= len(first.codes):
            return self.rows_for([first.book.values]).take(first.codes)
        wanted = comparable(keys, list(self.keys.values())).cast(self.key_values.schema, strict=False)
        found = wanted.join(self.key_values.with_row_index(_ROW), wanted.columns, "left", maintain_order="left")
        return found[_ROW].fill_null(len(self.key_values)).to_numpy()


def comparable(keys: list[Values], columns: list[Column]) -> pl.DataFrame:
    """Keys in a form that is the same whatever their scale, zone or, where that is ignored, letter case."""
    forms = {}
    for at, (values, column) in enumerate(zip(keys, columns, strict=True)):
        series = as_series(values)
        if isinstance(column, Text) and column.ignore_case:
            series = series.str.to_lowercase()
        elif series.dtype.is_decimal():
            series = pl.select(decimal_text(pl.lit(series))).to_series()
        forms[str(at)] = series.to_physical()
    return pl.DataFrame(forms)
