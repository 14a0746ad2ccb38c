import mmap
import os
import shutil
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import polars as pl
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule, run_state_machine_as_test

import pipelines
from pipelines import Count, Job, Max, Median, Number, Sum, TallyflowError, Text
from pipelines.execution import cache
from pipelines.formats.lookups import make_plan
from pipelines.model.options import Options
from pipelines.sources.storage import Storage

COLUMNS = {"name": Text(), "score": Number()}
JOBS = [
    "average",
    Job(name="mine", columns=COLUMNS, key="name", measures={"x": Sum("score")}),
    Job(name="mine", columns=COLUMNS, key="name", measures={"x": Max("score")}),
    Job(name="mine", columns=COLUMNS, key="file", measures={"x": Median("score"), "n": Count()}),
    Job(name="mine", columns=COLUMNS, where=pl.col("score") > 15, measures={"x": Sum("score")}),
    Job(name="mine", columns=COLUMNS, where=pl.col("score") > 25, measures={"x": Sum("score")}),
]
OPTIONS = [{"max_rejects": 99}, {"max_rejects": 1}, {"max_rejects": 99, "totals": "keep"}, {"block_size": 12}]
lines = st.sampled_from(["ann 10", "Ann 20", "bob 30", "cyd .5", "bob NA", "bob ??", "Total 7"])
contents = st.lists(lines, max_size=4).map(lambda lines: "".join(f"{line}\n" for line in ["dee 40", *lines]))
names = st.sampled_from(["a", "b", "c", "d"])


@pytest.fixture(autouse=True)
def entries(tmp_path):
    (tmp_path / "tallyflow.toml").write_text('cache = "cache"\n')
    return lambda: sorted((tmp_path / "cache").glob("*.zip"))


def settle():
    """A file that may still change within its time stamp is not cached."""
    time.sleep(0.025)


def outcome(job, folder, **options):
    try:
        result = pipelines.compute(job, folder, **options)
    except TallyflowError as failure:
        return str(failure), 0
    files = [{**file, "reused": None} for file in result.summary["files"]]
    account = [result.summary[name] for name in ("records", "missing", "notes", "merged")]
    return (result.table.rows(), result.table.schema, result.rejects.rows(), files, account), result.summary["reused"][
        "files"
    ]


def test_a_cached_run_always_equals_a_fresh_one(entries):
    reused = []

    class Folder(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder, self.job, self.options = Path(tempfile.mkdtemp(dir=".")), JOBS[0], OPTIONS[0]
            (self.folder / "first").write_text("eve 50\n")

        def some_file(self, data):
            return data.draw(st.sampled_from(sorted(self.folder.iterdir(), key=str)))

        @rule(name=names, text=contents)
        def write(self, name, text):
            (self.folder / name).write_text(text)

        @rule(data=st.data())
        def edit_keeping_size_and_mtime(self, data):
            before = (path := self.some_file(data)).stat()
            path.write_text(path.read_text().translate(str.maketrans("0123", "1230")))
            os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))

        @rule(data=st.data(), name=names)
        def rename(self, data, name):
            self.some_file(data).rename(self.folder / name)

        @precondition(lambda self: len(os.listdir(self.folder)) > 1)
        @rule(data=st.data())
        def delete(self, data):
            self.some_file(data).unlink()

        @rule(job=st.sampled_from(JOBS), options=st.sampled_from(OPTIONS))
        def change_the_job(self, job, options):
            self.job, self.options = job, options

        @rule(place=st.floats(0, 0.99), cut=st.booleans())
        def damage_entries(self, place, cut):
            for entry in sorted(Path("cache").glob("*.*"))[::3]:
                content = bytearray(entry.read_bytes() or b"?")
                content[int(place * len(content))] ^= 1
                entry.write_bytes(content[: int(place * len(content))] if cut else content)

        @rule()
        def delete_the_cache(self):
            shutil.rmtree("cache", ignore_errors=True)

        @invariant()
        def answers_agree(self):
            settle()
            cached, files_reused = outcome(self.job, self.folder, **self.options)
            assert cached == outcome(self.job, self.folder, cache=False, **self.options)[0]
            reused.append(files_reused)

    run_state_machine_as_test(Folder, settings=settings(max_examples=8, stateful_step_count=16))
    assert sum(map(bool, reused)) > len(reused) / 10


def test_a_rerun_reads_only_what_is_new(folder):
    source = folder({f"{n}.txt": f"ann {n}\n" for n in range(5)})
    settle()
    assert outcome("average", source)[1] == 0
    (source / "new.txt").write_text("ann 20\n")
    (source / "0.txt").write_text("ann 6\n")
    result = pipelines.compute("average", source)
    assert result.table["mean"].to_list() == [6]
    assert [Path(file["path"]).name for file in result.summary["files"] if not file["reused"]] == ["0.txt", "new.txt"]


