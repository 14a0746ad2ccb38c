import os
import re
import zipfile
from dataclasses import replace
from pathlib import Path

import fastexcel
import polars as pl
import pytest

import pipelines
from pipelines.errors import TallyflowError, UsageError
from tests.sinks.results import TYPED, csv_rows, publish, result_of, snapshot
from tests.sources.s3 import bucket, s3_server  # noqa: F401

NAMES = ("r.csv", "r.tsv", "r.jsonl", "r.parquet", "r.XLSX")


@pytest.fixture(autouse=True)
def scores(private_workspace):
    Path("scores").mkdir()
    Path("scores/a.csv").write_text("name,score\nLisi,88\n=1+1,90\n")


def sheet_rows(path):
    return fastexcel.read_excel(path).load_sheet(0, header_row=None, dtypes="string").to_polars().rows()


def test_each_kind_is_one_file():
    for name in NAMES:
        assert pipelines.run("average", "scores", output=f"new/{name}").output == os.path.abspath(f"new/{name}")
    assert sorted(os.listdir("new")) == sorted(NAMES)
    assert [row[:2] for row in csv_rows("new/r.csv")] == [["name", "mean"], ["'=1+1", "90"], ["Lisi", "88"]]
    assert [row[:2] for row in sheet_rows("new/r.XLSX")] == [("name", "mean"), ("=1+1", "90"), ("Lisi", "88")]
    for table in (
        pl.read_parquet("new/r.parquet"),
        pl.read_ndjson("new/r.jsonl"),
        pl.read_csv("new/r.tsv", separator="\t"),
    ):
        assert table.select("name", "mean").rows() == [("=1+1", 90), ("Lisi", 88)]


def test_a_workbook_has_real_numbers_and_dates_where_excel_can_hold_them():
    sheet = zipfile.ZipFile(publish(result_of(TYPED), "r.xlsx")).read("xl/worksheets/sheet1.xml").decode()
    native = dict(re.findall(r'<c r="(\w+)"[^>]*><v>(.*?)</v>', sheet))
    assert sorted(native) == [*("B2", "B3", "C2", "D2", "D3", "E2", "E3", "F2", "F3", "G2", "H2", "I2", "J2")]
    assert float(native["G2"]) == pytest.approx(26.5 / 24)
    _, first, second = sheet_rows("r.xlsx")
    assert first[:5] == ("a", "true", "2025-03-04 00:00:00", "2025-03-04 09:05:00", "2025-07-01 12:00:00")
    assert (second[2], *second[6:]) == ("1850-01-01", "-0:05:00.500", str(2**62), "12345678901234567890.25", "inf")


def test_text_in_a_workbook_stays_text():
    texts = [
        "=1+1",
        "{=A1}",
        "007",
        "http://example.invalid/",
        "<r><t>x</t></r>",
        "<r></is></c><c><f>1</f></r>",
        " a&b",
    ]
    archive = zipfile.ZipFile(publish(result_of({"=key": texts}), "r.xlsx"))
    assert not re.search(b"<f>|<hyperlink", archive.read("xl/worksheets/sheet1.xml"))
    assert [text for (text,) in sheet_rows("r.xlsx")] == ["=key", *texts]


@pytest.mark.parametrize(
    ("table", "cause"), [({"n": range(2**20)}, "1,048,576 rows"), ({"key": ["w" * 2**15]}, "32,768 characters")]
)
def test_past_excels_limits_the_earlier_file_stays(table, cause):
    publish(result_of({"n": [1]}), "r.xlsx")
    before = snapshot(".")
    with pytest.raises(TallyflowError, match=f"{cause}.*parquet"):
        publish(result_of(table), "r.xlsx")
    assert snapshot(".") == before


@pytest.mark.parametrize("name", NAMES)
def test_a_result_that_fails_half_way_leaves_the_earlier_file(name):
    publish(result := result_of({"n": range(1000)}), name)
    before = snapshot(".")
    with pytest.raises(pl.exceptions.InvalidOperationError):
        publish(replace(result, rows=result.scan().cast(pl.Int8)), name)
    assert snapshot(".") == before


def test_a_link_and_private_rights_stay():
    Path("real.csv").touch(mode=0o600)
    Path("link.csv").symlink_to("real.csv")
    pipelines.run("average", "scores", output="link.csv")
    assert Path("link.csv").is_symlink()
    assert (len(csv_rows("real.csv")), Path("real.csv").stat().st_mode & 0o777) == (3, 0o600)


@pytest.mark.parametrize(
    ("source", "output", "cause"),
    [
        ("scores/a.csv", "scores/a.csv", "it is the input"),
        ("scores", "link.csv", "it is the input"),
        ("link.csv", "scores/../scores/a.csv", "it is the input"),
        ("scores/*.csv", "scores/new.csv", "the next run would read"),
        ("scores", "folder.csv", "it is a folder"),
        ("scores", "scores/a.csv/r.csv", "input|is a file"),
    ],
)
def test_never_over_an_input(source, output, cause):
    Path("link.csv").symlink_to("scores/a.csv")
    Path("folder.csv").mkdir()
    before = snapshot(".")
    with pytest.raises(UsageError, match=cause):
        pipelines.run("average", source, output=output)
    assert snapshot(".") == before


def test_never_over_a_lookup():
    Path("classes.csv").write_text("name,class\nLisi,1\n")
    with pytest.raises(UsageError, match="it is the input classes"):
        pipelines.run("average", "scores", output="classes.csv", lookup="classes.csv ON name")


def test_a_closing_slash_asks_for_a_folder(command):
    assert "r.csv/_report/report.html" in command("run", "average", "scores", "--output", "r.csv/")[2]


def test_a_file_in_a_bucket(bucket):  # noqa: F811
    bucket.put({"in/a.csv": "name,score\nLisi,88\n"})
    pipelines.run("average", f"{bucket.url}/in", output=f"{bucket.url}/r.parquet")
    with pytest.raises(UsageError, match="it is the input"):
        pipelines.run("average", f"{bucket.url}/in", output=f"{bucket.url}/in/a.csv")
    files = bucket.files()
    assert list(files) == ["in/a.csv", "r.parquet"]
    assert pl.read_parquet(files["r.parquet"])["name"].to_list() == ["Lisi"]
