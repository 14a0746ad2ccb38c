import shutil
from decimal import Decimal
from pathlib import Path

import polars as pl

import pipelines
from pipelines.airflow import overview
from pipelines.workspace.settings import Workspace

FIXTURE = Path(__file__).parents[1] / "fixtures/output-v1"


def test_it_opens_format_version_1_shows_the_change_and_outlives_a_damaged_output(tmp_path, folder):
    for job in ("average", "cricket"):
        shutil.copytree(FIXTURE, tmp_path / f"include/output/{job}/2020-01-01T000000.000000Z")
    (tmp_path / "include/output/cricket/2020-01-01T000000.000000Z/_report/summary.json").write_text("{")
    workspace = Workspace.at(tmp_path)
    assert overview.read(workspace) is None
    first = Path(overview.publish(workspace)).read_text()
    assert "王华" in first and "first run" in first and "is damaged" in first and "No published run" in first

    pipelines.run("average", folder({"a.txt": "Lisi 50.5\nZhangsan 80\nZhangsan 90\n<script> 1\n"}))
    overview.publish(workspace)
    page = overview.read(workspace).decode()
    assert "89.25 → 50.5" in page and "1 changed, 1 added, 1 removed" in page
    assert "&lt;script&gt;" in page and "<script>" not in page
    assert [path.name for path in (tmp_path / "include/output/_overview").iterdir()] == ["overview.html"]


def test_a_change_is_by_value_whatever_the_decimal_places():
    before = pl.DataFrame({"nth": ["a", "b", None], "sum": [Decimal("1.5"), Decimal("2.5"), None]})
    after = pl.DataFrame({"nth": ["a", "b", None], "sum": [Decimal("1.50"), Decimal("2.51"), None]})
    assert overview.change(before, after, ["nth"])["rows"] == [("changed", ["b", "2.5 → 2.51"])]


def test_rows_without_a_key_or_with_the_same_key_pair_up_in_order():
    before, after = pl.DataFrame({"k": ["a", "a"], "n": [1, 2]}), pl.DataFrame({"k": ["a"] * 3, "n": [1, 3, 4]})
    for keys in ([], ["k"]):
        assert overview.change(before, after, keys)["rows"] == [("changed", ["a", "2 → 3"]), ("added", ["a", "4"])]
    assert overview.change(before, after.rename({"n": "m"}), ["k"]) is None
