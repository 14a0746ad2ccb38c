"""A job's expressions, evaluated exactly on a batch."""

from __future__ import annotations

import contextlib
import functools
import json
import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np
import polars as pl

from pipelines.errors import InputError, TallyflowError, TooManyDigitsError
from pipelines.expressions.rewriting import exact, overflowing
from pipelines.expressions.times import offset_column
from pipelines.expressions.trees import dtype_of, from_tree
from pipelines.limits import DIGITS
from pipelines.model.columns import Timestamp
from pipelines.values import numbers
from pipelines.values.batch import (
    Batch,
    DecimalColumn,
    ScientificColumn,
    TimeColumn,
    Values,
    as_series,
    narrowed,
    rows_by,
)
from pipelines.values.polynomials import Part, Polynomials, without_polynomials

_OVERFLOW = re.compile(r"overflow|(?<!`str` )to `decimal\[38|numeric value out of range|scale \d+ exceeds")
_SHARING = pl.QueryOptFlags.none(comm_subexpr_elim=True)  # an exact form mentions its operands several times
_FLOATS = -1  # in place of a row's places, where a number does not fit 38 digits even alone

Fields = tuple[tuple[str, pl.DataType], ...]


class Evaluator:
    """Evaluates some expressions on each batch. A bare column is passed through untouched."""

    def __init__(self, expressions: Sequence[pl.Expr | None]) -> None:
        self._formulas = [None if expression is None else _Formula(expression) for expression in expressions]

    def __call__(self, batch: Batch) -> list[Values | None]:
        batch, polynomials = Batch(batch.rows, dict(batch.columns)), Polynomials(batch.columns)
        operands = functools.cache(lambda name: _operands(name, batch.columns[name]))
        formulas = (formula and formula.simplified(batch, polynomials) for formula in self._formulas)
        return [None if formula is None else formula.values(batch, operands) for formula in formulas]


@functools.lru_cache(1024)
def _simplified(serialized: str, exacts: frozenset[str]) -> tuple[_Formula, dict[str, Part]]:
    rest, parts = without_polynomials(from_tree(json.loads(serialized)), exacts)
    return _Formula(rest), parts


class _Formula:
    """A row's result is exact if that row alone fits 38 digits, and else a float. Its batch has no say."""

    def __init__(self, expression: pl.Expr) -> None:
        self._inputs = sorted(set(expression.meta.root_names()))
        self._is_bare = expression.meta.is_column()
        self._serialized = None if self._is_bare else expression.meta.serialize(format="json")
        self._exact = functools.cache(lambda fields: exact(expression, dict(fields)))
        self._overflowing = functools.cache(lambda fields, floats: overflowing(expression, dict(fields), dict(floats)))

    def simplified(self, batch: Batch, polynomials: Polynomials) -> _Formula:
        """What is left to evaluate once its polynomials are among the batch's columns, to which it adds them."""
        exacts = frozenset(name for name in self._inputs if isinstance(batch.columns[name], DecimalColumn))
        if not exacts or self._serialized is None:
            return self
        rest, parts = _simplified(self._serialized, exacts)
        for name, part in parts.items():
            if (values := polynomials.values(part)) is None:
                return self
            batch.columns[name] = values
        return rest if parts else self

    def values(self, batch: Batch, operands: Callable[[str], list[pl.Series]]) -> Values:
        columns = {name: batch.columns[name] for name in self._inputs}
        if self._is_bare:
            (values,) = columns.values()
            return values.series() if isinstance(values, TimeColumn) else values
        result: Values | None = None
        if not any(isinstance(values, ScientificColumn) for values in columns.values()):
            with contextlib.suppress(TooManyDigitsError):
                result = self._on(pl.DataFrame([one for name in columns for one in operands(name)]), batch.rows)
        result = self._by_places(Batch(batch.rows, columns)) if result is None else result
        if isinstance(result, pl.Series) and result.dtype == Timestamp.dtype and _lacks_zones(columns.values()):
            return TimeColumn(result, None).series()
        return result

    def _on(self, frame: pl.DataFrame, rows: int) -> pl.Series:
        try:
            expression = self._exact(_fields(frame))
        except pl.exceptions.PolarsError as problem:
            raise expression_failure(problem) from None
        series = evaluated(frame, [expression]).to_series()
        return series if len(series) == rows else series.new_from_index(0, rows)

    def _by_places(self, batch: Batch) -> Values:
        """Evaluate apart the rows whose numbers have the same places."""
        exacts = {name: numbers.normalised(values) for name, values in batch.columns.items() if _has_places(values)}
        if not exacts or not batch.rows:
            raise TooManyDigitsError
        others = [
            one for name, values in batch.columns.items() if name not in exacts for one in _operands(name, values)
        ]
        fits = np.logical_and.reduce([numbers.fit_alone(values) for values in exacts.values()])
        places = [np.where(fits, (-values.exponents).clip(0), _FLOATS) for values in exacts.values()]

        def frame(rows: np.ndarray, as_floats: bool) -> pl.DataFrame:
            parts = {name: values.gather(rows) for name, values in exacts.items()}
            if not as_floats:
                parts = {name: numbers.at_one_scale(part.digits, -part.exponents) for name, part in parts.items()}  # type: ignore[misc]
            return pl.DataFrame(
                [*(one.gather(rows) for one in others), *(p.series().alias(n) for n, p in parts.items())]
            )

        pieces, inexact = [], [np.flatnonzero(~fits)]
        for scales, rows in rows_by(places):
            if _FLOATS in scales:
                continue
            decimals = frame(rows, as_floats=False)
            try:
                pieces.append((rows, self._on(decimals, len(rows))))
            except TooManyDigitsError:
                if not any(scales):  # whole numbers are exact or an error
                    raise
                floats = decimals.cast(dict.fromkeys(exacts, pl.Float64))
                test = self._overflowing(_fields(decimals), _fields(floats))
                beyond = np.broadcast_to(evaluated(floats, [test]).to_series().to_numpy(), len(rows))
                inexact.append(rows[beyond])
                if not beyond.all():
                    pieces.append((rows[~beyond], self._on(decimals.filter(~beyond), int((~beyond).sum()))))
        if len(rows := np.concatenate(inexact)):
            pieces.append((rows, self._on(frame(rows, as_floats=True), len(rows))))
        schema = {one.name: one.dtype for one in others} | dict.fromkeys(exacts, pl.Decimal(DIGITS, 0))
        return _joined(pieces, dtype_of(self._exact(tuple(schema.items())), schema))


