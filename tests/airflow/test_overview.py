import shutil
from decimal import Decimal
from pathlib import Path

import polars as pl
import pytest

import pipelines
from pipelines.airflow import overview
from pipelines.airflow.difference import change
from pipelines.errors import TallyflowError
from pipelines.workspace.settings import Workspace
from tests.sources.s3 import bucket, s3_server  # noqa: F401

FIXTURE = Path(__file__).parents[1] / "fixtures/output-v1"


def test_it_opens_format_version_1_shows_the_change_and_outlives_a_damaged_output(tmp_path, folder):
    for job in ("average", "cricket"):
        shutil.copytree(FIXTURE, tmp_path / f"include/output/{job}/2020-01-01T000000.000000Z")
    (tmp_path / "include/output/cricket/2020-01-01T000000.000000Z/_report/summary.json").write_text("{")
    workspace = Workspace.at(tmp_path)
    first = Path(overview.publish(workspace)).read_text()
    assert "王华" in first and "is damaged" in first and "Nothing has been published" in first
    assert first.index("cricket: broken") < first.index("average: fine") < first.index("even_odd: new")

    pipelines.run("average", folder({"a.txt": "Lisi 50.5\nZhangsan 80\nZhangsan 90\n<b> 1\n<b> 1\n<b> 2\n"}))
    page = Path(overview.publish(workspace)).read_text()
    assert "89.25 → 50.5" in page and "1 changed, 1 added, 1 removed" in page
    assert "&lt;b&gt;" in page and "<b>" not in page and ">1.333<" in page
    assert [path.name for path in (tmp_path / "include/output/_overview").iterdir()] == ["overview.html"]


def test_it_makes_no_bucket(tmp_path, bucket):  # noqa: F811
    def publish(url):
        return overview.publish(Workspace.parse(tmp_path, f'[jobs._overview]\noutput_root = "{url}/pages"'))

    publish(bucket.url)
    assert list(bucket.files()) == ["pages/overview.html"]
    with pytest.raises(TallyflowError, match="cannot write"):
        publish("s3://misspelt")
    assert "misspelt" not in [found["Name"] for found in bucket.client.list_buckets()["Buckets"]]


def test_a_change_is_by_value_whatever_the_decimal_places():
    before = pl.DataFrame({"nth": ["a", "b", None], "sum": [Decimal("1.5"), Decimal("2.5"), None]})
    after = pl.DataFrame({"nth": ["a", "b", None], "sum": [Decimal("1.50"), Decimal("2.51"), None]})
    assert change(before, after, ["nth"])["rows"] == [("changed", ["b", "2.5 → 2.51"])]


def test_rows_without_a_key_or_with_the_same_key_pair_up_in_order():
    before, after = pl.DataFrame({"k": ["a", "a"], "n": [1, 2]}), pl.DataFrame({"k": ["a"] * 3, "n": [1, 3, 4]})
    for keys in ([], ["k"]):
        assert change(before, after, keys)["rows"] == [("changed", ["a", "2 → 3"]), ("added", ["a", "4"])]
    assert change(before, after.rename({"n": "m"}), ["k"]) is None
