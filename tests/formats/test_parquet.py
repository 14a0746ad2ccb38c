import bz2
import io
import os
import re
from datetime import UTC, date, datetime
from decimal import Decimal as D

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import pipelines
from pipelines import Count, Date, Job, Max, Number, Sum, TallyflowError, Text
from pipelines.formats.context import BlockContext
from pipelines.formats.lookups import make_plan
from pipelines.formats.registry import column_types, read_block
from pipelines.model.options import Options
from pipelines.sources.block import Block
from pipelines.sources.listing import list_inputs
from pipelines.sources.storage import Storage
from tests.sources.s3 import bucket, s3_server  # noqa: F401

JOB = Job(name="sums", columns={"shop": Text(), "amount": Number()}, key="shop", measures={"sum": Sum("amount")})


def parquet(rows_per_group=None, **columns):
    buffer = io.BytesIO()
    pl.DataFrame(columns).write_parquet(buffer, row_group_size=rows_per_group)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("amounts", "total"),
    [
        (pl.Series([1, 2, None], dtype=pl.Int8), 3),
        (pl.Series([2**64 - 1, 1, None], dtype=pl.UInt64), 2**64),
        ([0.1, 0.2, float("nan")], 0.1 + 0.2),
        (pl.Series([0.1, 0.2, None], dtype=pl.Float32), 0.1 + 0.2),
        ([1e20, 1e-12, -1e20], 1e-12),
        ([D("1.125"), D("1234567890123456789012.5"), None], D("1234567890123456789013.625")),
        ([" 1.5", "NA", "2e1"], D("21.5")),
        ([True, True, False], 2),
        ([None, None, None], None),
    ],
)
def test_numbers_of_any_type(folder, amounts, total):
    source = folder({"a.parquet": parquet(Amount=amounts, Shop=["x"] * 3, unused=[[1], [], None])})
    assert pipelines.compute(JOB, source).table.rows() == [("x", total)]


def test_keys_meet_those_of_text_files(folder):
    files = {
        "a.parquet": parquet(shop=pl.Series([" e\u0301", None, 'a,"b"\nc'], dtype=pl.Categorical), amount=[1, 2, 4]),
        "b.PARQUET": parquet(shop=[7], amount=[8]),
        "c.csv": 'shop,amount\né,0.5\n,0.5\n7,0.5\n"a,""b""\nc",0.5\n',
    }
    table = pipelines.compute(JOB, folder(files)).table
    assert table.rows() == [("", 2.5), ("7", 8.5), ('a,"b"\nc', 4.5), ("é", 1.5)]


@pytest.mark.parametrize("day", [date(2025, 3, 4), datetime(2025, 3, 4, 23, 59, tzinfo=UTC), "4 Mar 2025"])
def test_dates(folder, day):
    job = Job(name="days", columns={"day": Date()}, measures={"last": Max("day"), "count": Count("day")})
    assert pipelines.compute(job, folder({"a.parquet": parquet(day=[day, None])})).table.rows() == [
        (date(2025, 3, 4), 1)
    ]


@pytest.mark.parametrize("block_size", [None, 500])
def test_row_groups_are_read_once_and_rejects_name_their_row(folder, block_size):
    amounts = ["many" if row == 77 else str(row) for row in range(1, 101)]
    source = folder({"a.parquet": parquet(10, shop=["x"] * 100, amount=amounts)})
    result = pipelines.compute(JOB, source, block_size=block_size, max_rejects=1, cache=False)
    assert result.table.rows() == [("x", 5050 - 77)]
    assert result.rejects.select("line", "column", "text").rows() == [(77, "amount", "x,many")]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (parquet(shop=["x"], amount=[1])[:-20], "damaged or not Parquet"),
        (b"shop,amount\nx,1\n", "damaged or not Parquet"),
        (b"PAR1" + bytes(60) + parquet(shop=["x"], amount=[1])[64:], "damaged or not Parquet"),
        (parquet(shop=["x"], amuont=[1], other=[1]), "did you mean 'amuont'"),
        (parquet(shop=["x"], amount=[[1]]), "not text, numbers or dates"),
        (parquet(shop=["x"], amount=[float("inf")]), "'inf' is not a number"),
    ],
    ids=range(6),
)
def test_a_wrong_file_is_named(folder, content, said):
    with pytest.raises(TallyflowError, match=rf"a\.parquet.*{said}"):
        pipelines.compute(JOB, folder({"a.parquet": content}))


def test_group_reads_its_own_result(folder, command):
    source = folder({"a.parquet": parquet(**{"Unit Price": [1.5, 2.0], "At": [datetime(2025, 1, 2, 3)] * 2})})
    assert command("group", source, "--by", "hour(At) AS h", "--sum", "Unit Price * 2 AS x", "--output", "one")[0] == 0
    assert command("group", "one/_report/result.parquet", "--max", "x_sum", "--max", "h", "--output", "two")[0] == 0
    assert pl.read_parquet("two/_report/result.parquet").rows() == [(7, 3)]


