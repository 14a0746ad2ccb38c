"""Running state by key, for one table of a partial."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.aggregate import partial
from pipelines.aggregate.groups import Groups, form_of
from pipelines.aggregate.wide_integers import NO_WORDS, from_words, to_words
from pipelines.errors import TooManyDigitsError
from pipelines.kernels.accumulate import (
    ABSENT,
    FULL_WIDTH,
    MAX,
    MAX_HIGH,
    MIN,
    MIN_HIGH,
    ROWS,
    SUM,
    SUM_HIGH,
    Shape,
    adder,
)
from pipelines.kernels.code_table import grown
from pipelines.model.measures import Base
from pipelines.values.batch import Values

_ALL_VALID = np.zeros(0, bool)
_CACHE_BYTES = 2**18


class Addend(NamedTuple):
    """Numbers to add by key, into the columns `name.format(base)`."""

    name: str
    needs: Base
    digits: pl.Series | None = None
    valid: pl.Series | None = None
    counts_rows: bool = False


class _State:
    """The words that the kernel keeps for one addend, a row for each group."""

    def __init__(self, addend: Addend) -> None:
        self.name, self.needs, self.counts_rows = addend.name, addend.needs, addend.counts_rows
        self._extremes, self._wide = Base.EXTREMES in addend.needs, False
        self._width = FULL_WIDTH if self._extremes else MIN
        self._words = NO_WORDS

    def table(self, groups: int) -> np.ndarray:
        self._words = grown(self._words, groups * self._width, len(self._words))
        return self._words.reshape(-1, self._width)[:groups]

    def add(self, rows: int, groups: np.ndarray, group_count: int, addend: Addend) -> None:
        table, digits, mask = self.table(group_count), addend.digits, addend.valid
        if mask is not None and not len(groups):  # Polars applies its own bits quicker than it unpacks them
            absent = rows - int(mask.sum())
            table[0, [ROWS, ABSENT]] += absent
            rows, digits, mask = rows - absent, None if digits is None else digits.filter(mask), None
        if not rows:
            return
        valid = _ALL_VALID if mask is None else mask.to_numpy()
        lows, highs = (NO_WORDS, NO_WORDS) if digits is None else to_words(digits)
        if len(highs) and not self._wide:
            self._widen(table)
        if self._wide and not len(highs):
            highs = lows >> 63
        shape = Shape(
            group_bytes=groups.itemsize if len(groups) else 0,
            value_words=bool(len(lows)) + self._wide,
            masked=mask is not None,
            extremes=self._extremes,
            beyond_cache=table.nbytes > _CACHE_BYTES,
        )
        if adder(shape)(rows, groups, lows, highs, valid, self._words):
            raise TooManyDigitsError

    def _widen(self, table: np.ndarray) -> None:
        if self._extremes:
            table[:, [MIN_HIGH, MAX_HIGH]] = table[:, [MIN, MAX]] >> 63
        self._wide = True

    def columns(self, table: np.ndarray) -> dict[str, pl.Series]:
        """The bases in some rows of the state's table."""
        counts, bases = table[:, ROWS] - table[:, ABSENT], {}
        if Base.COUNT in self.needs:
            bases["count"] = pl.Series(counts)
        if Base.SUM in self.needs:
            bases["sum"] = from_words(table[:, SUM], table[:, SUM_HIGH])
        if self._extremes:
            for base, low, high in (("min", MIN, MIN_HIGH), ("max", MAX, MAX_HIGH)):
                extremes = from_words(table[:, low], table[:, high]) if self._wide else pl.Series(table[:, low].copy())
                bases[base] = extremes if counts.all() else extremes.scatter(np.flatnonzero(counts == 0), None)
        return {self.name.format(base): series for base, series in bases.items()}


class Accumulator:
    def __init__(self, key_names: list[str], keys: list[Values]) -> None:
        self._key_names = key_names
        self._groups = Groups([form_of(values) for values in keys])
        self._states: dict[str, _State] = {}

    def accepts(self, keys: list[Values]) -> bool:
        return all(
            form is own or (isinstance(form, pl.DataType) and isinstance(own, pl.DataType) and form == own)
            for form, own in zip(map(form_of, keys), self._groups.forms, strict=True)
        )

    def add(self, rows: int, keys: list[Values], addends: list[Addend]) -> None:
        groups = self._groups.number(keys)
        for addend in addends:
            if addend.name not in self._states:
                self._states[addend.name] = _State(addend)
            self._states[addend.name].add(rows, groups, self._groups.count, addend)

    def frame(self) -> pl.DataFrame:
        """A row for each group that had a record."""
        tables = {state: state.table(self._groups.count) for state in self._states.values()}
        rows = np.sum([table[:, ROWS] for state, table in tables.items() if state.counts_rows], axis=0)
        seen = np.flatnonzero(rows)
        columns = dict(zip(self._key_names, self._groups.keys_of(seen), strict=True))
        columns[partial.ROWS] = pl.Series(rows[seen])
        for state, table in tables.items():
            columns |= state.columns(table if len(seen) == len(table) else table[seen])
        return pl.DataFrame(columns)
