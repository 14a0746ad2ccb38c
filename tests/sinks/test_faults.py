"""Real processes that are killed, race each other, or run out of room while they publish."""

import itertools
import json
import os
import random
import signal
import subprocess
import sys
import time
from pathlib import Path

import polars as pl
import pytest

import pipelines
from tests.sinks.results import csv_rows, snapshot
from tests.sources.namespaces import TALLYFLOW, isolated, needs_namespaces

ROOT = Path("include/output/average")
FILES = {"_SUCCESS", "part-r-00000"} | {
    f"_report/{name}" for name in ("report.html", "result.csv", "result.parquet", "summary.json")
}


@pytest.fixture(scope="module")
def forked():
    """Runs commands at the same time, and gives each one's outcome."""
    script = [sys.executable, "-P", Path(__file__).with_name("forking.py")]
    with subprocess.Popen(script, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:

        def run(*orders):
            print(json.dumps([order | {"cwd": os.getcwd()} for order in orders]), file=server.stdin, flush=True)
            return json.loads(server.stdout.readline())

        yield run


@pytest.fixture(autouse=True)
def scores(private_workspace):
    """N.txt gives the score N. They are in the cache, so that a forked run goes straight to publishing."""
    for score in range(4):
        Path(f"{score}.txt").write_text("".join(f"name{key} {score}\n" for key in range(300)))
    time.sleep(0.05)  # a file is cached only once the clock has moved on
    for score in range(4):
        pipelines.compute("average", [f"{score}.txt"])


def order(score, output="out", **faults):
    return {"words": ["run", "average", f"{score}.txt", *["--output", output] * bool(output)], **faults}


def score_in(output):
    """The score of a folder that is complete and from one run."""
    files = snapshot(output)
    assert set(files) == FILES
    (source,) = json.loads(files["_report/summary.json"])["inputs"]
    score = source.removesuffix(".txt")
    assert [line.split("\t")[1] for line in files["part-r-00000"].decode().splitlines()] == [score] * 300
    assert [row[1] for row in csv_rows(f"{output}/_report/result.csv")[1:]] == [score] * 300
    assert pl.read_parquet(files["_report/result.parquet"])["average"].to_list() == [int(score)] * 300
    assert source.encode() in files["_report/report.html"]
    assert files["_report/report.html"].endswith(b"</html>")
    return int(score)


def leftovers(folder="."):
    return list(Path(folder).glob(".*"))


def test_killed_at_100_random_moments(forked):
    chance, old, littered = random.Random(7), 0, 0
    seconds = min(forked(order(old))[0]["seconds"] for _ in range(3))
    for _ in range(100):
        new = (old + 1) % 4
        (outcome,) = forked(order(new, kill_after=chance.uniform(0, 1.2 * seconds)))
        found = score_in("out")
        assert found == new or (found, outcome["status"]) == (old, -signal.SIGKILL)
        old, littered = found, littered + bool(leftovers())
    assert littered
    assert forked(order(3))[0]["status"] == 0
    assert (score_in("out"), leftovers()) == (3, [])


@pytest.mark.parametrize("exchange", [True, False], ids=["one exchange", "two renames"])
def test_killed_before_each_step(forked, exchange):
    seen = set()
    for step in itertools.count():
        pipelines.run("average", ["0.txt"], output="out")
        assert not leftovers()
        if forked(order(1, kill_at_step=step, exchange=exchange))[0]["status"] == 0:
            break
        if not exchange and not Path("out").exists():
            pipelines.run("average", ["2.txt"], output="neighbour")
            assert score_in("out") == 0
            seen.add("put back")
        seen.add(score_in("out"))
    assert seen == ({0, 1} if exchange else {0, 1, "put back"})


def test_killed_before_each_step_under_an_output_root(forked):
    Path("tallyflow.toml").write_text("[jobs.average]\nkeep = 1\n")
    for step in itertools.count():
        pipelines.run("average", ["0.txt"])
        assert len(os.listdir(ROOT)) == 2
        (outcome,) = forked(order(1, None, kill_at_step=step))
        assert {score_in(run) for run in [ROOT / "latest", *ROOT.glob("2*")]} <= {0, 1}
        if outcome["status"] == 0:
            break
    assert step > 20
    assert score_in(ROOT / "latest") == 1


@pytest.mark.parametrize("exchange", [True, False], ids=["one exchange", "two renames"])
def test_runs_into_one_output_all_succeed(forked, exchange):
    for _ in range(5):
        outcomes = forked(*(order(score, exchange=exchange) for score in range(4)))
        assert [outcome["status"] for outcome in outcomes] == [0] * 4, outcomes
        assert score_in("out") in range(4)
        assert not leftovers()


def test_runs_into_one_root_each_get_a_folder(forked):
    forked(*(order(score, None) for score in range(4)))
    runs = sorted(ROOT.glob("2*"))
    assert sorted(map(score_in, runs)) == [0, 1, 2, 3]
    assert os.readlink(ROOT / "latest") == runs[-1].name


@pytest.mark.parametrize("file_bytes", [100, 4000, 20000])
def test_a_write_that_fails_half_way(forked, file_bytes):
    forked(order(0))
    (outcome,) = forked(order(1, file_bytes=file_bytes))
    assert (outcome["status"], outcome["errors"].startswith("error: cannot publish to out: File too large")) == (
        1,
        True,
    )
    assert (score_in("out"), leftovers()) == (0, [])


@needs_namespaces
def test_a_full_disk_a_mount_point_and_a_read_only_disk():
    pipelines.run("average", ["0.txt"], output="earlier")
    Path("disk").mkdir()
    script = f"""
        mount -t tmpfs -o size=256k none disk
        run() {{ {TALLYFLOW} run average 1.txt --output $1 2>&1; echo "status $?"; }}
        run disk
        cp -r earlier disk/out
        cat /dev/zero > disk/filler
        truncate -s -20k disk/filler
        run disk/out
        mount -o remount,ro disk
        run disk/out
        cp -r disk after
    """
    said = subprocess.run(isolated(script), capture_output=True, text=True).stdout.splitlines()
    assert said[1::2] == ["status 2", "status 1", "status 2"], said
    assert "is a mount point" in said[0]
    assert "No space left on device" in said[2]
    assert "is read-only" in said[4]
    assert (score_in("after/out"), leftovers("after")) == (0, [])
