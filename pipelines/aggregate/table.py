"""The merged partial -> the result table."""

from __future__ import annotations

import functools
import operator
from collections import defaultdict

import polars as pl

from pipelines.aggregate.aggregator import evaluated, expression_failure
from pipelines.aggregate.partial import ROWS, TOTALS, VALUE, Partial, is_base, key_column, sorted_by
from pipelines.aggregate.wide_integers import from_digits
from pipelines.errors import TallyflowError, TooManyDigitsError, UsageError
from pipelines.expressions.decimals import scale_of
from pipelines.expressions.rewriting import exact
from pipelines.limits import DIGITS
from pipelines.model.job import Job
from pipelines.model.measures import Base, Bases
from pipelines.model.options import suggestion
from pipelines.values.batch import DecimalColumn, magnitude, narrowed

# `finish` is plain Polars, which rounds a Decimal product or quotient to its inputs' places.
_FINISH_PLACES = 18


def measure_table(job: Job, partial: Partial) -> pl.DataFrame:
    """The keys and measures of a compacted partial, sorted by key."""
    keys = [key_column(index) for index in range(len(job.keys))]
    totals = partial.tables[TOTALS][0] if partial.tables else _no_totals(job, keys)
    totals = sorted_by(totals, keys)
    columns = {name: totals[key] for name, key in zip(job.keys, keys, strict=True)}
    try:
        for index, operand in enumerate(job.operands):
            bases, floats = _bases(totals, index)
            if Base.VALUES in operand.needs:
                bases.values = _value_counts(partial, index, totals.select(keys))
            for name, measure in operand.measures.items():
                series = measure.finish(bases)
                columns[name] = series.cast(pl.Float64) if floats and series.dtype.is_decimal() else series
        table = pl.DataFrame(columns)
        for name, measure_or_ratio in job.measures.items():
            if isinstance(measure_or_ratio, pl.Expr):
                table = table.with_columns(evaluated(table, [exact(measure_or_ratio, table.schema).alias(name)]))
    except pl.exceptions.PolarsError as problem:
        raise expression_failure(problem) from None
    return pl.DataFrame([table[name] for name in [*job.keys, *job.measures]])


def finished(job: Job, table: pl.DataFrame) -> pl.DataFrame:
    """The table after the job's own `finish`, in types that any Parquet reader takes."""
    if job.finish is not None:
        try:
            table = job.finish(pl.DataFrame([_widened(series) for series in table]))
        except TallyflowError:
            raise
        except Exception as problem:
            raise UsageError(f"job '{job.name}': finish raised {type(problem).__name__}: {problem}") from None
        if not isinstance(table, pl.DataFrame) or any(dtype.is_nested() for dtype in table.dtypes):
            raise UsageError(f"job '{job.name}': finish must return a Polars DataFrame without lists or structs")
    for name in job.part:
        if name not in table.columns:
            raise UsageError(f"job '{job.name}': no column '{name}' for part{suggestion(name, table.columns)}")
    return pl.DataFrame([_tidied(series) for series in table])


def _no_totals(job: Job, keys: list[str]) -> pl.DataFrame:
    """What the totals are when the filter has dropped every record."""
    if not keys:
        return pl.DataFrame({ROWS: [0]})
    return pl.DataFrame(schema={**dict(zip(keys, job.key_dtypes, strict=True)), ROWS: pl.Int64})


def _bases(totals: pl.DataFrame, operand: int) -> tuple[Bases, bool]:
    """One operand's bases, with the columns of different units brought together; and whether it is a float."""
    found: dict[str, list[pl.Series]] = defaultdict(list)
    squares: dict[int, pl.Series] = {}
    floats = False
    for name in filter(is_base, totals.columns):
        index, base, unit = name.split(":")
        if index != str(operand):
            continue
        if base == "squares":
            part, power = totals[name].cast(pl.Int128).fill_null(0), int(unit.partition("/")[0])
            squares[power] = squares[power] + part if power in squares else part
        else:
            found[base].append(totals[name] if base == "count" else from_digits(totals[name], unit))
            floats |= unit == "float"

    def combined(base: str) -> pl.Series:
        if len(found[base]) < 2:
            return found[base][0] if found[base] else pl.Series([None], dtype=pl.Int64).new_from_index(0, len(totals))
        parts = pl.DataFrame({str(at): part for at, part in enumerate(found[base])})
        columns = [pl.col(name) for name in parts.columns]
        if base in ("min", "max"):
            return parts.select(pl.min_horizontal(columns) if base == "min" else pl.max_horizontal(columns)).to_series()
        return parts.select(
            exact(functools.reduce(operator.add, [c.fill_null(0) for c in columns]), parts.schema)
        ).to_series()

    count = combined("count").fill_null(0).cast(pl.Int64)
    total = combined("sum").fill_null(0).scatter((count == 0).arg_true(), None)
    return Bases(count, _trimmed(total), combined("min"), combined("max"), squares), floats


def _value_counts(partial: Partial, operand: int, keys: pl.DataFrame) -> pl.DataFrame:
    if not (frames := partial.tables.get(f"values:{operand}")):
        return pl.DataFrame(schema={"row": pl.UInt32, VALUE: pl.Int64, "times": pl.Int64})
    if keys.width:
        counts = frames[0].cast(keys.schema).join(keys.with_row_index("row"), on=keys.columns, nulls_equal=True)
    else:
        counts = frames[0].with_columns(row=pl.lit(0, pl.UInt32))
    return counts.select("row", VALUE, times=pl.col(ROWS).cast(pl.Int64)).sort("row", VALUE)


def _trimmed(series: pl.Series) -> pl.Series:
    """Decimals with the fewest places that hold them all, however many the batches happened to have."""
    if not (places := scale_of(series.dtype)):
        return series
    number = DecimalColumn(narrowed(series.to_physical()), places).trimmed()
    return series if number.places == places else number.series()


def _widened(series: pl.Series) -> pl.Series:
    if series.dtype.is_decimal():
        series = _trimmed(series)
        places = scale_of(series.dtype)
        spare = DIGITS - len(str(magnitude(series.to_physical())))
        return series.cast(pl.Decimal(DIGITS, max(places, min(_FINISH_PLACES, places + spare // 2))))
    return series.cast(pl.Int128) if series.dtype.is_integer() else series


def _tidied(series: pl.Series) -> pl.Series:
    if not series.dtype.is_integer():
        return _trimmed(series)
    if magnitude(series) >= 10**DIGITS:
        raise TooManyDigitsError
    series = narrowed(series)
    return series if series.dtype == pl.Int64 else series.cast(pl.Decimal(DIGITS, 0))
