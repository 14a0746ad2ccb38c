"""Every measure against the same arithmetic in Fractions."""

import math
import random
import statistics
from collections import Counter
from datetime import date, timedelta
from decimal import Decimal
from fractions import Fraction

import polars as pl
import pytest

import pipelines
from pipelines import Count, Date, Distinct, Job, Max, Mean, Median, Min, Number, Quantile, Stdev, Sum, Text, Whole
from pipelines.errors import InputError, TooWideError


def quantile(values, fraction):
    place = (len(values) - 1) * Fraction(fraction)
    low, high = sorted(values)[math.floor(place)], sorted(values)[math.ceil(place)]
    return low + (high - low) * (place % 1)


ORACLES = {
    "count": (Count, len),
    "distinct": (Distinct, lambda values: len(set(values))),
    "sum": (Sum, lambda values: sum(values) if values else None),
    "min": (Min, lambda values: min(values, default=None)),
    "max": (Max, lambda values: max(values, default=None)),
    "mean": (Mean, lambda values: statistics.mean(values) if values else None),
    "median": (Median, lambda values: statistics.median(values) if values else None),
    "p95": (lambda v, where: Quantile(v, 0.95, where=where), lambda v: quantile(v, "0.95") if v else None),
    "p0": (lambda v, where: Quantile(v, 0, where=where), lambda values: min(values, default=None)),
    "p100": (lambda v, where: Quantile(v, 1, where=where), lambda values: max(values, default=None)),
    "stdev": (Stdev, lambda values: statistics.stdev(values) if len(values) > 1 else None),
}
CELLS = {
    "whole": (Whole(), lambda r: str(r.randint(-9, 9))),
    "decimals": (Number(), lambda r: f"{r.uniform(-50, 50):.{r.choice([0, 0, 1, 2, 7])}f}"),
    "near 64 bits": (Whole(), lambda r: str(r.choice([2**63 - 1, -(2**63), 2**62]) + r.randint(-1, 1))),
    "huge": (Number(), lambda r: r.choice([f"{10**28 + r.randint(0, 9)}.5", "1", "-0.125"])),
    "far from zero": (Number(), lambda r: f"1000000000000.0{r.randint(0, 9)}"),
}


def assert_same(found, wanted, what):
    if isinstance(found, float):
        assert found == pytest.approx(float(wanted), rel=1e-15, abs=0), what
    else:
        assert (found if found is None else Fraction(found)) == wanted, what


@pytest.mark.parametrize("keys", [[], ["a"], ["a", "b"]])
@pytest.mark.parametrize("kind", CELLS)
def test_measures_match_fractions_at_any_block_size(folder, kind, keys):
    column, cell = CELLS[kind]
    rng = random.Random(kind)
    rows = [
        {"a": rng.choice("xyz"), "b": rng.randint(1, 4), "v": "NA" if rng.random() < 0.2 else cell(rng)}
        | {"on": rng.randint(0, 2)}
        for _ in range(60)
    ]
    rows += [{"a": "none", "b": 1, "v": "", "on": 1}, {"a": "one", "b": 1, "v": cell(rng), "on": 1}]
    source = folder({"a.csv": "a,b,v,on\n" + "".join("{a},{b},{v},{on}\n".format(**row) for row in rows)})
    filters = {"": (None, (1, 2)), " if": (pl.col("on") == 2, (2,))}
    job = Job(
        name="all",
        columns={"a": Text(), "b": Whole(), "v": column, "on": Whole()},
        where=pl.col("on") > 0,
        key=keys,
        measures={n + f: make("v", where=w) for n, (make, _) in ORACLES.items() for f, (w, _) in filters.items()},
    )
    whole, split = (pipelines.compute(job, source, cache=False, block_size=size).table for size in (None, 150))
    assert whole.equals(split)
    assert whole.schema == split.schema
    assert len(whole) == len({tuple(row[key] for key in keys) for row in rows if row["on"]})
    for found in whole.to_dicts():
        own = [row for row in rows if all(row[key] == found[key] for key in keys) and row["v"] not in ("", "NA")]
        for name, (_, oracle) in ORACLES.items():
            for suffix, (_, admitted) in filters.items():
                wanted = oracle([Fraction(row["v"]) for row in own if row["on"] in admitted])
                assert_same(found[name + suffix], wanted, (name + suffix, found))


def compute(folder, text, columns, block_size=None, **fields):
    job = Job(name="test", columns=columns, **fields)
    return pipelines.compute(job, folder({"a.csv": text}), cache=False, block_size=block_size).table


