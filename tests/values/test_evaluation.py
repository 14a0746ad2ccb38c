import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal as D
from decimal import localcontext
from fractions import Fraction

import polars as pl
import pytest

from pipelines import Count, Date, Job, Lookup, Number, Sum, Text, Timestamp
from pipelines.errors import UsageError
from pipelines.model.options import Options
from pipelines.values.batch import Batch, ScientificColumn, as_series
from pipelines.values.column_reader import ColumnReader
from pipelines.values.evaluation import Evaluator

a, b, k = pl.col("a"), pl.col("b"), pl.col("k")


def evaluate(expression, column, **cells):
    readers = {name: ColumnReader(Text() if name == "k" else column, Options()) for name in cells}
    columns = {name: readers[name].read_series(pl.Series(cells[name]), ".").values for name in cells}
    (values,) = Evaluator([expression])(Batch(len(cells["a"]), columns))
    if isinstance(values, ScientificColumn):
        return [d * Fraction(10) ** int(power) for d, power in zip(values.digits, values.exponents, strict=True)]
    return as_series(values).to_list()


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        (a * b, lambda x, y: x * y),
        (a * b * a - 0.5, lambda x, y: x * y * x - Fraction(1, 2)),
        (a + b, lambda x, y: x + y),
        (pl.when(a > b).then(a).otherwise(b), max),
        (a / b, lambda x, y: x / y),
        (a > b, lambda x, y: x > y),
    ],
)
def test_a_rows_result_does_not_depend_on_its_batch(expression, wanted):
    chance = random.Random(3)
    cells = [repr(chance.uniform(-9, 9) * 10.0 ** chance.choice([0, 0, 3, -5, -17, -45])) for _ in range(40)]
    cells += ["2.675", "1500000.5", "0.1", "7.25", "1e60", "1.5"] * 2
    xs, ys = cells, chance.sample(cells, len(cells))
    together = evaluate(expression, Number(), a=xs, b=ys)
    alone = [evaluate(expression, Number(), a=[x], b=[y])[0] for x, y in zip(xs, ys, strict=True)]
    assert list(map(Fraction, together)) == list(map(Fraction, alone))
    true = [wanted(Fraction(x), Fraction(y)) for x, y in zip(xs, ys, strict=True)]
    assert list(map(float, together)) == pytest.approx(list(map(float, true)), rel=1e-14, abs=0)


@pytest.mark.parametrize("digits", [3, 9, 10, 18, 19])
def test_arithmetic_is_exact_on_both_sides_of_64_bits(digits):
    chance = random.Random(digits)
    xs, ys = ([D(chance.randrange(1 - 10**digits, 10**digits)).scaleb(-places) for _ in range(50)] for places in (0, 2))
    for formula in (lambda x, y: x * y - 1, lambda x, y: D("0.125") - x + y * 3, lambda x, y: x >= y * 100 + 7):
        found = evaluate(formula(a, b), Number(), a=list(map(str, xs)), b=list(map(str, ys)))
        with localcontext(prec=60):
            assert found == list(map(formula, xs, ys))


def test_a_quotient_with_few_places_is_the_nearest_float():
    cells = [str(D(cents) / 100) for cents in range(23_000, 25_000)]
    assert evaluate(a / 2, Number(), a=cells) == [float(D(cell) / 2) for cell in cells]
    assert evaluate(a / 0.1, Number(), a=cells) == [float(D(cell) * 10) for cell in cells]


def test_decimals_stay_exact_beside_floats():
    assert evaluate((a * 3).round(2), Number(), a=["0.335", "1.2e-45", "1e30"]) == [D("1.00"), 0, 3 * 10**30]


EVENING, MORNING = "2026-03-01T23:30:00-05:00", "2026-03-02T09:00:00+09:00"  # the morning is earlier


@pytest.mark.parametrize(
    ("expression", "as_written", "in_tokyo"),
    [
        (a > b, True, True),
        (a - b, timedelta(hours=4.5), timedelta(hours=4.5)),
        (a.dt.hour(), 23, 13),
        (a.cast(pl.Date), date(2026, 3, 1), date(2026, 3, 2)),
        (a.cast(pl.String), "2026-03-01 23:30:00", "2026-03-02 13:30:00"),
        ((a + timedelta(hours=1)).dt.day(), 2, 2),
        (a.dt.offset_by("1mo").dt.strftime("%m-%d %H"), "04-01 23", "04-02 13"),
        (pl.min_horizontal(a, b).dt.hour(), 9, 9),
        (pl.when(a < b).then(b).otherwise(a).dt.hour(), 23, 13),
        (a.dt.convert_time_zone("Europe/London").dt.hour(), 4, 4),
        (a - a.dt.truncate("1d"), timedelta(hours=23.5), timedelta(hours=13.5)),
        (a <= date(2026, 3, 1), True, False),
        (a.is_between(datetime(2026, 3, 1, 23), datetime(2026, 3, 2)), True, False),
        (a == datetime(2026, 3, 2, 4, 30, tzinfo=UTC), True, True),
        (a.is_in([date(2026, 3, 1)]), True, False),
    ],
    ids=lambda value: str(value)[:30],
)
def test_times_compare_as_instants_and_show_their_own_clock(expression, as_written, in_tokyo):
    assert evaluate(expression, Timestamp(), a=[EVENING], b=[MORNING]) == [as_written]
    assert evaluate(expression, Timestamp(zone="Asia/Tokyo"), a=[EVENING], b=[MORNING]) == [in_tokyo]


