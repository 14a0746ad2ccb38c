"""Running state by key, for one table of a partial."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.compiled.accumulate import COUNT, FULL_WIDTH, MAX, MIN, ROWS, SUM, accumulate
from pipelines.compiled.code_table import grown
from pipelines.errors import TooManyDigitsError
from pipelines.measures import Base
from pipelines.reading.batch import Values
from pipelines.reducing import partial
from pipelines.reducing.groups import Groups, form_of
from pipelines.reducing.words import NO_WORDS, from_words, to_words

ALL_VALID = np.zeros(0, bool)


class Addend(NamedTuple):
    """Numbers to add by key, into the columns `name.format(base)`."""

    name: str
    needs: Base
    digits: pl.Series | None = None
    valid: np.ndarray = ALL_VALID
    counts_rows: bool = False

    @property
    def width(self) -> int:
        return FULL_WIDTH if Base.EXTREMES in self.needs else MIN


class Accumulator:
    def __init__(self, key_names: list[str], keys: list[Values]) -> None:
        self._key_names = key_names
        self._groups = Groups([form_of(values) for values in keys])
        self._count = 1
        self._states: dict[str, tuple[Addend, np.ndarray]] = {}

    def accepts(self, keys: list[Values]) -> bool:
        return all(
            form is own or (isinstance(form, pl.DataType) and isinstance(own, pl.DataType) and form == own)
            for form, own in zip(map(form_of, keys), self._groups.forms, strict=True)
        )

    def add(self, rows: int, keys: list[Values], addends: list[Addend]) -> None:
        groups = self._groups.number(keys)
        self._count = max(self._count, int(groups.max(initial=0)) + 1)
        for addend in addends:
            state = self._states[addend.name][1] if addend.name in self._states else NO_WORDS
            state = grown(state, self._count * addend.width, len(state))
            self._states[addend.name] = addend._replace(digits=None, valid=ALL_VALID), state
            lows, highs = (NO_WORDS, NO_WORDS) if addend.digits is None else to_words(addend.digits)
            if accumulate(rows, groups, lows, highs, addend.valid, state, addend.width):
                raise TooManyDigitsError

    def frame(self) -> pl.DataFrame:
        """A row for each group that had a record."""
        states = [
            (addend, grown(state, self._count * addend.width, len(state)).reshape(-1, addend.width))
            for addend, state in self._states.values()
        ]
        rows = sum(state[: self._count, ROWS] for addend, state in states if addend.counts_rows)
        seen = np.flatnonzero(rows)
        columns = dict(zip(self._key_names, self._groups.keys_of(seen), strict=True))
        columns[partial.ROWS] = pl.Series(np.asarray(rows)[seen])
        for addend, state in states:
            if Base.COUNT in addend.needs:
                columns[addend.name.format("count")] = pl.Series(state[seen, COUNT])
            if Base.SUM in addend.needs:
                columns[addend.name.format("sum")] = from_words(state[seen, SUM], state[seen, SUM + 1])
            if Base.EXTREMES in addend.needs:
                empty = np.flatnonzero(state[seen, COUNT] == 0)
                for base, at in (("min", MIN), ("max", MAX)):
                    extremes = from_words(state[seen, at], state[seen, at + 1])
                    columns[addend.name.format(base)] = extremes.scatter(empty, None)
        return pl.DataFrame(columns)
