"""A job's expressions, evaluated exactly on a batch."""

from __future__ import annotations

import functools
import re
from collections.abc import Sequence

import polars as pl

from pipelines.errors import InputError, TallyflowError, TooManyDigitsError
from pipelines.expressions.rewriting import exact
from pipelines.values.batch import Batch, DecimalColumn, TimeColumn, Values, as_series

_OVERFLOW = re.compile(r"overflow|(?<!`str` )to `decimal\[38|numeric value out of range|scale \d+ exceeds")


class Evaluator:
    """Evaluates some expressions on each batch. A bare column is passed through untouched."""

    def __init__(self, expressions: Sequence[pl.Expr | None]) -> None:
        self._bare = [e.meta.output_name() if e is not None and e.meta.is_column() else None for e in expressions]
        self._computed = {str(at): e for at, e in enumerate(expressions) if e is not None and not e.meta.is_column()}
        self._inputs = sorted({name for e in self._computed.values() for name in e.meta.root_names()})
        self._exact = functools.cache(self._rewritten)

    def _rewritten(self, dtypes: tuple[pl.DataType, ...]) -> list[pl.Expr]:
        schema = dict(zip(self._inputs, dtypes, strict=True))
        return [exact(expression, schema).alias(name) for name, expression in self._computed.items()]

    def __call__(self, batch: Batch) -> list[Values | None]:
        results: dict[str, pl.Series] = {}
        if self._computed:
            frame = pl.DataFrame([_operand(batch.columns[name]).alias(name) for name in self._inputs])
            for series in evaluated(frame, self._exact(tuple(frame.dtypes))):
                results[series.name] = series if len(series) == batch.rows else series.new_from_index(0, batch.rows)
        found = [batch.columns[name] if name else results.get(str(at)) for at, name in enumerate(self._bare)]
        return [values.series() if isinstance(values, TimeColumn) else values for values in found]


def _operand(values: Values) -> pl.Series:
    """Trailing zeros would use up a product's digits."""
    return as_series(values.trimmed() if isinstance(values, DecimalColumn) else values)


def evaluated(frame: pl.DataFrame, expressions: list[pl.Expr]) -> pl.DataFrame:
    try:
        return frame.select_seq(expressions)  # on this thread, since each core already has a block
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
