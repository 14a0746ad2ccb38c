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

from pipelines.aggregate.partial import Partial
from pipelines.errors import InputError, UsageError, excerpt, printable
from pipelines.formats.mapper import loaded_key, loaded_values
from pipelines.limits import DIGITS
from pipelines.model.measures.occurrences import Occurrences

Pair = tuple[Any, Any]


def run_reducer(partial: Partial, reducer: Callable[[Any, Any], Any]) -> list[Pair]:
    """The pairs that a reducer makes of a compacted partial."""
    emitted: list[Pair] = []
    for piece in partial.pieces:
        (occurrences,) = piece.states
        assert isinstance(occurrences, Occurrences)
        found = occurrences.grouped(len(piece.records)).counted()
        groups = found.groups()
        order = np.lexsort([found.words, groups])  # so that the blocks have no say in it
        pickles = found.decode(found.words[order]).plain()
        counted = zip(groups.tolist(), pickles, found.times[order].tolist(), strict=True)
        for key, (_, rows) in zip(piece.keys[0].plain(), itertools.groupby(counted, itemgetter(0)), strict=True):
            values = itertools.chain.from_iterable(loaded_values(value, times) for _, value, times in rows)
            emitted += _reduced(reducer, loaded_key(key), values)
    return emitted


def _reduced(reducer: Callable[[Any, Any], Any], key: Any, values: Iterator[Any]) -> list[Pair]:
    """A reducer yields (key, value) pairs, as in Hadoop, or returns the key's one value."""
    try:
        answer = reducer(key, values)
        pairs = list(answer) if isinstance(answer, Iterator) else [] if answer is None else [(key, answer)]
    except (Exception, SystemExit) as problem:
        cause = f"{type(problem).__name__}: {excerpt(str(problem), 200)}"
        raise InputError(f"the reducer failed for the key {excerpt(str(key))} with {cause}") from None
    if isinstance(answer, tuple) and len(answer) == 2 and answer[0] is key:
        raise UsageError("the reducer returns its key with the value; write `yield key, value`")
    for pair in pairs:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise UsageError(f"the reducer must yield (key, value) pairs, not {printable(repr(pair)[:80])}")
    return pairs


def reducer_table(emitted: list[Pair]) -> pl.DataFrame:
    columns = {name: _column([pair[at] for pair in emitted]) for at, name in enumerate(("key", "value"))}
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
