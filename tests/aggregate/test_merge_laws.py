"""One suite for every measure: however records are divided and partials merged, the table is the same, and right."""

import functools
import math
import pickle
import statistics
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines import Count, Job, Median, Min, Number, Quantile, Sum, TallyflowError, Text, Whole
from pipelines.aggregate import aggregator as aggregating
from pipelines.aggregate.aggregator import Aggregator
from pipelines.aggregate.buckets import OneBucket
from pipelines.aggregate.partial import Partial, merge, slots_of
from pipelines.aggregate.ranges import bounds_from, samples_of, split
from pipelines.aggregate.spool import Spool
from pipelines.aggregate.table import result_table
from pipelines.execution.shelf import Shelf
from pipelines.model.measures import BY_FLAG, kept_values, occurrences
from pipelines.model.options import Options
from pipelines.sources.storage import Storage
from pipelines.values.batch import Batch, DecimalColumn, DictionaryColumn, FixedBook, ScientificColumn, narrowed

KINDS = BY_FLAG | {"count": Count, "quantile": functools.partial(Quantile, fraction=0.3)}
# The engine goes by the values that it is handed, so one declaration serves for all.
COLUMNS = {"k": Text(), "n": Number(), "x": Number(), "on": Whole()}


def decimals(items):
    places = max((-item.as_tuple().exponent for item in items if item is not None), default=0)
    digits = [None if item is None else int(Fraction(item) * 10**places) for item in items]
    return DecimalColumn(narrowed(pl.Series(digits, dtype=pl.Int128)), places)


def scientific(items):
    exponents = [0 if item is None else item.as_tuple().exponent for item in items]
    digits = [None if item is None else int(item.scaleb(-item.as_tuple().exponent)) for item in items]
    return ScientificColumn(pl.Series(digits, dtype=pl.Int64), np.array(exponents, np.int16))


def coded(items):
    return DictionaryColumn(np.arange(len(items), dtype=np.int32), FixedBook(pl.Series([*items, "~"], dtype=pl.String)))


def plain(dtype):
    return lambda items: pl.Series(items, dtype=dtype)


whole = st.one_of(st.integers(-20, 20), st.integers(-(2**70), 2**70), st.sampled_from([2**63 - 1, -(2**63)]))
texts = st.sampled_from(["", "a", "a\0", "b", "é", "a long text with one end", "a long text with another end"])
ORDERED = ["count", "min", "max", "distinct"]
SUMS = ["count", "sum", "mean", "stdev"]
# How to draw a value, how a batch of them arrives, and the measures that take them.
TYPES = {
    "whole": (whole, plain(pl.Int128), list(KINDS)),
    "decimal": (st.builds(lambda d, p: Decimal(d).scaleb(-p), whole, st.integers(0, 3)), decimals, list(KINDS)),
    "float": (st.floats(-1e300, 1e300).filter(lambda x: not 0 < abs(x) < 1e-290), plain(pl.Float64), list(KINDS)),
    "near floats": (st.integers(-99, 99).map(lambda n: 1e9 + n / 7), plain(pl.Float64), list(KINDS)),
    "scientific": (st.builds(Decimal.scaleb, st.decimals(-9, 9, places=2), st.integers(-60, 60)), scientific, SUMS),
    "text": (texts, plain(pl.String), ORDERED),
    "coded text": (texts, coded, ORDERED),
    "truth": (st.booleans(), plain(pl.Boolean), list(KINDS)),
    "day": (st.dates(), plain(pl.Date), ORDERED),
    "time": (st.times(), plain(pl.Time), ORDERED),
    "instant": (st.datetimes(datetime(1900, 1, 1), timezones=st.just(UTC)), plain(pl.Datetime("us", "UTC")), ORDERED),
    "duration": (st.integers(-9, 9).map(lambda h: timedelta(hours=h)), plain(pl.Duration("us")), [*ORDERED, "sum"]),
}  # fmt: skip


def quantile(values, fraction):
    values, place = sorted(map(Fraction, values)), (len(values) - 1) * Fraction(fraction)
    return values[math.floor(place)] + (values[math.ceil(place)] - values[math.floor(place)]) * (place % 1)


