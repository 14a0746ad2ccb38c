import io
import json
import shutil
import zipfile
from pathlib import Path

import polars as pl
import pytest

import pipelines
from pipelines.errors import InputError
from pipelines.report.page import render_report
from pipelines.report.rows import render_rows
from pipelines.sinks.stored import file_names, good_runs, open_result, read_account, read_file, stream_file, stream_zip
from pipelines.sources.storage import Storage
from tests.sinks.results import STORED, TYPED, publish, result_of, snapshot
from tests.sources.s3 import bucket, s3_server  # noqa: F401

DISK = Storage()


def test_an_output_of_format_version_1_opens():
    result = open_result(str(STORED), DISK)
    assert result.account.format_version == 1
    assert result.summary["records"] == {"read": 7, "used": 6, "filtered": 0, "rejected": 1}
    assert result.table.select("name", "mean").rows() == [("Lisi", 89.25), ("Zhangsan", 85), ("王华", 80)]
    assert read_file(str(STORED), "report.html", DISK) == (STORED / "_report/report.html").read_bytes()
    assert "89.25" in render_report(result)
    assert "89.25" in render_rows(result, "lisi")


def test_a_new_summary_keeps_the_fields_of_version_1(folder):
    shutil.copytree(STORED, "out")
    pipelines.run("average", [folder({"a.txt": "Lisi 1\n"})], output="out")
    old, new = (json.loads(read_file(output, "summary.json", DISK)) for output in (str(STORED), "out"))
    assert old.keys() <= new.keys()
    assert old["files"][0].keys() <= new["files"][0].keys()


def test_a_stored_table_is_scanned():
    result = result_of({"key": range(300_000), "n": range(300_000)})
    rows = open_result(publish(result), DISK).scan()
    for limit in (0, 2, 100_001, 10**9):
        assert rows.head(limit).collect().equals(result.table.head(limit))
    assert rows.filter(pl.col("n") > 200_000).head(2).select("key").collect().rows() == [(200_001,), (200_002,)]
    assert rows.slice(299_999, 5).collect().rows() == [(299_999, 299_999)]
    assert rows.select(pl.len()).collect().item() == 300_000


@pytest.mark.parametrize("remote", [False, True])
def test_an_output_is_served_whole(bucket, remote):  # noqa: F811
    output = publish(result_of(TYPED, options={"parts": 2}), f"{bucket.url}/out" if remote else "out")
    files = bucket.files("out/") if remote else snapshot("out")
    assert open_result(output, DISK).table.equals(TYPED)
    assert sorted(file_names(output, DISK)) == sorted(name.removeprefix("_report/") for name in files)
    assert b"".join(stream_file(output, "part-r-00001", DISK)) == files["part-r-00001"]
    archive = zipfile.ZipFile(io.BytesIO(b"".join(stream_zip(output, DISK))))
    assert {name: archive.read(name) for name in archive.namelist()} == files
    with pytest.raises(InputError, match=r"rejects\.csv"):
        stream_file(output, "rejects.csv", DISK)


def test_a_zip_never_mixes_two_runs():
    chunks = stream_zip(publish(result_of({"key": ["old"]}, job="old")), DISK)
    next(chunks)
    publish(result_of({"key": ["new"]}, job="new"))
    with pytest.raises(InputError, match="replaced"):
        list(chunks)


@pytest.mark.parametrize("name", ["../secret", "_report/../../secret", "/etc/hostname", ""])
def test_only_an_outputs_own_files_are_read(name):
    with pytest.raises(InputError, match="has no file"):
        read_file(str(STORED), name, DISK)


@pytest.mark.parametrize(
    ("read", "name", "content", "cause"),
    [
        (read_account, "summary.json", "{", "damaged"),
        (read_account, "summary.json", "[]", "damaged"),
        (read_account, "summary.json", '{"format_version": 99}', "needs a newer Tallyflow"),
        (open_result, "result.parquet", "not Parquet at all", "damaged"),
    ],
)
def test_an_output_that_cannot_be_read_says_why(read, name, content, cause):
    Path(shutil.copytree(STORED, "out"), "_report", name).write_text(content)
    with pytest.raises(InputError, match=cause):
        read("out", DISK)


def test_only_complete_runs_are_good():
    assert good_runs("root", DISK) == []
    shutil.copytree(STORED, "root/2025-01-01T000000.000000Z")
    Path("root/2025-01-02T000000.000000Z").mkdir()
    assert good_runs("root", DISK) == ["root/2025-01-01T000000.000000Z"]
