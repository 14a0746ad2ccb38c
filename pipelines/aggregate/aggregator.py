"""Batches -> a partial: evaluates a job's expressions, and updates its measures' states by key."""

from __future__ import annotations

import functools

import numpy as np
import polars as pl

from pipelines.aggregate.groups import ByKeys, ByRecords, Grouping, hardly_repeat
from pipelines.aggregate.partial import Partial, Piece, merge, slots_of
from pipelines.errors import TooWideError
from pipelines.expressions.decimals import scale_of
from pipelines.expressions.trees import dtype_of, from_tree, tree
from pipelines.model.job import Job
from pipelines.model.measures.counts import Gaps, count_into, with_room
from pipelines.model.measures.measure import Division, Groups, State
from pipelines.model.measures.occurrences import Distinct
from pipelines.model.measures.sums import Sums
from pipelines.model.measures.vectors import Ragged, Vector, loses_digits, present
from pipelines.values.batch import Batch, DecimalColumn, DictionaryColumn, ScientificColumn, Values, as_series, narrowed
from pipelines.values.evaluation import Evaluator, expression_failure

_MOST_GROUPS = 2**22
_MOST_RECORDS = 2**29  # what the lanes of floats can take
_LEAST_TO_COMPACT = 2**25
_NO_VALUES = Vector(pl.Series(dtype=pl.Int64))


class Aggregator:
    # The piece that is being filled.
    _records: np.ndarray
    _states: list[State]
    _added: int

    def __init__(self, job: Job) -> None:
        self._job, self._slots = job, slots_of(job)
        self._where = Evaluator([job.filter])
        operands = [part for operand in job.operands for part in (operand.value, operand.where)]
        self._evaluate = Evaluator([*(_cheaper(key, job) for key in job.keys.values()), *operands])
        self._counted_apart = [
            at for at, operand in enumerate(job.operands) if Distinct in map(type, operand.measures.values())
        ]
        self._sealed, self._sealed_bytes, self._most_bytes = Partial(), 0, _LEAST_TO_COMPACT
        self._grouping: Grouping | None = None
        self._start_piece()

    def add(self, batch: Batch) -> int:
        """Add a batch, and return how many of its records the job's filter dropped."""
        rows = batch.rows
        try:
            if rows and (keep := self._where(batch)[0]) is not None:
                batch = batch.filter(as_series(keep).fill_null(False))
            if batch.rows:
                self._add(batch)
        except pl.exceptions.PolarsError as problem:
            raise expression_failure(problem) from None
        return rows - batch.rows

    def partial(self) -> Partial:
        self._seal()
        return self._sealed.tidied()

    def _add(self, batch: Batch) -> None:
        results, count = self._evaluate(batch), len(self._job.keys)
        for values in (*results[:count], *(results[count + 2 * at] for at in self._counted_apart)):
            if isinstance(values, ScientificColumn) and loses_digits(values.digits, values.series()):
                raise TooWideError
        groups = self._number([_as_key(_vector(key)) for key in results[:count] if key is not None], batch.rows)
        groups.uncounted = self._records = with_room(self._records, groups.size)
        for at in range(len(self._job.operands)):
            values, where = results[count + 2 * at : count + 2 * at + 2]
            states = [state for (operand, _), state in zip(self._slots, self._states, strict=True) if operand == at]
            _update(states, groups, values, None if where is None else as_series(where).fill_null(False))
        if groups.uncounted is not None:
            count_into(self._records, groups.numbers, groups.size)
        self._added += batch.rows

    def _number(self, keys: list[Vector], rows: int) -> Groups:
        grouping = self._grouping
        if grouping is None or grouping.size > _MOST_GROUPS or self._added > _MOST_RECORDS:
            self._seal()
            grouping = ByRecords() if hardly_repeat(keys, rows) else None
        while grouping is None or (numbers := grouping.number(keys, rows)) is None:
            self._seal()
            grouping = ByKeys(keys, grouping)
        self._grouping = grouping
        return Groups(numbers, grouping.size)

    def _start_piece(self) -> None:
        self._records, self._added = np.zeros(0, np.int64), 0
        self._states = [kind() for _, kind in self._slots]

    def _seal(self) -> None:
        if self._grouping is None or not self._added:
            return
        size = self._grouping.size
        for state in self._states:
            state.seal(size)
        piece = Piece([], self._records[:size], self._states)
        seen = np.flatnonzero(piece.records)
        if len(seen) < size:
            (piece,) = piece.divide(Division([seen], size))
        piece.keys.extend(_as_key(key.detached()) for key in self._grouping.keys_of(seen))
        self._start_piece()
        self._sealed = merge(self._sealed, Partial([piece]))
        self._sealed_bytes += piece.nbytes + 2**18
        if self._sealed_bytes > self._most_bytes and len(self._sealed.pieces) > 4:
            self._sealed = self._sealed.compacted()
            self._sealed_bytes = self._sealed.nbytes
            self._most_bytes = max(_LEAST_TO_COMPACT, 4 * self._sealed_bytes)