def test_an_edit_straight_after_a_run_is_seen(folder):
    source = folder({"a": "1\n"})
    for odd in range(1, 10, 2):
        (source / "a").write_text(f"{odd}\n")
        assert pipelines.compute("even_odd", source).table["sum"].to_list() == [odd]


def test_another_engine_reuses_nothing(folder, monkeypatch):
    source = folder({"a": "1\n"})
    settle()
    assert [outcome("even_odd", source)[1] for _ in range(2)] == [0, 1]
    monkeypatch.setattr(cache, "engine_version", lambda: "next")
    assert outcome("even_odd", source)[1] == 0


def test_python_callables_are_not_cached(folder, entries):
    doubled = pl.col("score").map_elements(lambda score: float(score) * 2, return_dtype=pl.Float64)
    source = folder({"a": "ann 1\n"})
    settle()
    assert pipelines.compute(Job(name="mine", columns=COLUMNS, measures={"x": Sum(doubled)}), source).table.item() == 2
    assert not entries()


def test_the_cache_is_bounded(folder, entries, monkeypatch):
    monkeypatch.setattr(cache, "MOST_ENTRIES", 3)
    sources = [folder({"a": f"{n}\n"}) for n in range(6)]
    settle()
    for source in sources:
        pipelines.compute("even_odd", source)
    assert len(entries()) == 3
    assert outcome("even_odd", sources[-1])[1] == 1
    monkeypatch.setattr(cache, "MOST_BYTES", sum(f.stat().st_size for f in Path("cache").iterdir()) // 2)
    pipelines.compute("even_odd", sources[0])
    assert len(entries()) == 1


def test_runs_at_once_share_a_cache(folder):
    source = folder({f"{n}.txt": f"ann {n}\nbob {2 * n}\n" for n in range(9)})
    settle()
    with ThreadPoolExecutor(4) as pool:
        means = pool.map(lambda _: pipelines.compute("average", source).table["mean"].to_list(), range(12))
    assert list(means) == [[4, 8]] * 12


def test_a_cache_that_cannot_be_written_costs_only_time(folder, caplog):
    Path("cache").write_text("a file in its place")
    source = folder({"a": "3\n"})
    settle()
    assert pipelines.compute("even_odd", source).table["sum"].to_list() == [3]
    assert "without the cache" in caplog.text


def test_workers_that_see_another_folder_go_on_without_it(folder, entries, monkeypatch):
    source = folder({"a": "1\n", "b": "3\n"})
    settle()
    pipelines.compute("even_odd", source)
    Path("theirs").mkdir()
    monkeypatch.setattr(cache, "Shelf", lambda location, *rest, real=cache.Shelf: real("theirs", *rest))
    result = pipelines.compute("even_odd", source)
    assert (result.table["sum"].to_list(), result.summary["reused"]["files"]) == ([4], 0)
    assert "the workers cannot write to the cache" in result.summary["notes"][-1]
    assert not os.listdir("theirs")


def test_many_keys_are_kept_bucket_by_bucket(folder):
    source = folder({f"{part}.csv": "".join(f"k{n},{part}\n" for n in range(3000)) for part in (1, 2)})
    settle()
    pipelines.compute("average", source, memory="4MB")
    assert len(list(Path("cache").glob("*-run-*.part"))) > 1
    (source / "6.csv").write_text("".join(f"k{n},6\n" for n in range(3000)))
    result = pipelines.compute("average", source)
    assert (result.table["mean"].to_list(), result.summary["reused"]["files"]) == ([3] * 3000, 2)


def test_the_fingerprint_follows_every_field_that_records_meet():
    def fingerprint(**fields):
        job = Job(**{"name": "mine", "columns": COLUMNS, "measures": {"x": Sum("score")}} | fields)
        return cache.fingerprint(make_plan(job, Options(), Storage()))

    changes = [{}, {"key": "name"}, {"totals": "skip"}, {"label": "name"}, {"positional": False}]
    changes += [{"columns": COLUMNS | {"score": Number(missing=[word])}} for word in "ab"]
    # These differ only where an expression's own repr is cut short.
    changes += [{"where": pl.col("name").is_in([*map(str, range(50)), word, *"xyz"])} for word in "ab"]
    assert len({fingerprint(**change) for change in changes}) == len(changes)
    assert fingerprint(name="other", finish=lambda table: table) == fingerprint()


def test_an_edit_through_a_memory_map_is_seen(folder):
    source = folder({"a": "1\n", "b": "2\n"})
    with (source / "a").open("r+b") as file:
        mapped = mmap.mmap(file.fileno(), 0)
    with mapped:
        for digit in "357":
            mapped[0] = ord(digit)
            settle()
            assert pipelines.compute("even_odd", source).table["sum"].to_list() == [2, int(digit)]
