import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import pipelines
from pipelines.errors import InputError
from pipelines.model.summary import Summary
from pipelines.report.page import render_report
from pipelines.sinks.stored import good_runs, read_file, read_summary, read_table
from pipelines.sources.storage import Storage
from tests.sinks.results import STORED, publish, result_of

DISK = Storage()


def test_an_output_of_format_version_1_opens():
    summary, table = read_summary(str(STORED), DISK), read_table(str(STORED), DISK)
    assert summary["format_version"] == 1
    assert summary["records"] == {"read": 7, "used": 6, "filtered": 0, "rejected": 1}
    assert table.select("name", "mean").rows() == [("Lisi", 89.25), ("Zhangsan", 85), ("王华", 80)]
    assert read_file(str(STORED), "report.html", DISK) == (STORED / "_report/report.html").read_bytes()
    assert "89.25" in render_report(replace(result_of(table), account=Summary.from_json(summary)))


def test_a_new_summary_keeps_the_fields_of_version_1(folder):
    shutil.copytree(STORED, "out")
    pipelines.run("average", [folder({"a.txt": "Lisi 1\n"})], output="out")
    old, new = read_summary(str(STORED), DISK), read_summary("out", DISK)
    assert old.keys() <= new.keys()
    assert old["files"][0].keys() <= new["files"][0].keys()


@pytest.mark.parametrize("limit", [0, 2, 300_001, 10**9, None])
def test_the_first_rows(limit):
    result = result_of({"key": range(600_000)})
    assert read_table(publish(result), DISK, limit).equals(result.table.slice(0, limit))


@pytest.mark.parametrize("name", ["../secret", "_report/../../secret", "/etc/hostname", ""])
def test_only_an_outputs_own_files_are_read(name):
    with pytest.raises(InputError, match="has no file"):
        read_file(str(STORED), name, DISK)


@pytest.mark.parametrize(
    ("read", "name", "content", "cause"),
    [
        (read_summary, "summary.json", "{", "damaged"),
        (read_summary, "summary.json", "[]", "damaged"),
        (read_summary, "summary.json", '{"format_version": 99}', "needs a newer Tallyflow"),
        (read_table, "result.parquet", "not Parquet at all", "damaged"),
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
