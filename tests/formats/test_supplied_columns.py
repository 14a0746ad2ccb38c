"""Columns from folders and lookup tables, optional ones, and cells that the job does not need."""

import io
import time
from datetime import date
from pathlib import Path

import polars as pl
import pytest

import pipelines
from pipelines import Count, Date, Job, Lookup, Number, Sum, Text, Whole, limits

CRATES = "depot,crates\nLeeds,4\nYork,11\nLeeds,6\nOban,1\n"
DEPOTS = "Depots, as of March\n\ndepot,region,fee\nLeeds,West,0.5\nYork,East,2\nHull,East,\n"
BY_REGION = "--lookup 'depots.csv ON depot' --by region --sum crates"


def parquet(**columns):
    content = io.BytesIO()
    pl.DataFrame(columns).write_parquet(content)
    return content.getvalue()


def test_folders_give_columns(ask):
    files = {
        "year=2025/depot=York/a.csv": "crates\n1\n2\n",
        "year=2026/depot=York/a.parquet": parquet(crates=[4]),
        "year=2026/depot=__HIVE_DEFAULT_PARTITION__/a.jsonl": '{"crates": 8}\n',
        "year=2026/depot=York/own.csv": "Week 9\ndepot,crates\nHull,16\n",
    }
    assert ask("--by year --by depot --sum crates", files).rows == [
        "2025,York,3",
        "2026,,8",
        "2026,Hull,16",
        "2026,York,4",
    ]


def test_a_count_by_folder_leaves_out_only_headers(ask):
    files = {"year=2025/a.csv": "crates\n1\n2\n", "year=2026/a.csv": "crates\n4\n"}
    assert ask("--by year", files).rows == ["2025,2", "2026,1"]
    assert ask("--by year --columns crates", {"year=2025/a.csv": "1\n2\n"}).rows == ["2025,2"]
    assert ask("--by path --sum crates", files).rows == ["year=2025/a.csv,3", "year=2026/a.csv,4"]


def test_a_filter_spares_other_folders(ask):
    files = {"day=2026-02-28/a.parquet": b"damaged", "day=2026-03-01/a.csv": CRATES}
    answer = ask("--sum crates --where \"day >= '2026-03-01' AND crates > 1\"", files)
    assert answer.rows == ["21"]
    assert "not opened" in answer.said
    assert ask("--sum crates --where \"day >= '2026-03-01' OR crates > 1\"", files).rows is None
    assert ask("--by depot --where \"day > '2026-03-01'\"", files).rows == []


def test_a_job_takes_a_folder_column_beside_fields_by_position(compute):
    job = Job(
        name="j", columns={"day": Date(), "depot": Text(), "crates": Whole()}, key="day", measures={"n": Sum("crates")}
    )
    assert compute(job, {"day=2026-03-01/a.txt": "Leeds 4\nYork 5\n"}).table.rows() == [(date(2026, 3, 1), 9)]


def test_optional_columns(ask, compute):
    files = {
        "old.csv": CRATES,
        "old.parquet": parquet(crates=[1]),
        "new.csv": "Week 9\n\ndepot,crates,late\nHull,0,3\n",
    }
    assert "--optional" in ask("--sum crates --sum late", files).said
    assert ask("--sum crates --sum late --optional Late", files).rows == ["23,3"]
    assert "no record has the field 'late'" in ask("--sum crates --sum late --optional late", CRATES).said
    job = Job(name="j", columns={"crates": Whole(), "late": Whole(optional=True)}, measures={"n": Count("late")})
    assert compute(job, files).table.rows() == [(1,)]


def test_a_lookup_adds_columns_and_names_what_it_lacks(ask):
    Path("depots.csv").write_text(DEPOTS)
    answer = ask(f"{BY_REGION} --sum 'crates * fee AS due'", CRATES)
    assert answer.rows == [",1,", "East,11,22", "West,10,5"]
    assert "depots.csv has no row for 1 record, with the keys 'Oban'" in answer.said


