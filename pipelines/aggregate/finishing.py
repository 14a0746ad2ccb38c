"""A compacted partial -> rows of keys and measures; and the steps of a job that need all rows at once."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipelines.aggregate.partial import Partial, Piece, slots_of
from pipelines.errors import TallyflowError, UsageError
from pipelines.expressions.decimals import magnitude, scale_of
from pipelines.expressions.rewriting import exact
from pipelines.limits import DIGITS
from pipelines.model.job import Job
from pipelines.model.measures.vectors import Vector
from pipelines.values.batch import DecimalColumn, narrowed
from pipelines.values.evaluation import evaluated, expression_failure

# `finish` is plain Polars, which rounds a Decimal product or quotient to its inputs' places.
_FINISH_PLACES = 18


def needs_whole_table(job: Job) -> bool:
    return job.finish is not None or not _ratios_go_by_row(job)


def bucket_rows(partial: Partial, job: Job) -> pl.DataFrame:
    (piece,) = partial.pieces or [_no_records(job)]
    columns = {name: key.series() for name, key in zip(job.keys, piece.keys, strict=True)}
    states = dict(zip(slots_of(job), piece.states, strict=True))
    try:
        for at, operand in enumerate(job.operands):
            for name, measure in operand.measures.items():
                columns[name] = measure.finish(piece.records, *(states[at, kind] for kind in measure.states))
    except pl.exceptions.PolarsError as problem:
        raise expression_failure(problem) from None
    rows = _tidied(pl.DataFrame(columns))
    return _with_ratios(job, rows) if _ratios_go_by_row(job) else rows


def whole_table(job: Job, table: pl.DataFrame) -> pl.DataFrame:
    """All buckets' rows, after the ratios that compare rows and after the job's own `finish`."""
    if not _ratios_go_by_row(job):
        table = _with_ratios(job, table)
    if job.finish is not None:
        try:
            table = job.finish(pl.DataFrame([_widened(series) for series in table]))
        except TallyflowError:
            raise
        except (Exception, pl.exceptions.PanicException) as problem:
            raise UsageError(f"job '{job.name}': finish raised {type(problem).__name__}: {problem}") from None
        if not isinstance(table, pl.DataFrame) or any(dtype.is_nested() for dtype in table.dtypes):
            raise UsageError(f"job '{job.name}': finish must return a Polars DataFrame without lists or structs")
    return _tidied(table)


def _ratios(job: Job) -> dict[str, pl.Expr]:
    return {name: ratio for name, ratio in job.measures.items() if isinstance(ratio, pl.Expr)}


def _ratios_go_by_row(job: Job) -> bool:
    try:
        return all(
            ratio.meta.is_row_separable() and ratio.meta.is_length_preserving() for ratio in _ratios(job).values()
        )
    except pl.exceptions.PolarsError:  # it cannot tell without types, as for Python inside an expression
        return False


def _with_ratios(job: Job, table: pl.DataFrame) -> pl.DataFrame:
    for name, ratio in _ratios(job).items():
        try:
            rewritten = exact(ratio, table.schema)
        except pl.exceptions.PolarsError as problem:
            raise expression_failure(problem) from None
        table = table.with_columns(_tidied(evaluated(table, [rewritten.alias(name)])).to_series())
    return pl.DataFrame([table.get_column(name) for name in [*job.keys, *job.measures]])


def _no_records(job: Job) -> Piece:
    """What is left when the filter has dropped every record: no row or, for a job without keys, one."""
    keys = [Vector(pl.Series(dtype=dtype)) for dtype in job.key_dtypes]
    return Piece(keys, np.zeros(0 if keys else 1, np.int64), [kind() for _, kind in slots_of(job)])


def _tidied(table: pl.DataFrame) -> pl.DataFrame:
    """Numbers in the narrowest type that holds them all, whatever the batches happened to have."""
    return pl.DataFrame([narrowed(series) if series.dtype.is_integer() else _trimmed(series) for series in table])


def _trimmed(series: pl.Series) -> pl.Series:
    if not (places := scale_of(series.dtype)):
        return series
    number = DecimalColumn(narrowed(series.to_physical()), places).trimmed()
    return series if number.places == places else number.series()


def _widened(series: pl.Series) -> pl.Series:
    if series.dtype.is_decimal():
        places = scale_of(series.dtype)
        spare = DIGITS - len(str(magnitude(series.to_physical())))
        return series.cast(pl.Decimal(DIGITS, max(places, min(_FINISH_PLACES, places + spare // 2))))
    return series.cast(pl.Int128) if series.dtype.is_integer() else series
