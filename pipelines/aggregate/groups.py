"""Key columns -> one group number for each record, and in the end back to the keys."""

from __future__ import annotations

from typing import Any, Protocol

import numpy as np
import polars as pl

from pipelines.expressions.decimals import of_words, physical, words_of
from pipelines.kernels.code_table import CodeTable
from pipelines.model.measures.vectors import Vector, stacked_keys

_NULL_WORD = -(2**63)  # as a high word, it is beyond any 38 digits
# Up to this many groups, each possible one has a number, and none is looked up.
_DIRECT_GROUPS = 2**18
_TRIAL_RECORDS, _FEW_REPEATS = 2**15, 2**6


class _Coder(Protocol):
    """Gives a code to each value of one key column, the same from batch to batch."""

    @property
    def size(self) -> int: ...

    def code(self, key: Vector) -> np.ndarray | None:
        """None if these values are not of its form."""

    def decode(self, codes: np.ndarray) -> Vector: ...


class _BookCoder:
    """For a column that comes with codes."""

    def __init__(self, key: Vector) -> None:
        self._book: Any = key.source

    @property
    def size(self) -> int:
        return self._book.size

    def code(self, key: Vector) -> np.ndarray | None:
        return key.codes if key.source is self._book else None

    def decode(self, codes: np.ndarray) -> Vector:
        return Vector(self._book, codes)


class _PlainCoder:
    def __init__(self, key: Vector) -> None:
        self._dtype, self._places = key.values.dtype, key.places

    def has_form_of(self, key: Vector) -> bool:
        return key.codes is None and key.values.dtype == self._dtype and key.places == self._places

    def _typed(self, words: pl.Series, is_null: np.ndarray) -> Vector:
        return Vector(words.scatter(np.flatnonzero(is_null), None).cast(self._dtype), None, self._places)


class _TextCoder(_PlainCoder):
    """For text that an expression or a mapper has made."""

    def __init__(self, key: Vector) -> None:
        super().__init__(key)
        self.size = 0
        self._categories = pl.Categories.random()
        self._coded = pl.Series(dtype=pl.Categorical(self._categories))  # Polars forgets unused categories

    def code(self, key: Vector) -> np.ndarray | None:
        if not self.has_form_of(key):
            return None
        self._coded = key.values.cast(pl.String).fill_null("").cast(self._coded.dtype)
        codes = self._coded.to_physical().to_numpy().view(np.int32)
        self.size = max(self.size, int(codes.max()) + 1)
        return codes

    def decode(self, codes: np.ndarray) -> Vector:
        return Vector(self._categories.to_series(), codes)


class _RangeCoder(_PlainCoder):
    """For whole numbers, days or truths near those of the first batch, which are their own codes. The last is null."""

    def __init__(self, key: Vector, least: int, most: int) -> None:
        super().__init__(key)
        spare = (most - least) // 4 + 2
        self._first = 0 if 0 <= least <= spare else least - spare
        self._null = most + spare
        self.size = self._null - self._first + 1

    def around(self, least: int, most: int) -> tuple[int, int]:
        return min(least, self._first) - self.size, max(most, self._null) + self.size

    def code(self, key: Vector) -> np.ndarray | None:
        ends = _ends(key) if self.has_form_of(key) else None
        if ends is None or not self._first <= ends[0] <= ends[1] < self._null:
            return None
        words = physical(key.values)
        codes = (words.cast(pl.Int32).fill_null(self._null) if words.has_nulls() else words).to_numpy().astype(np.int32)
        return codes - np.int32(self._first) if self._first else codes

    def decode(self, codes: np.ndarray) -> Vector:
        return self._typed(pl.Series(codes + np.int64(self._first)), codes == self.size - 1)


def _ends(key: Vector) -> tuple[int, int] | None:
    words = physical(key.values)
    if words.dtype not in (pl.Boolean, pl.Int8, pl.Int32, pl.Int64):
        return None
    numbers = (words.drop_nulls() if words.has_nulls() else words).to_numpy()
    least, most = (int(numbers.min()), int(numbers.max())) if len(numbers) else (0, 0)
    return (least, most) if least > -(2**30) and most < 2**30 else None


class _WordCoder(_PlainCoder):
    """For any other numbers and times."""

    def __init__(self, key: Vector) -> None:
        super().__init__(key)
        self._table = CodeTable()

    @property
    def size(self) -> int:
        return self._table.count

    def code(self, key: Vector) -> np.ndarray | None:
        if not self.has_form_of(key):
            return None
        words = physical(key.values)
        words = (words.reinterpret(dtype=pl.Int64) if words.dtype.is_float() else words).fill_null(strategy="zero")
        if words.dtype == pl.Int128:
            lows, highs = words_of(words)
        else:
            lows, highs = words.cast(pl.Int64).to_numpy(), np.zeros(len(words), np.int64)
        if key.values.has_nulls():
            highs = np.where(key.values.is_null().to_numpy(), _NULL_WORD, highs)
        return self._table.code_pairs(lows, highs)

    def decode(self, codes: np.ndarray) -> Vector:
        lows, highs = (words.take(codes) for words in self._table.pairs())
        is_null, words = highs == _NULL_WORD, pl.Series(lows.view(np.float64) if self._dtype.is_float() else lows)
        if self._dtype == pl.Int128:
            words = of_words(lows, np.where(is_null, 0, highs))
        return self._typed(words, is_null)


