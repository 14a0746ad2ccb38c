"""Runs a job's Python reducer on the counted values of each key."""

from __future__ import annotations

import itertools
import json
from collections.abc import Callable, Iterator
from decimal import Decimal
from operator import itemgetter
from typing import Any

import polars as pl

from pipelines.errors import InputError, TallyflowError, excerpt
from pipelines.reading.mapped import repeated, unpacked
from pipelines.reducing.partial import ROWS, VALUE, Partial, key_column

# The packed key that a pair came from, and then the pair.
Emitted = list[tuple[str, Any, Any]]


def run_reducer(partial: Partial, reducer: Callable[[Any, Any], Any]) -> Emitted | TallyflowError:
    """A reducer yields (key, value) pairs, as in Hadoop, or returns the key's one value."""
    emitted: Emitted = []
    for counts in partial.tables.get("values:0", []):
        rows = counts.select(key_column(0), VALUE, ROWS).sort(key_column(0), VALUE).iter_rows()
        for packed, group in itertools.groupby(rows, itemgetter(0)):
            key = unpacked(packed)
            values = itertools.chain.from_iterable(repeated(value, times) for _, value, times in group)
            try:
                answer = reducer(key, values)
                pairs = answer if isinstance(answer, Iterator) else [] if answer is None else [(key, answer)]
                emitted += [(packed, new_key, value) for new_key, value in pairs]
            except (Exception, SystemExit) as problem:
                cause = f"{type(problem).__name__}: {excerpt(str(problem), 200)}"
                return InputError(f"the reducer failed for the key {excerpt(str(key))} with {cause}")
    return emitted


def reducer_table(emitted: Emitted) -> pl.DataFrame:
    emitted = sorted(emitted, key=itemgetter(0))
    columns = {name: _column([row[at] for row in emitted]) for at, name in ((1, "key"), (2, "value"))}
    return pl.DataFrame(columns).sort("key", maintain_order=True)


def _column(items: list[Any]) -> pl.Series:
    """Numbers where all are numbers of one kind. Otherwise text, with JSON for what is not."""
    kinds = set(map(type, items)) - {type(None)}
    if kinds == {int} and all(abs(item or 0) < 10**38 for item in items):
        return pl.Series(items, dtype=pl.Int128)
    if kinds == {float} or (kinds == {int, float} and all(i is None or float(i) == i for i in items)):
        return pl.Series(items, dtype=pl.Float64, strict=False)
    plain = (str, Decimal, type(None))
    texts = [item if isinstance(item, plain) else json.dumps(item, ensure_ascii=False, default=str) for item in items]
    return pl.Series([None if text is None else str(text) for text in texts], dtype=pl.String)
