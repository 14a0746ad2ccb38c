"""The order of changes in an object store, with a fault at each step. tests/sources runs the same on S3."""

import contextlib
import itertools
import json
import time

import fsspec
import pytest
from fsspec.implementations.memory import MemoryFileSystem

from pipelines.errors import TransientError
from pipelines.sinks import remote_lock as turns
from tests.sinks.results import publish, result_of

OUTPUT = "faulty://bucket/out"


class FaultyStore(MemoryFileSystem):
    """Calls `before_change` ahead of each write and delete."""

    protocol = "faulty"

    @classmethod
    def _strip_protocol(cls, path):
        return super()._strip_protocol(path.removeprefix("faulty://"))


def _watched(name):
    def change(self, *arguments, **options):
        self.before_change()
        return getattr(MemoryFileSystem, name)(self, *arguments, **options)

    return change


for name in ("put_file", "cp_file", "rm_file", "pipe_file"):
    setattr(FaultyStore, name, _watched(name))
fsspec.register_implementation("faulty", FaultyStore, clobber=True)


@pytest.fixture(autouse=True)
def store():
    FaultyStore.store, FaultyStore.pseudo_dirs = {}, [""]
    fail_at(())
    return FaultyStore()


def fail_at(failing, watch=lambda: None):
    steps = itertools.count()

    def before_change(_):
        watch()
        if next(steps) in failing:
            raise ConnectionError("the store went away")

    FaultyStore.before_change = before_change


def run(name, output=OUTPUT):
    rejects = [("a.csv", 1, "n", "bad", name)] * (name == "old")
    return publish(result_of({"key": [name], "n": [1]}, rejects=rejects, job=name), output)


def published():
    """Which run the output is from, or None if it has no _SUCCESS."""
    files = {path.removeprefix("/bucket/out/"): file.getvalue() for path, file in FaultyStore.store.items()}
    if "_SUCCESS" not in files:
        return None
    name = json.loads(files["_report/summary.json"])["job"]
    assert files["part-r-00000"] == f"{name}\t1\n".encode()
    assert all(name.encode() in files[f"_report/result.{form}"] for form in ("csv", "parquet"))
    assert f"<h1>{name}".encode() in files["_report/report.html"]
    assert ("_report/rejects.csv" in files) == (name == "old")
    return name


def expire_claims():
    for path, file in FaultyStore.store.items():
        if "/claims/" in path:
            file.modified = file.modified.replace(year=2000)


def test_one_failed_request_leaves_the_earlier_output():
    outcomes = []
    for step in range(45):
        fail_at(())
        expire_claims()
        run("old")
        fail_at([step], watch=published)
        try:
            outcomes.append(run("new") and "new")
        except TransientError:
            outcomes.append("old")
        assert published() == outcomes[-1]
    assert (outcomes[0], outcomes[-1]) == ("old", "new")


@pytest.mark.parametrize("earlier", [True, False])
def test_after_a_run_dies_the_next_one_recovers(store, earlier):
    seen = set()
    for step in range(45):
        store.store.clear()
        if earlier:
            run("old")
        fail_at(range(step, 1000))
        with contextlib.suppress(TransientError):
            run("new")
        states = [published()]
        expire_claims()
        fail_at((), watch=lambda states=states: states.append(published()))
        run("next")
        assert published() == "next"
        assert not [path for path in store.store if "_publishing" in path]
        assert not earlier or states[0] or "old" in states
        seen.add(states[0])
    assert seen == ({"old", None, "new"} if earlier else {None, "new"})


def test_a_claim_is_renewed_and_lapses_in_a_stall(store, monkeypatch):
    monkeypatch.setattr(turns, "LEASE_SECONDS", 1.0)
    with turns.turn(store, "/claims") as confirm:
        (claim,) = store.ls("/claims", detail=False)
        first = store.modified(claim)
        while store.modified(claim) == first:
            time.sleep(0.02)
        fail_at(range(1000))
        time.sleep(0.7)
        with pytest.raises(TransientError, match="stalled"):
            confirm()
