import random
import weakref
from decimal import Decimal as D
from fractions import Fraction

import polars as pl
import pyarrow as pa
import pytest

from pipelines import Boolean, Number, Text, Whole
from pipelines.model.options import Options
from pipelines.values import likeness
from pipelines.values.batch import ScientificColumn, as_series
from pipelines.values.column_reader import ColumnReader


def read(cells, column=None, mark=".", **options):
    """Each cell's value, or the reason why it has none."""
    cells = pl.Series(cells) if isinstance(cells, list) else cells
    values, reasons, _ = ColumnReader(column or Number(), Options().updated(options)).read_series(cells, mark)
    reasons = [None] * len(cells) if reasons is None else reasons
    return [reason or value for value, reason in zip(as_series(values), reasons, strict=True)]


@pytest.mark.parametrize(
    ("cell", "mark", "value"),
    [
        ("$1,200.50", ".", "1200.5"),
        ("($30.25)", ".", "-30.25"),
        ("$(30.25)", ".", "-30.25"),
        ("(1,000)", ".", "-1000"),
        ("7.10-", ".", "-7.1"),
        ("-$4", ".", "-4"),
        ("$-4", ".", "-4"),
        ("+ $73.01", ".", "73.01"),
        ("US$ 5", ".", "5"),
        ("R$ 1.234,5", ",", "1234.5"),
        ("-1\u202f234,50\xa0€", ",", "-1234.5"),
        ("₹12,34,567.5", ".", "1234567.5"),
        ("￥９０", ".", "90"),
        ("−£.5", ".", "-0.5"),
        ("1'234'567", None, "1234567"),
        ("1,234,567", None, "1234567"),
        ("1.234", None, "1.234"),
        ("1.234", ",", "1234"),
        ("0,123", ",", "0.123"),
        ("1,5e3", ",", "1500"),
        ("0e999", ".", "0"),
        ("-" + "9" * 38, ".", "-" + "9" * 38),
        ("1." + "0" * 50, ".", "1"),
    ],
)
def test_spellings(cell, mark, value):
    assert read([cell], mark=mark) == [D(value)]
    assert likeness.resembles(Number(), cell, Options())


@pytest.mark.parametrize(
    "cell",
    [
        "(5",
        "5)",
        "-(5)",
        "(-5)",
        "-5-",
        "5+",
        "$5$",
        "$5€",
        "$",
        "5%",
        "1,23,4",
        "1 23",
        "1.2,345.6",
        "e5",
        "5e",
        "inf",
    ],
)
def test_near_misses_are_bad(cell):
    assert read([cell]) == [f"'{cell}' is not a number"]


def test_words_for_no_value_may_be_numbers_or_hold_symbols():
    cells = ["--", "$ -", "***", "-999", "-999.0", "10 %", "5"]
    found = read(cells, Whole(minimum=0, symbols="*"), missing=["***", "-999"], symbols="%")
    assert found == [None, None, None, None, None, 10, 5]
    assert read(pl.Series([-999.0, 1.5]), missing="-999") == [None, 1.5]


def test_currency_signs_are_collected_unless_they_are_symbols():
    reader = ColumnReader(Number(symbols="£"), Options())
    for cells in (["$5", "6"], ["£1"], ["7 €", "＄1"]):
        reader.read_series(pl.Series(cells), ".")
    assert reader.currencies == {"$", "€"}


def test_every_float_is_read_as_it_is_printed():
    chance = random.Random(1)
    cells = [repr(chance.uniform(-1, 1) * 10.0 ** chance.randint(-320, 308)) for _ in range(2000)] + ["5e-324", "7"]
    values = ColumnReader(Number(), Options()).read_series(pl.Series(cells), ".").values
    assert isinstance(values, ScientificColumn)
    exact = [digits * Fraction(10) ** int(power) for digits, power in zip(values.digits, values.exponents, strict=True)]
    assert exact == list(map(Fraction, cells))
    assert values.series().to_list() == list(map(float, cells))


def test_whole_numbers_keep_to_their_limit_one_by_one():
    found = read(["9" * 38, "1.000", "1e37", "1e38", "2.5", "1e-50", "1e999"], Whole())
    assert found[:3] == [10**38 - 1, 1, 10**37]
    assert ["38 digits" in reason for reason in found[3:]] == [True, False, False, True]
    assert read(pl.Series([3.0, 2.5, None, 1e20]), Whole()) == [3, "'2.5' is not a whole number", None, 10**20]


@pytest.mark.parametrize(
    ("array", "column", "wanted"),
    [
        (pa.array([0.1, float("nan"), float("inf")]), Number(), [0.1, None, "'inf' is not a number"]),
        (pa.array([0.1], pa.float32()), Number(), [0.1]),
        (pa.array([2**64 - 1], pa.uint64()), Whole(), [2**64 - 1]),
        (pa.array([D("7.50"), None]), Number(), [D("7.5"), None]),
        (pa.array([D("7.50"), D("7.00")]), Text(), ["7.5", "7"]),
        (pa.array([D("1.5"), D("1e-40")], pa.decimal256(70, 40)), Number(), [1.5, 1e-40]),
        (pa.array([True, None]), Number(), [1, None]),
        (pa.array([True, None]), Boolean(), [True, None]),
        (pa.array([1, 0, 2]), Boolean(), [True, False, "'2' is not true or false"]),
        (pa.array(["Yes", "NA", "f"]), Boolean(), [True, None, False]),
        (pa.array([" a", None, "b", " a"]).dictionary_encode(), Text(), ["a", "", "b", "a"]),
        (pa.array(["$1", None, "x", "$1"]).dictionary_encode(), Number(), [1, None, "'x' is not a number", 1]),
        (pa.array(["é".encode(), None]), Text(), ["é", ""]),
    ],
)
def test_typed_columns(array, column, wanted):
    assert read(array, column) == wanted


def test_bytes_that_are_no_text_are_bad():
    assert "is not utf-8 text" in read(pa.array([b"a", b"\xff"]), Text())[1]


def test_a_reader_frees_its_dictionary_without_waiting_for_the_collector():
    reader = ColumnReader(Text(), Options())
    book = weakref.ref(reader.read_series(pl.Series(["a"])).values.book)
    del reader
    assert book() is None


def test_the_decimal_option_reaches_text_in_typed_files_and_nothing_else():
    point, *commas = read(pa.array(["1.234", "0,5", "1,234", "1.234,5"]), mark=None)
    assert point == D("1.234")
    assert all("--decimal comma" in reason for reason in commas)
    assert read(pa.array(["1.234", "0,5"]), mark=None, decimal="comma") == [1234, D("0.5")]
    assert read(pa.array([D("1.500")], pa.decimal256(50, 3)), mark=None, decimal="comma") == [D("1.5")]
