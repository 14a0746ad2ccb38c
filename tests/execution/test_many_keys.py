"""Runs with so little memory that they take every way that a large one does: buckets, stand-ins and the spool."""

import gc
import os
import tempfile
import time
from pathlib import Path

import numpy as np
import polars as pl
import psutil
import pytest

import pipelines
from pipelines import Count, Distinct, Job, Max, Median, Number, Quantile, Result, Stdev, Sum, TallyflowError, Text
from pipelines.aggregate import similar_keys, table
from pipelines.aggregate.spool import Spool
from pipelines.errors import TransientError, UsageError
from pipelines.execution import block_task, folding
from pipelines.kernels.code_table import CellTable

ROWS = 6000
COLUMNS = {"k": Text(), "g": Text(), "v": Number()}
MEASURES = {"n": Count(), "sum": Sum("v"), "top": Max("k"), "sd": Stdev("v"), "product": pl.col("sum") * pl.col("n")}
VALUES = {"mid": Median("v"), "p": Quantile("v", 0.93), "kinds": Distinct("v"), "names": Distinct("k")}


@pytest.fixture(autouse=True)
def small_steps(monkeypatch, cluster):
    monkeypatch.setattr(table, "_PART_ROWS", 300)
    monkeypatch.setattr(similar_keys, "_HASHES_AT_ONCE", 1000)


@pytest.fixture
def tight(cluster):
    """The memory for buckets of 50 KB."""
    return 2**20 * sum(cluster.nthreads().values())


@pytest.fixture
def records(folder):
    chance = np.random.default_rng(1)
    names, groups = chance.integers(0, 2500, ROWS), chance.choice(["a", "b", "c", "d"], ROWS, p=[0.6, 0.38, 0.01, 0.01])
    values = [f"{n / 100:.{2 * (at > ROWS // 2)}f}" for at, n in enumerate(chance.integers(-(10**5), 10**5, ROWS))]
    lines = [
        f"{'Kk'[int(n % 7 == at % 50)]}{n},{g},{v}\n"
        for at, (n, g, v) in enumerate(zip(names, groups, values, strict=True))
    ]
    return folder({f"{at}.csv": "k,g,v\n" + "".join(lines[at * 2000 : at * 2000 + 2000]) for at in range(3)})


@pytest.fixture
def folds(monkeypatch):
    """How many buckets each fold had."""
    counts, merge = [], folding.Folding._merge
    monkeypatch.setattr(folding.Folding, "_merge", lambda self, bags: counts.append(len(bags)) or merge(self, bags))
    return counts


def same(job, source, tight, **options):
    """The result with little memory, which must be that with plenty."""
    wanted = pipelines.compute(job, source, cache=False, **options)
    found = pipelines.compute(job, source, **{"cache": False, "memory": tight, "block_size": "16KB"} | options)
    assert (found.table.rows(), found.table.schema) == (wanted.table.rows(), wanted.table.schema)
    assert [found.summary[name] for name in ("rows", "notes", "merged")] == [
        wanted.summary[name] for name in ("rows", "notes", "merged")
    ]
    return found


@pytest.mark.parametrize(("key", "ignore_case"), [(["k"], True), (["g", "k"], False), (["v", "k"], True)])
def test_buckets_change_nothing(records, tight, folds, key, ignore_case):
    job = Job(name="many", columns=COLUMNS | {"k": Text(ignore_case=ignore_case)}, key=key, measures=MEASURES | VALUES)
    result = same(job, records, 4 * tight)
    assert folds[0] == 1 < folds[-1]
    assert result.table["n"].sum() == ROWS
    assert ("merged spellings" if ignore_case else "kept apart") in result.summary["notes"][-1]


