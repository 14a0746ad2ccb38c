"""The order in which a person expects a result's rows: 9 before 10, where the part file has Hadoop's order."""

from __future__ import annotations

import polars as pl

from pipelines.model.result import Result
from pipelines.report.text import numbered

_MOST_ROWS = 1_000_000  # they are sorted in memory
_NUMBER = r"^[-+]?[0-9]+(?:\.[0-9]+)?$"


def reading_order(result: Result) -> pl.LazyFrame:
    """Text keys that are numbers go by value, ahead of other text. An order that was asked for stays."""
    rows, account = result.scan(), result.account
    schema = rows.collect_schema()
    keys = {str(at): dtype for at, (name, dtype) in enumerate(schema.items()) if name in account.keys}
    if pl.String not in keys.values() or account.options.get("sort") or account.rows > _MOST_ROWS:
        return rows
    labels = numbered(rows).select(*keys).collect()
    numbers = {key: labels[key].str.contains(_NUMBER) for key, dtype in keys.items() if dtype == pl.String}
    if not any(found.any() for found in numbers.values()) or not labels.equals(labels.sort(*keys)):
        return rows  # there is nothing to move, or the job's `finish` has chosen an order
    by: list[pl.Expr] = []
    for key in keys:
        if key in numbers:
            value = pl.when(numbers[key]).then(pl.col(key).cast(pl.Float64, strict=False))
            by.append(value.otherwise(pl.when(pl.col(key) != "").then(float("inf"))))
        by.append(pl.col(key))
    return rows.collect()[labels.select(pl.arg_sort_by(by)).to_series()].lazy()
