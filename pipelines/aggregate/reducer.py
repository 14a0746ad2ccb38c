"""Runs a job's Python reducer on the counted values of each key."""

from __future__ import annotations

import contextlib
import itertools
import json
from collections.abc import Callable, Iterator
from datetime import date
from decimal import Decimal
from operator import itemgetter
from typing import Any

import numpy as np
import polars as pl

from pipelines.aggregate.partial import ROWS, VALUE, Partial, key_column
from pipelines.errors import InputError, TallyflowError, UsageError, excerpt, printable
from pipelines.formats.mapper import repeated, unpacked
from pipelines.limits import DIGITS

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
                if isinstance(answer, tuple) and len(answer) == 2 and answer[0] is key:
                    return UsageError("the reducer returns its key with the value; write `yield key, value`")
                pairs = answer if isinstance(answer, Iterator) else [] if answer is None else [(key, answer)]
                for pair in pairs:
                    if not isinstance(pair, tuple | list) or len(pair) != 2:
                        return UsageError(
                            f"the reducer must yield (key, value) pairs, not {printable(repr(pair)[:80])}"
                        )
                    emitted.append((packed, *pair))
            except (Exception, SystemExit) as problem:
                cause = f"{type(problem).__name__}: {excerpt(str(problem), 200)}"
                return InputError(f"the reducer failed for the key {excerpt(str(key))} with {cause}")
    return emitted


def reducer_table(emitted: Emitted) -> pl.DataFrame:
    emitted = sorted(emitted, key=itemgetter(0))
    columns = {name: _column([row[at] for row in emitted]) for at, name in ((1, "key"), (2, "value"))}
    return pl.DataFrame(columns).sort("key", maintain_order=True)


def _column(items: list[Any]) -> pl.Series:
    """Numbers or dates where one type holds them all exactly. Otherwise text, with JSON for lists and dicts."""
    items = [item.item() if isinstance(item, np.number) else item for item in items]
    values = [item for item in items if item is not None]
    kinds = set(map(type, values))
    if kinds in ({float}, {int, float}) and all(type(value) is float or abs(value) <= 2**53 for value in values):
        return pl.Series(items, dtype=pl.Float64, strict=False)
    if kinds == {int} and max(map(abs, values)) < 10**DIGITS:
        return pl.Series(items, dtype=pl.Int128)
    if kinds == {date}:
        return pl.Series(items)
    texts = pl.Series([None if item is None else _text(item) for item in items], dtype=pl.String)
    if kinds in ({Decimal}, {int, Decimal}) and all(Decimal(value).is_finite() for value in values):
        places = max(0, *(-int(Decimal(value).as_tuple().exponent) for value in values))
        if max(0, *(Decimal(value).adjusted() + 1 for value in values)) + places <= DIGITS:
            return texts.cast(pl.Decimal(DIGITS, places))
    return texts


def _text(item: Any) -> str:
    if isinstance(item, set | frozenset):  # in one order, whatever the process
        item = sorted(item, key=repr)
    if isinstance(item, list | tuple | dict | bool):
        with contextlib.suppress(TypeError, ValueError):
            item = json.dumps(item, ensure_ascii=False, default=_text)
    return f"{item:f}" if isinstance(item, Decimal) else str(item).encode(errors="backslashreplace").decode()
