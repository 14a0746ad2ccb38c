"""Batches -> a partial: evaluates a job's expressions and adds their values up by key."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

import polars as pl

from pipelines.aggregate.accumulator import Accumulator, Addend
from pipelines.aggregate.partial import TOTALS, VALUE, Partial, key_column, merge
from pipelines.aggregate.wide_integers import FLOAT_PLACES, places_of, to_digits, to_ranks
from pipelines.errors import InputError, TallyflowError, TooManyDigitsError
from pipelines.expressions.rewriting import exact
from pipelines.model.job import Job, Operand
from pipelines.model.measures import Base
from pipelines.values.batch import Batch, DecimalColumn, Values, as_series, magnitude, narrowed

_LIMB_DIGITS = 9
_OVERFLOW = re.compile(
    rf"overflow|(?<!`str` )to `decimal\[38|decimal\[38,{FLOAT_PLACES}\]|numeric value out of range|scale \d+ exceeds"
)


class Evaluator:
    """Evaluates some expressions on each batch. A bare column is passed through untouched."""

    def __init__(self, expressions: list[pl.Expr | None]) -> None:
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
        return [batch.columns[name] if name else results.get(str(at)) for at, name in enumerate(self._bare)]


class Aggregator:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._key_names = [key_column(index) for index in range(len(job.keys))]
        self._where = Evaluator([job.filter])
        operands = [part for operand in job.operands for part in (operand.value, operand.where)]
        self._evaluate = Evaluator([*job.keys.values(), *operands])
        self._accumulators: dict[str, Accumulator] = {}
        self._sealed = Partial()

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
        for table in list(self._accumulators):
            self._seal(table)
        return self._sealed

    def _add(self, batch: Batch) -> None:
        results = self._evaluate(batch)
        count = len(self._key_names)
        keys = [values for values in results[:count] if values is not None]
        addends: list[Addend] = []
        for index, operand in enumerate(self._job.operands):
            values, where = results[count + 2 * index : count + 2 * index + 2]
            admitted = None if where is None else as_series(where).fill_null(False)
            addends += _addends(index, operand, values, admitted)
            if values is not None and Base.VALUES in operand.needs:
                self._count_values(index, keys, values, _valid(values, admitted, False), batch.rows)
        addends[0] = addends[0]._replace(counts_rows=True)
        self._accumulator(TOTALS, self._key_names, keys).add(batch.rows, keys, addends)

    def _count_values(self, index: int, keys: list[Values], values: Values, valid: pl.Series | None, rows: int) -> None:
        keys = [*keys, values]
        if valid is not None:
            keys, rows = [column.filter(valid) for column in keys], int(valid.sum())
        if rows:
            accumulator = self._accumulator(f"values:{index}", [*self._key_names, VALUE], keys)
            accumulator.add(rows, keys, [Addend("rows", Base(0), counts_rows=True)])

    def _accumulator(self, table: str, key_names: list[str], keys: list[Values]) -> Accumulator:
        if table in self._accumulators and not self._accumulators[table].accepts(keys):
            self._seal(table)
        if table not in self._accumulators:
            self._accumulators[table] = Accumulator(key_names, keys)
        return self._accumulators[table]

    def _seal(self, table: str) -> None:
        self._sealed = merge(self._sealed, Partial({table: [self._accumulators.pop(table).frame()]}))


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
    message = re.sub(r"\0[a-z]+", "", text.partition("\n")[0])  # as `heading_of` shows a name
    if not isinstance(problem, pl.exceptions.PolarsError):
        message = f"{type(problem).__name__}: {message}"
    elif _OVERFLOW.search(message):
        return TooManyDigitsError()
    return InputError(f"an expression of the job fails on this input: {message}")


def _valid(values: Values | None, admitted: pl.Series | None, counted: bool = True) -> pl.Series | None:
    """Which records have a value that the measure's filter admits; None if all do."""
    if values is None or not (counted or isinstance(values, DecimalColumn | pl.Series)):
        return admitted
    series = values.digits if isinstance(values, DecimalColumn) else as_series(values)
    series = series.fill_nan(None) if series.dtype.is_float() else series
    if counted and series.dtype == pl.String:
        present = (series != "").fill_null(False)
    elif series.has_nulls():
        present = series.is_not_null()
    else:
        return admitted
    return present if admitted is None else present & admitted


def _addends(index: int, operand: Operand, values: Values | None, admitted: pl.Series | None) -> Iterator[Addend]:
    valid = _valid(values, admitted)
    if values is None or not operand.needs & (Base.SUM | Base.EXTREMES):
        yield Addend(f"{index}:{{}}:whole", Base.COUNT, valid=valid)
        return
    needs = operand.needs
    if Base.EXTREMES in needs and isinstance(values, pl.Series) and values.dtype.is_float():
        ranked = Base.EXTREMES if Base.SUM in needs else needs
        yield Addend(f"{index}:{{}}:rank", ranked, to_ranks(values), valid)
        if not (needs := needs & ~ranked):
            return
    digits, unit = to_digits(values)
    yield Addend(f"{index}:{{}}:{unit}", needs, digits, valid)
    if Base.SQUARES in needs:
        for power, part in _squares(digits):
            yield Addend(f"{index}:squares:{power - 2 * places_of(unit)}/{unit}", Base.SUM, part, valid)


def _squares(digits: pl.Series) -> Iterator[tuple[int, pl.Series]]:
    """Parts that fit 64 bits, such that digits**2 is the sum of part * 10**power."""
    rest, limbs = (digits.cast(pl.Int128) if magnitude(digits) == 2**63 else digits).abs(), []
    for _ in range(-(-len(str(magnitude(digits))) // _LIMB_DIGITS)):
        limbs.append(narrowed(rest % pl.Series([10**_LIMB_DIGITS])))
        rest //= pl.Series([10**_LIMB_DIGITS])
    for place in range(2 * len(limbs) - 1):
        terms = [limb * limbs[place - at] for at, limb in enumerate(limbs) if 0 <= place - at < len(limbs)]
        yield place * _LIMB_DIGITS, functools.reduce(pl.Series.__add__, terms)