@pytest.mark.parametrize("block_size", [None, 12])
def test_dates(folder, block_size):
    text = "a,1969-12-31\na,03/04/2025\na,3 Apr 2025\na,-\nb,NA\n"
    measures = {"first": Min("d"), "last": Max("d"), "days": Distinct("d"), "dated": Count("d"), "all": Count()}
    table = compute(folder, text, {"k": Text(), "d": Date(order="dmy")}, block_size, key="k", measures=measures)
    assert table.rows() == [("a", date(1969, 12, 31), date(2025, 4, 3), 2, 3, 4), ("b", None, None, 0, 0, 1)]


def test_text_is_counted_without_its_empty_cells(folder):
    columns = {"k": Text(), "exact": Text(), "loose": Text(ignore_case=True)}
    measures = {"filled": Count("exact"), "exact": Distinct("exact"), "loose": Distinct("loose")}
    assert compute(folder, "a,x,x\na,X,X\na,x,\na,,y\n", columns, measures=measures).rows() == [(3, 2, 2)]


def test_truths_and_quotients_are_measured(folder):
    n = pl.col("n")
    measures = {"share": Mean(n > 1), "any": Max(n > 3), "mid": Median(n > 1), "tenths": Sum(n / 10)}
    measures |= {"middle": Median(n / 4), "spread": Stdev(n / 2), "constant": Sum(pl.lit(2))}
    assert compute(folder, "1\n2\n3\n", {"n": Whole()}, measures=measures).rows() == [(2 / 3, 0, 1, 0.6, 0.5, 0.5, 6)]


def test_number_keys_are_one_key_however_they_are_spelt(folder):
    table = compute(folder, "1\n10\n2\n1.0\n1.50\n1.5\n", {"n": Number()}, 4, key="n", measures={"count": Count()})
    assert table.rows() == [(1, 2), (Decimal("1.5"), 2), (2, 1), (10, 1)]


@pytest.mark.parametrize("block_size", [None, 3])
def test_a_quotient_is_rounded_once(folder, block_size):
    fields = {"key": (pl.col("n") / 49).floor(), "measures": {"count": Count()}}
    assert compute(folder, "49\n98\n97\n", {"n": Whole()}, block_size, **fields).rows() == [(1, 2), (2, 1)]


@pytest.mark.parametrize("header", ["", "Name,N\n"])
def test_a_bare_count_tells_a_header_from_a_record(folder, header):
    columns = {"name": Text(), "n": Whole()}
    assert compute(folder, header + "a,1\nb,2\n", columns, measures={"count": Count()}).item() == 2


def test_ratios_use_the_measures_before_them(folder):
    measures = {"won": Sum("w"), "lost": Sum("l"), "odds": pl.col("won") / pl.col("lost"), "x": pl.col("won") ** 2}
    columns = {"k": Text(), "w": Number(), "l": Number()}
    table = compute(folder, "a,0.1,0.1\na,0.2,0\nb,1,0\n", columns, key="k", measures=measures)
    assert table.select("odds", "x").rows() == [(3, Decimal("0.09")), (None, 1)]


def test_finish_can_do_ordinary_arithmetic(folder):
    def finish(table):
        count, total = pl.col("count"), pl.col("total")
        table = table.with_columns(share=total / total.sum(), rank=count.rank("min"), twice=count * 2)
        return table.with_columns(part=count / count.sum(), so_far=count.cum_sum()).sort(count, descending=True).head(1)

    columns, measures = {"k": Text(), "v": Number()}, {"count": Count(), "total": Sum("v")}
    table = compute(folder, "a,1\nb,1\nb,6\nb,0\n", columns, key="k", measures=measures, finish=finish)
    assert table.rows() == [("b", 3, 7, Decimal("0.875"), 2, 6, 0.75, 4)]


def test_a_sum_past_the_limit_is_an_error(folder):
    with pytest.raises(pipelines.TallyflowError, match="38 digits"):
        compute(folder, ("9" * 38 + "\n") * 2, {"n": Whole()}, measures={"sum": Sum("n")})


def test_the_least_64_bit_number_has_a_square(folder):
    table = compute(folder, f"{-(2**63)}\n0\n", {"n": Whole()}, measures={"spread": Stdev("n")})
    assert_same(table.item(), statistics.stdev([-(2**63), 0]), "stdev")