def _cheaper(key: pl.Expr, job: Job) -> pl.Expr:
    """A remainder by a small power of two is in a whole number's lowest byte, so it needs no division."""
    match tree(key):
        case {"BinaryExpr": {"left": left, "op": "Modulus", "right": {"Literal": {"Dyn": {"Int": int(divisor)}}}}}:
            number = from_tree(left)
            if divisor in (2, 4, 8, 16, 32, 64, 128) and dtype_of(number, job.schema).is_integer():
                return number.cast(pl.Int8, wrap_numerical=True) & (divisor - 1)
    return key


def _vector(values: Values) -> Vector:
    if isinstance(values, DictionaryColumn):
        return Vector(values.book, values.codes)
    if isinstance(values, DecimalColumn):
        return Vector(values.digits, None, values.places)
    series = as_series(values)
    if series.dtype.is_decimal():
        return Vector(narrowed(series.to_physical()), None, scale_of(series.dtype))
    if series.dtype.is_integer() and series.dtype != pl.Int8:
        return Vector(narrowed(series))
    if series.dtype in (pl.Categorical, pl.Enum, pl.Null):
        return Vector(series.cast(pl.String))
    return Vector(series.cast(pl.Float64) if series.dtype.is_float() else series)


def _as_key(key: Vector) -> Vector:
    """Missing text is the empty key, and NaN is a missing number."""
    values = key.source
    if isinstance(values, pl.Series) and (values.dtype == pl.String or values.dtype.is_float()):
        return Vector(values.fill_null("") if values.dtype == pl.String else values.fill_nan(None), key.codes)
    return key


def _update(states: list[State], groups: Groups, values: Values | None, admitted: pl.Series | None) -> None:
    """Give some states the values that are present and admitted."""
    if isinstance(values, DictionaryColumn) and any(isinstance(state, Gaps | Sums) for state in states):
        values = values.series()  # other states sift coded values later, all at once
    if (held := _held(values)) is not None and (known := present(held)) is not None:
        admitted = known if admitted is None else admitted & known
    if admitted is not None and not admitted.all():
        groups, values = _admitted(groups, admitted), None if values is None else values.filter(admitted)
    vector = functools.cache(lambda: _NO_VALUES if values is None else _vector(values))
    for state in states:
        if isinstance(state, Gaps):
            state.update(groups, _NO_VALUES)
        elif isinstance(state, Sums) and isinstance(values, ScientificColumn):
            for rows, part in values.parts():
                state.update(Groups(groups.numbers.take(rows), groups.size), _addends(part))
        elif isinstance(state, Sums) and isinstance(values, DecimalColumn):
            state.update(groups, _addends(values))
        else:
            state.update(groups, vector())


def _addends(values: DecimalColumn) -> Vector | Ragged:
    return _vector(values) if values.shifts is None else Ragged(values.written, values.shifts, values.places or 0)


def _held(values: Values | None) -> pl.Series | None:
    """The array that shows which values are missing, unless they are coded."""
    if isinstance(values, DecimalColumn | ScientificColumn):
        return values.written if isinstance(values, DecimalColumn) else values.digits
    return None if values is None or isinstance(values, DictionaryColumn) else as_series(values)


def _admitted(groups: Groups, admitted: pl.Series) -> Groups:
    if groups.size == 1:
        count = int(admitted.sum())
        return Groups(groups.numbers[:count], 1, groups.numbers[count:])
    numbers = pl.Series(groups.numbers)
    return Groups(numbers.filter(admitted).to_numpy(), groups.size, numbers.filter(~admitted).to_numpy())