def _coder_for(key: Vector, before: _Coder | None) -> _Coder:
    if key.codes is not None:
        return _BookCoder(key)
    if key.values.dtype == pl.String:
        return _TextCoder(key)
    if not isinstance(before, _WordCoder) and (ends := _ends(key)):
        # A range that is outgrown, as by days in order, at least doubles, so that this seldom happens.
        least, most = before.around(*ends) if isinstance(before, _RangeCoder) else ends
        if -(2**30) < least <= most < min(2**30, least + _DIRECT_GROUPS):
            return _RangeCoder(key, least, most)
    return _WordCoder(key)


class Grouping(Protocol):
    size: int  # more than any group's number so far

    def number(self, keys: list[Vector], rows: int) -> np.ndarray | None:
        """Each record's group, or None if these keys need another grouping."""

    def keys_of(self, groups: np.ndarray) -> list[Vector]: ...


class ByKeys:
    """A group for each combination of keys. Their codes are its digits while there are few, and else looked up."""

    def __init__(self, keys: list[Vector], before: Grouping | None = None) -> None:
        self.size, self._zeros = 1, np.zeros(0, np.int32)
        self._coders: list[_Coder] = []
        earlier = before._coders if isinstance(before, ByKeys) else [None] * len(keys)
        for key, coder in zip(keys, earlier, strict=True):
            if coder is None or coder.code(key) is None:
                coder = _coder_for(key, coder)
                coder.code(key)
            self._coders.append(coder)
        # For each key after the first, the base of its digit or a table of pairs.
        self._steps: list[int | CodeTable] = []
        most = self._coders[0].size if keys else 1
        for coder in self._coders[1:]:
            most *= (base := coder.size + coder.size // 4 + 1)
            self._steps.append(base if most <= _DIRECT_GROUPS else CodeTable())
        self.looks_up = any(
            isinstance(part, CodeTable | _TextCoder | _WordCoder) for part in (*self._steps, *self._coders)
        )

    def number(self, keys: list[Vector], rows: int) -> np.ndarray | None:
        if not keys:
            self._zeros = self._zeros if rows <= len(self._zeros) else np.zeros(2 * rows, np.int32)
            return self._zeros[:rows]
        codes: list[Any] = [coder.code(key) for coder, key in zip(self._coders, keys, strict=True)]
        if any(column is None for column in codes):
            return None
        groups, size = codes[0], self._coders[0].size
        for step, coder, more in zip(self._steps, self._coders[1:], codes[1:], strict=True):
            if isinstance(step, CodeTable):
                groups, size = step.code_pairs(groups.astype(np.int64), more.astype(np.int64)), step.count
            elif coder.size > step or (size := size * step) > 2 * _DIRECT_GROUPS:
                return None
            else:
                groups = groups * np.int32(step) + more
        self.size = size
        return groups

    def keys_of(self, groups: np.ndarray) -> list[Vector]:
        codes = []
        for step in reversed(self._steps):
            groups, last = (
                (p.take(groups) for p in step.pairs()) if isinstance(step, CodeTable) else divmod(groups, step)
            )
            codes.append(last)
        columns = zip(self._coders, [groups, *codes[::-1]], strict=False)
        return [coder.decode(column.astype(np.int32)) for coder, column in columns]


def hardly_repeat(keys: list[Vector], rows: int) -> bool:
    """Whether looking these keys up would be wasted, since the first of them suggest many millions."""
    if rows < _TRIAL_RECORDS:
        return False
    first = [key.take(np.arange(_TRIAL_RECORDS, dtype=np.uint32)) for key in keys]
    trial = ByKeys(first)
    numbers = trial.number(first, _TRIAL_RECORDS) if trial.looks_up else None
    return numbers is not None and int(np.count_nonzero(np.bincount(numbers))) > _TRIAL_RECORDS - _FEW_REPEATS


class ByRecords:
    """A group for each record, which is cheaper where keys hardly repeat. Merging brings equal ones together."""

    def __init__(self) -> None:
        self.size = 0
        self._batches: list[list[Vector]] = []

    def number(self, keys: list[Vector], rows: int) -> np.ndarray:
        self._batches.append([key.copy() for key in keys])
        self.size += rows
        return np.arange(self.size - rows, self.size, dtype=np.int32)

    def keys_of(self, groups: np.ndarray) -> list[Vector]:
        return [stacked_keys(column) for column in zip(*self._batches, strict=True)]
