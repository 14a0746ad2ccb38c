import re
import runpy
from decimal import Decimal as D
from pathlib import Path

import duckdb
import polars.selectors as cs
import pytest

import pipelines
from tests.sinks.results import snapshot

ROOT = Path(__file__).parents[2]
RESULTS = {
    "batting": [("Keeper", 3, 2, 69, 50, 69, 0, 1), ("Opener", 4, 1, 260, 104, 260 / 3, 1, 2)],
    "course_means": [("History", 2, 79.5, 79.5), ("Physics", 3, 245.5 / 3, 84.5)],
    "top_three": [
        ("2025-01", "tea", D("40.8")),
        ("2025-01", "bread", 38),
        ("2025-01", "jam", D("12.4")),
        ("2025-02", "honey", 39),
        ("2025-02", "cocoa", 34),
        ("2025-02", "jam", D("6.2")),
    ],
    "word_count": sorted(
        {
            **dict.fromkeys(["a", "adds", "doesn't", "folder", "guess", "in", "it", "job", "land", "up"], 1),
            "files": 2,
            "the": 3,
        }.items()
    ),
}


# What DuckDB is asked, for the examples whose data is generated.
QUERIES = {
    "web_errors": """
        SELECT strptime(regexp_extract(line, '\\[(.{14})', 1), '%d/%b/%Y:%H'), count_if(words[9]::INT >= 500), count(*),
            quantile_cont(words[-1]::DOUBLE, 0.95)
        FROM (SELECT line, split(line, ' ') AS words
            FROM read_csv('web_errors/*', header=false, sep='|', quote='', columns={line: TEXT}))""",
    "revenue_by_region": """
        SELECT region, month, sum(price::DECIMAL(9, 2) * quantity), count(DISTINCT shop)
        FROM 'revenue_by_region/*/*.csv' JOIN 'shops.csv' USING (shop)""",
    "active_users": """
        SELECT time::DATE, "user".plan, count(DISTINCT "user".id), count(DISTINCT "user".id) FILTER (type = 'purchase'),
            sum(amount::DECIMAL(9, 2))
        FROM 'active_users/*.jsonl' WHERE type != 'ping'""",
}


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_example(example, monkeypatch):
    monkeypatch.chdir(ROOT / "examples/data")
    pattern = re.search("--pattern '(.*)'", example.read_text())
    table = pipelines.compute(example, example.stem, pattern=pattern and pattern[1]).table
    if example.stem in RESULTS:
        assert table.rows() == RESULTS[example.stem]
    else:
        found = table.with_columns(cs.datetime().dt.replace_time_zone(None), cs.numeric().cast(float).round(9))
        expected = duckdb.sql(f"{QUERIES[example.stem]} GROUP BY ALL ORDER BY ALL").pl()
        assert found.rows() == expected.with_columns(cs.numeric().cast(float).round(9)).rows()


def test_the_generated_data_is_what_its_script_writes(tmp_path):
    runpy.run_path(str(ROOT / "examples/data/generate.py"))["write"](tmp_path)
    written = snapshot(tmp_path)
    assert written
    assert written.items() <= snapshot(ROOT / "examples/data").items()