def test_times_without_offsets_gain_no_zone():
    assert evaluate(a + timedelta(hours=1), Timestamp(), a=["2026-03-01 09:00"]) == [datetime(2026, 3, 1, 10)]


@pytest.mark.parametrize(
    "key",
    [
        *(a.dt.hour(), a.dt.truncate("15m"), a.dt.strftime("%d %H"), a.dt.offset_by("1d2h")),
        *(a + timedelta(hours=5), a + pl.duration(minutes=1), a > datetime(2026, 3, 1, 12)),
    ],
)
def test_hours_of_a_date_are_refused(key):
    Job(name="j", columns={"a": Timestamp()}, key=key, measures={"n": Count()})
    with pytest.raises(UsageError, match=r"Timestamp\(\)"):
        Job(name="j", columns={"a": Date()}, key=key, measures={"n": Count()})


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        (k.replace_strict(pl.Series(["x", "y", "z"]), pl.Series([1, 2, 3])), [1, 2]),
        (a.replace_strict(pl.Series([1.0, 2.5, 7.0]), pl.Series(["p", "q", "r"])), ["p", "q"]),
        (k.replace(pl.Series(["x", "v", "w"]), pl.Series(["p", "q", "r"])), ["p", "y"]),
        (k.is_in(pl.Series(["y", "v", "w"]).implode()), [False, True]),
        (k.str.split("x").list.eval(pl.element().str.len_chars()).list.max(), [0, 1]),
        (k.str.contains_any(["x", "v", "w"]), [True, False]),
    ],
    ids=lambda value: str(value)[:30],
)
def test_ordinary_row_wise_expressions_are_accepted(expression, wanted):
    Job(name="j", columns={"k": Text(), "a": Number()}, key=expression, measures={"n": Count()})
    assert evaluate(expression, Number(), k=["x", "y"], a=["1", "2.5"]) == wanted


@pytest.mark.parametrize("expression", [a + pl.Series([1, 2]), a.is_in(b.implode()), a.replace_strict(a, b)])
def test_expressions_that_see_other_rows_are_still_refused(expression):
    with pytest.raises(UsageError, match="row by row"):
        Job(name="j", columns={"a": Number(), "b": Number()}, key=expression, measures={"n": Count()})


@pytest.mark.parametrize(
    ("fields", "needed"),
    [
        ({"measures": {"s": Sum(a)}}, None),
        ({"where": k == "x", "measures": {"s": Sum(a)}}, "x"),
        ({"where": k == "x", "measures": {"s": Sum(b)}, "key": a}, "x"),
        ({"measures": {"s": Sum(a, where=k == "x"), "t": Sum(a, where=k == "y")}}, "xy"),
        ({"measures": {"s": Sum(pl.when(k == "x").then(0).otherwise(a))}}, "yz"),
        ({"measures": {"n": Count(where=(a > 0) & (k == "x"))}}, "x"),
        ({"measures": {"n": Count(where=(k == "x") | (a > 0))}}, "yz"),
        ({"measures": {"s": Sum(pl.coalesce(b, a))}}, "z"),
        ({"measures": {"n": Count(where=(a.fill_null(0) > 5) & (b.fill_null(0) > 5))}}, None),
        ({"where": a.is_not_null(), "measures": {"s": Sum(a)}}, None),
        ({"where": k == "x", "key": "r", "lookups": [Lookup("t", on="a", columns={"r": Text()})]}, None),
    ],
)
def test_which_records_need_a_value(fields, needed):
    columns = {"k": Text(), "a": Number(), "b": Number()}
    when = Job(name="j", columns=columns, **{"measures": {"n": Count()}} | fields).needed_when.get("a")
    if needed is None:
        assert when is None
    else:
        found = evaluate(when, Number(), k=list("xyz"), a=["bad"] * 3, b=["1", "2", ""])
        assert found == [key in needed for key in "xyz"]