@pytest.mark.parametrize("block_size", ["64MB", 100])
def test_totals_rows_follow_the_rule_for_text(folder, block_size):
    content = parquet(2, shop=["x", "Subtotal", "x", "x", "TOTAL:"], amount=["1", "one", "2", "2o", "3"])
    source = folder({"a.parquet": content})
    with pytest.raises(TallyflowError, match=r"a\.parquet:2: 'Subtotal,one' looks like a totals row"):
        pipelines.compute(JOB, source, block_size=block_size, max_rejects=2)
    skipped = pipelines.compute(JOB, source, block_size=block_size, totals="skip", max_rejects=1)
    assert skipped.table.rows() == [("x", 3)]
    assert skipped.rejects["line"].to_list() == [4]
    assert skipped.summary["records"] == {"read": 3, "used": 2, "filtered": 0, "rejected": 1}
    kept = pipelines.compute(JOB, source, block_size=block_size, totals="keep", max_rejects=2)
    assert kept.table.rows() == [("TOTAL:", 3), ("x", 3)]


def written(table, **options):
    pq.write_table(pa.table(table), buffer := io.BytesIO(), **options)
    return buffer.getvalue()


@pytest.fixture(scope="module")
def large():
    """24 MB, of which the job needs a third. Its text is coded anew in each row group."""
    random, rows = np.random.default_rng(0), 1_000_000
    shops, amounts = np.sort(random.integers(0, 40, rows)), random.integers(-(2**62), 2**62, rows)
    names = pl.Series([f"shop {n:02}" for n in range(40)]).gather(shops)
    table = {"unused": random.random(rows), "shop": names.to_arrow(), "more": random.random(rows), "amount": amounts}
    sums = [(f"shop {n:02}", sum(amounts[shops == n].tolist())) for n in range(40)]
    return written(table, row_group_size=300_000, compression="none"), sums


@pytest.mark.parametrize("name", ["a.parquet", "000000_0"])
@pytest.mark.parametrize("block_size", [None, "5MB"])
def test_a_large_file_with_or_without_an_ending(folder, large, name, block_size):
    assert pipelines.compute(JOB, folder({name: large[0]}), block_size=block_size).table.rows() == large[1]


def test_only_the_needed_chunks_leave_the_store(bucket, large):  # noqa: F811
    content, sums = large
    bucket.put({"a.parquet": content})
    assert pipelines.compute(JOB, f"{bucket.url}/a.parquet", block_size="15MB").table.rows() == sums
    spans = [re.findall(r"\d+", span) for method, _, span in bucket.requests if method == "GET" and span]
    assert len(spans) <= 2 * 4 + 2  # two chunks of each row group, and the footer for each block
    assert sum(int(last) - int(first) for first, last in spans) < 0.36 * len(content)


def test_a_file_that_is_being_read_is_neither_locked_nor_mapped(folder, large):
    path = folder({"a.parquet": large[0]}) / "a.parquet"
    block = Block(tuple(list_inputs([str(path)], Storage()).files))
    batches = read_block(BlockContext(make_plan(JOB, Options(), Storage()), block))
    next(batches)
    os.close(os.open(path, os.O_WRONLY | os.O_TRUNC | os.O_NONBLOCK))  # which a lease would refuse
    with pytest.raises(TallyflowError, match="it changed while"):
        list(batches)


def test_fields_of_structs(compute):
    orders = [{"shop": {"name": "x"}, "amount": 1}, None, {"shop": None, "amount": 2}] * 5000
    columns = {"shop": Text(source="order.shop.name"), "order.amount": Number(), "a.b": Number()}
    job = Job(name="sums", columns=columns, key="shop", measures={"sum": Sum("order.amount"), "b": Sum("a.b")})
    content = written({"order": orders, "a.b": [1] * len(orders)})
    assert compute(job, {"a.parquet": content}).table.rows() == [("", 10_000, 10_000), ("x", 5000, 5000)]


def test_a_packed_file_and_one_named_for_its_codec(compute):
    content = parquet(shop=["x"], amount=[1])
    assert compute(JOB, {"a.parquet.bz2": bz2.compress(content), "b.parquet.snappy": content}).table.rows() == [
        ("x", 2)
    ]


def test_sparks_times_do_not_wrap(compute):
    job = Job(name="days", columns={"day": Date()}, measures={"last": Max("day")})
    content = written({"day": [datetime(9999, 12, 31)]}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert compute(job, {"a.parquet": content}).table.item() == date(9999, 12, 31)


def test_stored_types_are_told(folder):
    columns = {"a": [{"b": b"x"}], "c": pa.array([D("1.5")], pa.decimal256(50, 1)), "d": [date(2025, 1, 2)]}
    typed, text = list_inputs([str(folder({"a": written(columns), "b": "a\n1\n"}))], Storage()).files
    plan = make_plan(JOB, Options(), Storage())
    assert column_types(typed, plan) == {"a.b": pl.String, "c": pl.Decimal(38, 1), "d": pl.Date}
    assert column_types(text, plan) == {}


def test_text_in_delta_encodings_from_a_later_row_group_on(tmp_path):
    keys = "SELECT CASE WHEN i < 122880 THEN 'a' ELSE 'user-' || i END AS k FROM range(240000) t(i)"
    duckdb.sql(f"COPY ({keys}) TO '{tmp_path}/a.parquet' (PARQUET_VERSION v2)")
    assert pipelines.group(tmp_path / "a.parquet", distinct="k").table.item() == 240_000 - 122_880 + 1