@pytest.mark.parametrize("block_size", [None, 4])
def test_extremes_of_floats_keep_every_bit(folder, block_size):
    small, log = pl.col("n") / 3e25, pl.col("n").log()
    measures = {"least": Min(small), "most": Max(small), "second": Max(small, where=pl.col("n") < 0)}
    measures |= {"count": Count(small), "sum": Sum(pl.col("n") / 2), "half": Min(pl.col("n") / 2)}
    measures |= {"log": Min(log), "middle": Median(log)}
    table = compute(folder, "-7\n-1\n0\nNA\n1\n", {"n": Whole()}, block_size, measures=measures)
    assert table.rows() == [(-7 / 3e25, 1 / 3e25, -1 / 3e25, 4, -3.5, -3.5, -math.inf, -math.inf)]


@pytest.mark.parametrize("block_size", [None, 40])
def test_trailing_zeros_use_up_no_digits(folder, block_size):
    text, a = "2.500000000000000\n1000000\n" * 3, pl.col("a")
    table = compute(folder, text, {"a": Number()}, block_size, measures={"sum": Sum(a * a * a)})
    assert table.item() == 3 * (Decimal("15.625") + 10**18)


@pytest.mark.parametrize("rounded", [pl.col("a").round(6), pl.sql_expr("round(a, 6)")], ids=["Polars", "SQL"])
@pytest.mark.parametrize("printed", ["0.30000000000000004", "0.00030000000000000004"])
def test_numbers_printed_from_floats_multiply(folder, printed, rounded):
    text, a = f"{printed}\n1000\n", pl.col("a")
    table = compute(folder, text, {"a": Number()}, measures={"sum": Sum(a * a)})
    assert float(table.item()) == float(10**6 + Fraction(printed) ** 2)
    table = compute(folder, text, {"a": Number()}, measures={"sum": Sum(rounded * rounded)})
    assert table.item() == 10**6 + round(Decimal(printed), 6) ** 2


@pytest.mark.parametrize("error", [KeyError, FileNotFoundError, TimeoutError])
def test_an_exception_inside_an_expression_is_the_jobs_failure(folder, error):
    def fail(values):
        if len(values):
            raise error("no rate")
        return values

    def failing(name):
        return pl.col(name).map_batches(fail, pl.self_dtype(), is_elementwise=True)

    for measures in ({"sum": Sum(failing("n"))}, {"sum": Sum("n"), "ratio": failing("sum")}):
        with pytest.raises(InputError, match=f"{error.__name__}: '?no rate"):
            compute(folder, "1\n", {"n": Whole()}, measures=measures)


@pytest.mark.parametrize("key", [[], ["k"]])
def test_a_filter_that_leaves_no_record(folder, key):
    measures = {name: make("v", where=None) for name, (make, _) in ORACLES.items()}
    table = compute(folder, "a,1\n", {"k": Text(), "v": Number()}, where=pl.col("v") > 1, key=key, measures=measures)
    assert table.rows() == ([] if key else [(0, 0, *[None] * (len(ORACLES) - 2))])


@pytest.mark.parametrize("block_size", [None, 20])
@pytest.mark.parametrize("divisor", [2, 3, 128, 256])
def test_remainders_of_whole_numbers(folder, divisor, block_size):
    numbers = [-(2**70) - 1, -257, -3, -2, 0, 1, 127, 255, 2**63 + 5]
    text = "".join(f"{number}\n" for number in numbers)
    table = compute(folder, text, {"n": Whole()}, block_size, key=pl.col("n") % divisor, measures={"all": Count()})
    assert table.rows() == sorted(Counter(number % divisor for number in numbers).items())


def test_durations_give_durations(folder):
    measures = {"sum": Sum("d"), "mean": Mean("d"), "median": Median("d"), "most": Max("d"), "spread": Stdev("d")}
    table = compute(folder, "1:00:00\n2:00:00\n3:00:00\n", {"d": pipelines.Duration()}, measures=measures)
    assert table.rows() == [tuple(timedelta(hours=hours) for hours in (6, 2, 2, 3, 1))]


@pytest.mark.parametrize("block_size", [None, 12])
@pytest.mark.parametrize("asked", [{"key": "n", "measures": {"count": Count()}}, {"measures": {"d": Distinct("n")}}])
def test_numbers_that_floats_cannot_tell_apart_are_never_taken_for_one(folder, asked, block_size):
    def table(*numbers, **asked):
        source = folder({"a.csv": "n\n" + "\n".join(numbers) + "\n"})
        return pipelines.compute(Job(name="j", columns={"n": Number()}, **asked), source, block_size=block_size).table

    close = "12345678901234567890123", "12345678901234567890124", "1e-30"
    with pytest.raises(TooWideError):
        table(*close, **asked)
    assert sum(table("1.5e22", "1.6e22", "1.2345678901234567e-30", **asked).get_columns()[-1]) == 3
    assert table(*close, measures={"median": Median("n")}).item() == float(close[0])