def right_answer(name, values):
    values = [value for value in values if value not in (None, "")]
    if name in ("count", "distinct"):
        return len(values if name == "count" else set(values))
    if len(values) < 1 + (name == "stdev"):
        return None
    if isinstance(values[0], timedelta) and name == "sum":
        return sum(values, timedelta())
    if name in ("min", "max"):
        return (min if name == "min" else max)(values)
    if name in ("median", "quantile"):
        return quantile(values, "0.5" if name == "median" else "0.3")
    return {"sum": sum, "mean": statistics.mean, "stdev": statistics.stdev}[name](list(map(Fraction, values)))


def assert_right(name, found, values):
    wanted = right_answer(name, values)
    if not isinstance(found, float):
        assert found == wanted, name
    elif name in ("median", "quantile", "stdev"):  # their last step is arithmetic on floats
        slack = 0 if name == "stdev" else 1e-15 * max(abs(value or 0) for value in values)
        assert found == pytest.approx(float(wanted), rel=3e-16, abs=slack), name
    else:
        assert found == float(wanted), name


def partial_of(job, batches, as_values, as_key=decimals):
    aggregator = Aggregator(job)
    for rows in batches:
        k, n, x, on = map(list, zip(*rows, strict=True))
        aggregator.add(Batch(len(rows), {"k": coded(k), "n": as_key(n), "x": as_values(x), "on": pl.Series(on)}))
    return aggregator.partial()


class InBuckets(list):
    def each(self, function):
        return map(function, self)


def table(job, *partials):
    buckets = InBuckets(partial.compacted() for partial in partials)
    found = result_table(job, Options(), buckets, Spool(2**30)).rows.collect()
    return found.rows(), found.schema


def assert_laws(job, pieces, make, folder):
    """Gives the one table."""
    wanted = table(job, make([[row for piece in pieces for row in piece]]))
    a, b, c = (make([piece]) for piece in pieces)
    shelf = Shelf(str(folder), Storage(), "", tuple(kind for _, kind in slots_of(job)))
    assert table(job, make(pieces)) == wanted
    assert table(job, merge(merge(a, b).compacted(), c)) == wanted
    assert table(job, merge(c, merge(merge(Partial(), b), a).compacted())) == wanted
    assert table(job, merge(shelf.load(shelf.store(merge(a, b), "x")), pickle.loads(pickle.dumps(c)))) == wanted
    bounds = bounds_from([sample for part in (a, b, c) for sample in samples_of(part)], 3)
    shares = zip(*(split(part, bounds) for part in (a, b, c)), strict=True)
    buckets = [bucket for parts in shares if (bucket := functools.reduce(merge, parts)).pieces]
    assert table(job, *buckets) == wanted
    return wanted[0]


def three_pieces(keys, values):
    records = st.tuples(st.sampled_from(["a", "b", ""]), keys, st.none() | values | values, st.integers(0, 1))
    return st.lists(st.lists(records, min_size=1, max_size=5), min_size=3, max_size=3)


@pytest.fixture(autouse=True)
def thin_often(monkeypatch):
    monkeypatch.setattr(occurrences, "_WORTH_THINNING", 3)


@pytest.mark.parametrize("kind", TYPES)
@settings(max_examples=12)
@given(data=st.data())
def test_division_and_order_change_no_measure(kind, data, tmp_path):
    values, as_values, names = TYPES[kind]
    measures = {name: KINDS[name]("x") for name in names}
    measures |= {f"{name} if": KINDS[name]("x", where=pl.col("on") > 0) for name in names}
    keys = data.draw(st.sampled_from([["k"], [], ["k", "n"]]))
    job = Job(name="laws", columns=COLUMNS, key=keys, measures=measures)
    pieces = data.draw(three_pieces(st.sampled_from([None, Decimal(1), Decimal("1.0"), Decimal("2.5")]), values))
    groups = defaultdict(list)
    for row in (row for piece in pieces for row in piece):
        groups[row[: len(keys)]].append(row)
    rows = assert_laws(job, pieces, lambda batches: partial_of(job, batches, as_values), tmp_path)
    assert len(rows) == len(groups)
    for row in rows:
        for name, found in zip(measures, row[len(keys) :], strict=True):
            own = [x for _, _, x, on in groups[row[: len(keys)]] if on or not name.endswith(" if")]
            assert_right(name.removesuffix(" if"), found, own)


