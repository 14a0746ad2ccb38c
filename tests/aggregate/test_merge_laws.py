"""One suite for every measure: however records are divided and partials merged, the table is the same."""

import functools
from decimal import Decimal

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines import Count, Distinct, Job, Max, Mean, Median, Min, Number, Quantile, Stdev, Sum, TallyflowError, Text
from pipelines.aggregate import partial as partials
from pipelines.aggregate.aggregator import Aggregator
from pipelines.aggregate.partial import Partial, joined, merge
from pipelines.aggregate.table import finished, measure_table
from pipelines.model.options import Options
from pipelines.values.batch import Batch
from pipelines.values.cells import ColumnReader

KINDS = {"count": Count, "sum": Sum, "mean": Mean, "min": Min, "max": Max, "stdev": Stdev, "median": Median}
KINDS |= {"distinct": Distinct, "quantile": functools.partial(Quantile, fraction=0.3)}
MEASURES = {name: kind("x") for name, kind in KINDS.items()} | {"records": Count()}
MEASURES |= {f"positive {name}": kind("x", where=pl.col("x") > 0) for name, kind in KINDS.items()}
COLUMNS = {"k": Text(), "n": Number(), "x": Number()}
JOBS = [Job(name="laws", columns=COLUMNS, key=key, measures=MEASURES) for key in ([], ["k"], ["k", "n"])]

digits = st.one_of(st.integers(-20, 20), st.integers(-(2**64), 2**64), st.sampled_from([2**63 - 1, -(2**63)]))
numbers = st.builds(lambda digits, places: f"{Decimal(digits).scaleb(-places):f}", digits, st.integers(0, 3))
records = st.tuples(st.sampled_from(["a", "b", ""]), st.sampled_from(["1", "1.0", "2.5", ""]), numbers | st.just("NA"))
pieces = st.lists(st.lists(records, min_size=1, max_size=5), min_size=3, max_size=3)


def partial_of(job, *batches):
    aggregator, readers = Aggregator(job), {name: ColumnReader(column, Options()) for name, column in COLUMNS.items()}
    for rows in batches:
        cells = dict(zip(COLUMNS, zip(*rows, strict=True), strict=True))
        aggregator.add(
            Batch(len(rows), {name: readers[name].read_series(pl.Series(cells[name])).values for name in cells})
        )
    return aggregator.partial()


def table(job, partial):
    return finished(job, measure_table(job, partial.compacted())).rows()


@settings(max_examples=40)
@given(st.sampled_from(JOBS), pieces, st.integers(2, 3))
def test_division_and_order_change_nothing(job, pieces, buckets):
    whole = table(job, partial_of(job, [row for piece in pieces for row in piece]))
    a, b, c = (partial_of(job, piece) for piece in pieces)
    assert table(job, partial_of(job, *pieces)) == whole
    assert table(job, merge(merge(a, b).compacted(), c)) == whole
    assert table(job, merge(c, merge(merge(Partial(), b), a).compacted())) == whole
    by_bucket = zip(*(part.split(buckets) for part in (a, b, c)), strict=True)
    folded = joined(functools.reduce(merge, parts).compacted() for parts in by_bucket)
    assert finished(job, measure_table(job, folded)).rows() == whole


def test_piled_frames_are_compacted(monkeypatch):
    monkeypatch.setattr(partials, "_LEAST_ROWS_TO_COMPACT", 8000)
    one = partial_of(JOBS[1], [("a", "1", "2")])
    merged = functools.reduce(merge, [one] * 100)
    assert merged.rows < 30 * one.rows
    assert table(JOBS[1], merged)[0][:3] == ("a", 100, 200)


@pytest.mark.parametrize("times", [2, 4, 40])
def test_a_sum_past_the_limit_is_an_error_wherever_it_is_reached(times):
    job = Job(name="large", columns=COLUMNS, measures={"sum": Sum("x")})
    row = ("a", "1", "9" * 38)
    with pytest.raises(TallyflowError, match="38 digits"):
        table(job, partial_of(job, [row] * times))
    with pytest.raises(TallyflowError, match="38 digits"):
        table(job, functools.reduce(merge, [partial_of(job, [row])] * times))