@pytest.mark.parametrize("key", [[], ["g"]])
def test_a_key_with_more_values_than_a_task_can_hold(records, tight, folds, key):
    job = Job(name="heavy", columns=COLUMNS, key=key, measures={"n": Count()} | VALUES)
    same(job, records, tight // 2)
    assert len(folds) == 4, "the values of both columns are folded on their own"
    time.sleep(0.03)
    pipelines.compute(job, records, memory=tight // 2)
    (records / "new.csv").write_text("k,g,v\n" + "".join(f"k{n},a,{n}\n" for n in range(900)))
    assert pipelines.compute(job, records).table.equals(pipelines.compute(job, records, cache=False).table)


def test_what_compares_rows_sees_them_all(records, tight):
    measures = {"n": Count(), "share": pl.col("n") / pl.col("n").sum()}
    job = Job(name="shares", columns=COLUMNS, key="k", measures=measures | {"sd": Stdev("v")})
    assert same(job, records, 2 * tight).table["share"].sum() == pytest.approx(1)
    job = Job(name="last", columns=COLUMNS, key="k", measures=MEASURES, finish=lambda rows: rows.reverse().head(2))
    assert same(job, records, 2 * tight).table["k"].str.starts_with("k9").to_list() == [True, True]


@pytest.mark.parametrize("top", [None, 7])
def test_sort_and_top(records, tight, top):
    job = Job(name="many", columns=COLUMNS, key=["k", "g"], measures=MEASURES)
    rows = pipelines.compute(job, records, cache=False).table
    result = same(job, records, tight, sort=["n DESC", "sd"], top=top)
    wanted = rows.sort("n", "sd", descending=[True, False], nulls_last=True, maintain_order=True)
    assert result.table.equals(wanted.head(top or len(rows)))
    assert result.account.rows == len(result.table)


def test_sort_takes_numbers_in_text_by_value_and_names_a_wrong_column(folder):
    source = folder({"a.csv": "k,g,v\n10,a,1\nx,a,1\n9,a,1\n-1.5,a,1\n"})
    job = Job(name="hours", columns=COLUMNS, key="k", measures={"*": Count()})
    assert pipelines.compute(job, source, sort=["*", '"K" asc']).table["k"].to_list() == ["-1.5", "9", "10", "x"]
    assert pipelines.compute(job, source, top=2).table["k"].to_list() == ["-1.5", "10"]
    with pytest.raises(UsageError, match=r"no column 'kk'.*there are k, \*"):
        pipelines.compute(job, source, sort="kk desc")


def unnamed_files():
    links = (os.readlink(path) for path in Path("/proc/self/fd").iterdir() if path.exists())
    return [link for link in links if link.startswith(os.getcwd()) and link.endswith("(deleted)")]


@pytest.mark.skipif(not psutil.LINUX, reason="it looks in /proc")
def test_a_large_result_is_scanned_from_a_file_that_goes_with_it(records, tight, monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    job = Job(name="many", columns=COLUMNS, key=["k", "g"], measures=MEASURES)
    wanted, result = (pipelines.compute(job, records, cache=False, memory=memory) for memory in (None, tight))
    result.save(tmp_path / "saved")
    rows, result = result.scan(), None
    assert len(unnamed_files()) == 1
    for ask in (
        lambda r: r.head(400),
        lambda r: r.filter(pl.col("n") > 2).select("g").head(5),
        lambda r: r.select(pl.len()),
    ):
        assert ask(rows).collect().equals(ask(wanted.scan()).collect())
    assert Result.load(tmp_path / "saved").table.equals(wanted.table)
    del rows
    assert not unnamed_files()


def test_a_spool_with_nowhere_to_go(tmp_path):
    with pytest.raises(TransientError, match=r"cannot keep a large result in .*gone"):
        Spool(0, str(tmp_path / "gone")).put(pl.DataFrame({"n": [1]}))


def test_a_blocks_dictionaries_go_without_the_garbage_collector(records):
    gc.collect()
    gc.disable()
    try:
        before = sum(type(thing) is CellTable for thing in gc.get_objects())
        pipelines.compute(Job(name="few", columns=COLUMNS, key="k", measures=MEASURES), records, cache=False)
        assert sum(type(thing) is CellTable for thing in gc.get_objects()) == before
    finally:
        gc.enable()


@pytest.mark.parametrize("step", ["read", "finish"])
def test_a_panic_ends_the_run_with_a_message(records, step, monkeypatch):
    def panic(*_):
        raise pl.exceptions.PanicException("not yet implemented")

    if step == "read":
        monkeypatch.setattr("pipelines.execution.block_task.read_block", panic)
    job = Job(name="panics", columns=COLUMNS, measures={"n": Count("v")}, finish=panic)
    with pytest.raises(TallyflowError, match=f"{step}.*PanicException: not yet implemented"):
        pipelines.compute(job, records, cache=False)


@pytest.mark.parametrize("size", [0, 3, 20_000])
def test_an_input_that_is_cut_short_mid_run_ends_it(records, size, monkeypatch):
    path, read_block = records / "0.csv", block_task.read_block

    def cut_first(context):
        if context.block.start > 10_000:
            os.truncate(path, size)
        return read_block(context)

    monkeypatch.setattr(block_task, "read_block", cut_first)
    with pytest.raises(TallyflowError, match="changed while the run was reading it"):
        pipelines.compute(Job(name="cut", columns=COLUMNS, measures={"n": Count("v")}), path, block_size="2KB")


def test_a_block_that_never_starts_where_it_is_told_ends_the_run(records, monkeypatch):
    def astray(context):
        context.span.start, context.span.stop = 0, 5
        return ()

    monkeypatch.setattr(block_task, "read_block", astray)
    with pytest.raises(TallyflowError, match=r"0\.csv: it changed"):
        pipelines.compute(Job(name="cut", columns=COLUMNS, measures={"n": Count("v")}), records, block_size="8KB")