@pytest.mark.parametrize("kind", [kind for kind in TYPES if kind != "scientific"])
@settings(max_examples=10)
@given(data=st.data())
def test_keys_of_every_type_come_out_once_and_in_order(kind, data, tmp_path):
    values, as_key, _ = TYPES[kind]
    job = Job(name="laws", columns=COLUMNS, key=["n", "k", "on"], measures={"count": Count()})
    keys = st.sampled_from([None, *data.draw(st.lists(values, min_size=1, max_size=4))])
    pieces = data.draw(three_pieces(keys, st.none()))
    rows = assert_laws(job, pieces, lambda batches: partial_of(job, batches, decimals, as_key), tmp_path)
    records = [(n or "" if "text" in kind else n, k, on) for piece in pieces for k, n, _, on in piece]
    wanted = sorted(set(records), key=lambda key: (key[0] is not None, key))
    assert rows == [(*key, records.count(key)) for key in wanted]


def sum_of(*batches, measure=Sum):
    job = Job(name="one", columns=COLUMNS, measures={"x": measure("x")})
    partials = (partial_of(job, [[("a", None, x, 1) for x in items]], as_values) for as_values, items in batches)
    return table(job, functools.reduce(merge, partials))[0][0][0]


def test_a_column_may_change_form_between_batches():
    tenth, tiny, huge = Decimal("0.1"), Decimal("1e-45"), Decimal("1e30")
    assert sum_of((decimals, [tenth]), (plain(pl.Float64), [0.2])) == float(Fraction(1, 10) + Fraction(0.2))
    assert repr(sum_of((decimals, [tenth]), (scientific, [tiny, huge, -tiny, -huge]))) == repr(tenth)
    assert repr(sum_of((decimals, [tenth]), (scientific, [tiny]))) == "0.1"
    assert sum_of((decimals, [Decimal("1e-30")]), (decimals, [Decimal(10**30)]), measure=Min) == 1e-30
    assert sum_of((decimals, [tenth]), (plain(pl.Float64), [0.5, 0.0]), measure=Median) == 0.1


@pytest.mark.parametrize("times", [2, 4, 40])
def test_only_the_final_sum_is_held_to_38_digits(times):
    most = (plain(pl.Int128), [10**38 - 1] * times)
    assert sum_of(most, (plain(pl.Int128), [1 - 10**38] * (times - 1))) == 10**38 - 1
    assert sum_of((decimals, [Decimal(10**38 - 1)] * times)) == float(times * (10**38 - 1))
    with pytest.raises(TallyflowError, match="38 digits"):
        sum_of(most)


def test_an_infinity_is_not_added_up():
    with pytest.raises(TallyflowError, match="infinite"):
        sum_of((plain(pl.Float64), [1.0, -math.inf]))


@pytest.mark.parametrize(("keys", "spread"), [(40, 30), (700, 10**6), (10**9, 10**6)])
def test_long_runs_of_batches(keys, spread, monkeypatch):
    """They outgrow ranges of keys and piles of values, and keys that hardly repeat are no longer looked up."""
    monkeypatch.setattr(aggregating, "_MOST_GROUPS", 150_000)
    chance, rows = np.random.default_rng(keys), kept_values.LEAST_TO_THIN * 5 // 4 if keys < 1000 else 400_000
    frame = pl.DataFrame({"n": np.sort(chance.integers(0, keys, rows)), "on": chance.integers(0, 3, rows)})
    frame = frame.with_columns(x=chance.integers(-spread, spread, rows), k=pl.col("on").cast(str))
    measures = {name: KINDS[name]("x") for name in ("sum", "min", "median", "distinct")}
    job = Job(name="long", columns=COLUMNS, key=["n", "k"], measures=measures)
    aggregator = Aggregator(job)
    for batch in frame.iter_slices(40_000):
        aggregator.add(Batch(len(batch), batch.to_dict()))
    partial = aggregator.partial().compacted()
    found = result_table(job, Options(), OneBucket(partial), Spool(2**20)).rows.collect()
    x = pl.col("x")
    wanted = frame.group_by("n", "k").agg(sum=x.sum(), min=x.min(), median=x.median(), distinct=x.n_unique())
    assert found.cast(wanted.schema).equals(wanted.sort("n", "k"))
    assert spread > 100 or partial.nbytes < rows, "repeated values are counted"