def _fields(frame: pl.DataFrame) -> Fields:
    return tuple(frame.schema.items())


def _has_places(values: Values) -> bool:
    return isinstance(values, ScientificColumn) or (isinstance(values, DecimalColumn) and values.places is not None)


def _lacks_zones(columns: Iterable[Values]) -> bool:
    """Whether all the times were written without an offset, and no zone was given."""
    times = [as_series(values) for values in columns if isinstance(values, TimeColumn | pl.Series)]
    zones = [series.dtype.time_zone for series in times if isinstance(series.dtype, pl.Datetime)]
    return bool(zones) and not any(zones)


def _operands(name: str, values: Values) -> list[pl.Series]:
    """A column as expressions take it. Trailing zeros would use up a product's digits."""
    if isinstance(values, TimeColumn):
        offsets = pl.zeros(len(values.instants), pl.Int64, eager=True) if values.offsets is None else values.offsets
        return [values.instants.alias(name), offsets.fill_null(0).alias(offset_column(name))]
    return [as_series(values.trimmed() if isinstance(values, DecimalColumn) else values).alias(name)]


def _joined(pieces: list[tuple[np.ndarray, pl.Series]], dtype: pl.DataType) -> Values:
    """The results for some rows each, as one column. `dtype` is the type that the expression has on decimals."""
    rows = np.concatenate([rows for rows, _ in pieces])
    order = np.empty_like(rows)
    order[rows] = np.arange(len(rows))
    if not dtype.is_decimal():
        return pl.concat([series.cast(dtype) for _, series in pieces], rechunk=True).gather(order)
    parts = [numbers.scientific(series) for _, series in pieces]
    digits = pl.concat([part.digits.cast(pl.Int128) for part in parts], rechunk=True).gather(order)
    return numbers.at_one_scale(narrowed(digits), -np.concatenate([part.exponents for part in parts])[order])


def evaluated(frame: pl.DataFrame, expressions: list[pl.Expr]) -> pl.DataFrame:
    try:
        # On this thread, since each core already has a block.
        return frame.lazy().select_seq(expressions).collect(engine="in-memory", optimizations=_SHARING)
    except Exception as problem:  # Python inside an expression may raise anything, and no retry would help
        raise expression_failure(problem) from None


def expression_failure(problem: Exception) -> TallyflowError:
    text = str(problem.args[0] if len(problem.args) == 1 else problem)  # a KeyError would quote it
    message = text.partition("\n")[0]
    if not isinstance(problem, pl.exceptions.PolarsError):
        message = f"{type(problem).__name__}: {message}"
    elif _OVERFLOW.search(message):
        return TooManyDigitsError()
    return InputError(f"an expression of the job fails on this input: {message}")
