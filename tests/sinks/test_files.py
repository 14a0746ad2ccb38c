import codecs
import json
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipelines.report.text import as_text
from pipelines.sinks import encoding
from tests.sinks.results import TYPED, csv_rows, publish, result_of, snapshot

EVERY_TYPE = {
    "key": ["a", "é", None],
    "flag": [True, None, False],
    "day": [date(2025, 3, 4), None, date(999, 1, 1)],
    "whole": [-(2**63), None, 100],
    "mean": [1 / 3, None, 84.0],
    "exact": [Decimal("1.50"), None, Decimal(10**35)],
}


def part():
    return Path("out/part-r-00000").read_bytes().decode()


def test_every_type_in_every_file():
    result = result_of(EVERY_TYPE)
    publish(result)
    first = ["a", "true", "2025-03-04", "-9223372036854775808", "0.333333333333333", "1.5"]
    last = ["", "false", "0999-01-01", "100", "84", str(10**35)]
    assert part() == "\t".join(first) + "\n" + "\t".join(last) + "\n"
    assert csv_rows("out/_report/result.csv") == [list(EVERY_TYPE), first, ["é", "", "", "", "", ""], last]
    assert pq.read_table("out/_report/result.parquet").to_pydict() == EVERY_TYPE
    written = snapshot("out")
    assert written["_report/result.csv"].startswith(codecs.BOM_UTF8)
    assert "_report/rejects.csv" not in written
    assert written["_SUCCESS"] == b""
    summary = json.loads(written["_report/summary.json"])
    assert summary["timings"]["publish"] >= 0
    assert summary | {"timings": None} == result.summary | {"timings": None}


def test_times_and_durations():
    publish(result_of(TYPED.select("key", "at", "zoned", "clock", "took")))
    assert part().splitlines() == [
        "a\t2025-03-04 09:05:00\t2025-07-01 12:00:00+02:00\t09:30:00\t26:30:00",
        "\t2025-03-04 00:00:00.250\t2025-01-01 00:00:00+01:00\t23:59:59\t-0:05:00.500",
    ]


def test_other_types_that_a_finish_function_can_make():
    table = pl.DataFrame({"key": pl.Series(["=a\t"], dtype=pl.Categorical), "at": [datetime(2025, 1, 2, 3)]})
    publish(result_of(table.with_columns(took=timedelta(hours=1), nothing=None)))
    assert part() == "=a\\t\t2025-01-02 03:00:00\t1:00:00\t\n"
    assert csv_rows("out/_report/result.csv")[1][0] == "'=a\t"


@given(st.lists(st.none() | st.floats(-1e308, 1e308), min_size=1))
def test_floats_are_rounded_correctly_to_15_digits(numbers):
    texts = as_text(pl.DataFrame({"x": pl.Series(numbers, dtype=pl.Float64)}))["x"]
    assert [text and float(text) for text in texts] == [n and float(f"{n:.15g}") for n in numbers]


def test_float_edges():
    numbers = [0.1 + 0.2, -0.0, float("nan"), float("-inf"), 1.7976931348623157e308, 1e15]
    texts = as_text(pl.DataFrame({"x": numbers}))["x"].to_list()
    assert texts[:4] == ["0.3", "0", "NaN", "-inf"]
    assert texts[4].startswith("1.797693134862")
    assert texts[5] == "1000000000000000"


def test_the_part_file_escapes_only_what_would_break_a_line():
    publish(result_of({"key": ["a\tb\r\nc", 'C:\\x "q"'], "n": [1, 2]}))
    assert part() == 'a\\tb\\r\\nc\t1\nC:\\x "q"\t2\n'


def test_the_part_file_has_its_own_columns():
    publish(result_of({"key": ["a", "b"], "n": [1, 0], "sum": [5, None]}, part=["key", "sum"]))
    assert part() == "a\t5\n"


@pytest.mark.parametrize(
    ("table", "keys", "lines"),
    [
        (pl.DataFrame(EVERY_TYPE).clear(), ["key"], ""),
        ({"count": [3], "mean": [0.5]}, [], "3\t0.5\n"),
        ({"mean": pl.Series([None], dtype=pl.Float64)}, [], ""),
        ({"key": ["a", "b"]}, ["key"], "a\nb\n"),
        ({"^.*$": ["a", "b"], "*": [Decimal("1.0"), Decimal(2)], "": [0.5, 1]}, ["^.*$"], "a\t1\t0.5\nb\t2\t1\n"),
    ],
)
def test_odd_shapes(table, keys, lines):
    result = result_of(table, keys)
    publish(result)
    assert part() == lines
    assert csv_rows("out/_report/result.csv")[0] == result.table.columns


def test_no_text_is_a_formula_in_a_spreadsheet():
    risky = ["=1+1", "+A1", "-2+3", "@SUM(A1)", "\tx", "\r=1", "  =1", "＝1", "-1\n=2"]
    harmless = ["-5", "-0.25", "a=b", 'say "x", twice\nover']
    texts = risky + harmless
    rejects = [("=file", 1, "@column", "-reason", "+text")]
    publish(result_of({"=key": texts, "n": [-1e-7] * len(texts)}, rejects=rejects))
    expected = [["'" * (text in risky) + text, "-1e-7"] for text in texts]
    assert csv_rows("out/_report/result.csv") == [["'=key", "n"], *expected]
    assert csv_rows("out/_report/rejects.csv") == [
        ["file", "line", "column", "reason", "text"],
        ["'=file", "1", "'@column", "'-reason", "'+text"],
    ]
    assert pl.read_parquet("out/_report/result.parquet")["=key"].to_list() == texts


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="there is no /dev/full")
def test_a_full_disk_is_an_os_error_also_for_parquet():
    with pytest.raises(OSError, match=r"^No space left on device"):
        encoding.write_parquet(pl.LazyFrame({"n": [1]}), Path("/dev/full"))


def test_slices_join_up(monkeypatch):
    monkeypatch.setattr(encoding, "_BATCH_CELLS", 6)
    publish(result_of({"key": range(10), "n": [None] * 3 + [0.5] * 7}))
    assert part() == "".join(f"{key}\t0.5\n" for key in range(3, 10))
    assert [row[0] for row in csv_rows("out/_report/result.csv")] == ["key", *"0123456789"]