def test_lookups_by_other_names_by_two_keys_and_in_a_chain(ask):
    Path("depots.parquet").write_bytes(parquet(name=["Leeds", "York"], region=[1, 2]))
    Path("bosses.jsonl").write_text(
        '{"region": 1, "depot": "Leeds", "team": "A"}\n{"region": 2, "depot": "Hull", "team": "B"}\n'
    )
    flags = "--lookup 'depots.parquet ON depot = name' --lookup 'bosses.jsonl on region, depot' --by team --sum crates"
    assert ask(flags, CRATES).rows == [",12", "A,10"]


def test_a_jobs_lookup_matches_by_value(compute):
    Path("rates.csv").write_text("bay;rate;since\n007;1,5;2026-01-02\n8;2;\n")
    rates = Lookup("rates.csv", on="bay", columns={"rate": Number(), "since": Date()})
    columns = {"bay": Whole(), "crates": Whole()}
    job = Job(
        name="j",
        columns=columns,
        lookups=[rates],
        key="since",
        measures={"due": Sum(pl.col("crates") * pl.col("rate"))},
    )
    assert compute(job, "7 2\n8 1\n7 4\n9 1\n" * 3000, block_size="16KB").table.rows() == [
        (None, 6000),
        (date(2026, 1, 2), 27000),
    ]


@pytest.mark.parametrize(
    ("table", "complaint"),
    [
        (DEPOTS + "York,North,1\n", "depots.csv:7: the key 'York' stands in the lookup table twice"),
        (DEPOTS + "Oban,North,1,2\n", "depots.csv:7: it has 4 fields"),
        ("town,region\nLeeds,West\n", "no column 'depot'"),
        ("depot,region\n", "has no records"),
    ],
)
def test_a_wrong_lookup_table_is_named(ask, table, complaint):
    Path("depots.csv").write_text(table)
    assert complaint in ask(f"{BY_REGION} --max-rejects 9", CRATES).said


@pytest.mark.parametrize(
    ("limit", "value", "complaint"), [("LOOKUP_ROWS", 2, "at most 2 rows"), ("LOOKUP_BYTES", 9, "may take at most")]
)
def test_a_lookup_table_has_limits(ask, monkeypatch, limit, value, complaint):
    Path("depots.csv").write_text(DEPOTS)
    monkeypatch.setattr(limits, limit, value)
    assert complaint in ask(BY_REGION, CRATES).said


def test_an_edit_to_a_lookup_table_makes_the_cache_stale(folder):
    job = Job(name="j", columns={"region": Text(), "crates": Whole()}, key="region", measures={"n": Sum("crates")})
    root, answers = folder({"a.csv": CRATES}), []
    for table in (DEPOTS, None, DEPOTS.replace("West", "East")):
        if table:
            Path("depots.csv").write_text(table)
            time.sleep(0.05)  # a file that has only just changed is never cached
        result = pipelines.compute(job, root, lookup="depots.csv ON depot")
        answers.append((result.table.rows()[1:], result.summary["reused"]["files"], len(result.summary["notes"])))
    assert answers == [
        ([("East", 11), ("West", 10)], 0, 1),
        ([("East", 11), ("West", 10)], 1, 1),
        ([("East", 21)], 0, 1),
    ]


def test_a_cell_is_bad_only_where_the_job_needs_it(ask):
    text = "kind,crates\nload,4\nremark,see the log\nload,five\n"
    said = ask("--sum crates --where \"kind = 'load'\"", text).said
    assert "t.csv:4:" in said
    assert "1 bad record" in said


@pytest.mark.parametrize(
    ("name", "late"), [("a.csv", "day,n\n2026-03-01,1\n"), ("a.jsonl", '{"day": "2026-03-01", "n": 1}')]
)
def test_a_files_own_column_keeps_its_folder_from_being_ruled_out(ask, name, late):
    files = {f"day=2026-03-0{day}/{name}": late for day in (1, 2)}
    assert ask("--sum n --where \"day = '2026-03-01'\"", files).rows == ["2"]
