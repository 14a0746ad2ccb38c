"""Jobs that outgrow a worker's memory, on a real scheduler and workers. DuckDB checks each answer.

Run it alone with `python -m benchmarks.scale [ROW ...]`.
"""

from __future__ import annotations

import contextlib
import filecmp
import json
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import duckdb
import psutil
from distributed import Client

from benchmarks.data import HOME, SEED
from benchmarks.timing import cold, header, row
from benchmarks.workloads import SCALE

_PROGRAMS = Path(sys.executable).parent
_LOOPBACK = ["--host=127.0.0.1", "--no-dashboard", "--dashboard-address=127.0.0.1:0"]
_WORKERS, _WORKER_MEMORY = 4, "1GB"
_COUNT_AND_SUM = ("--count", "--sum", "v"), "count(*), sum(v)"
_VALUES = ("--median", "v", "--distinct", "v"), "median(v), count(DISTINCT v)"


@dataclass(frozen=True)
class Work:
    """`rows` rows, numbered `n`, with a `key` and a `value` in SQL. In `key`, `rows` stands for their count."""

    title: str
    rows: int
    key: str
    value: str
    measures: tuple[tuple[str, ...], str]
    files: int = 1
    memory: str | None = None  # for the default cluster, in place of the workers

    def folder(self) -> Path:
        rows, files = int(self.rows * SCALE), max(1, int(self.files * SCALE))
        folder = HOME / f"scale-{rows}-{self.title.replace(' ', '-').replace(',', '')}-{SEED}"
        if not folder.exists():
            shutil.rmtree(unfinished := folder.with_name(f"{folder.name}-unfinished"), ignore_errors=True)
            unfinished.mkdir(parents=True)
            key, whole = self.key.replace("rows", str(rows)), unfinished / "0.csv"
            duckdb.sql(f"COPY (SELECT 'k' || ({key}) AS k, {self.value} AS v FROM range({rows}) t(n)) TO '{whole}'")
            if files > 1:
                heading, *lines = whole.read_text().splitlines(keepends=True)
                for at in range(files):
                    (unfinished / f"{at}.csv").write_text(heading + "".join(lines[at::files]))
            unfinished.rename(folder)
        return folder


_SCATTERED = f"(n * 2654435761 + {SEED})"  # takes each remainder equally often, in no order
WORKS = {
    "keys": Work("20M keys", 40_000_000, f"{_SCATTERED} % (rows // 2)", "n % 1000", _COUNT_AND_SUM),
    "values": Work("40M values", 40_000_000, "hash(n) % 500", f"{_SCATTERED} % 1000000007", _VALUES),
    "skew": Work("one key has half", 40_000_000, f"n % 2 * ({_SCATTERED} % rows)", "n % 1000", _COUNT_AND_SUM),
    "skewed-values": Work(
        "one key has half the values", 40_000_000, "n % 2 * (hash(n) % 500)", f"{_SCATTERED} % 1000000007", _VALUES
    ),
    "files": Work("100,000 files", 4_000_000, "hash(n) % 100000", "n % 1000", _COUNT_AND_SUM, files=100_000),
    "10M": Work("10M keys in 4GB", 10_000_000, f"{_SCATTERED} % rows", "n % 1000", _COUNT_AND_SUM, memory="4GB"),
    "100M": Work("100M keys in 4GB", 100_000_000, f"{_SCATTERED} % rows", "n % 1000", _COUNT_AND_SUM, memory="4GB"),
}


@dataclass
class _Cluster:
    client: Client
    scheduler_peak: int = 0
    worker_peak: int = 0


@contextlib.contextmanager
def _cluster(scratch: Path) -> Iterator[_Cluster]:
    with contextlib.ExitStack() as stack:

        def start(*words: str) -> psutil.Process:
            process = subprocess.Popen([_PROGRAMS / "dask", *words, *_LOOPBACK], stderr=log)
            stack.callback(process.wait)
            stack.callback(process.terminate)
            return psutil.Process(process.pid)

        log, card = stack.enter_context((HOME / "scale.log").open("w")), scratch / "scheduler.json"
        scheduler = start("scheduler", "--port=0", f"--scheduler-file={card}")
        while not (card.exists() and card.read_text().endswith("}")):
            time.sleep(0.1)
        address = json.loads(card.read_text())["address"]
        limits = [f"--nworkers={_WORKERS}", "--nthreads=1", f"--memory-limit={_WORKER_MEMORY}"]
        nannies = start(
            "worker", address, *limits, f"--local-directory={scratch}", "--preload=pipelines.execution.graph"
        )
        cluster = _Cluster(stack.enter_context(Client(address, set_as_default=False)))
        cluster.client.wait_for_workers(_WORKERS, timeout=300)
        done = threading.Event()

        def watch() -> None:
            while not done.wait(0.1):
                with contextlib.suppress(psutil.Error):
                    cluster.scheduler_peak = max(cluster.scheduler_peak, scheduler.memory_info().rss)
                    cluster.worker_peak = max(cluster.worker_peak, *(w.memory_info().rss for w in nannies.children()))

        threading.Thread(target=watch, daemon=True).start()
        stack.callback(done.set)
        yield cluster


def _duckdb_seconds(work: Work, part: Path) -> float:
    """Has DuckDB write the same sorted file within 4 GB, and compares the two."""
    theirs = part.with_name("duckdb.tsv")
    with duckdb.connect(config={"memory_limit": "4GB", "temp_directory": str(part.with_name("spill"))}) as database:
        source = (
            f"read_csv('{work.folder()}/*.csv', columns={{k: 'TEXT', v: 'BIGINT'}}, header=true, auto_detect=false)"
        )
        began = time.perf_counter()
        query = f"SELECT k, {work.measures[1]} FROM {source} GROUP BY k ORDER BY k"
        database.sql(f"COPY ({query}) TO '{theirs}' (HEADER false, DELIMITER '\t')")
        seconds = time.perf_counter() - began
    if filecmp.cmp(part, theirs, shallow=False):
        return seconds
    with part.open("rb") as ours, theirs.open("rb") as right:
        for our_line, their_line in zip(ours, right, strict=True):
            if our_line != their_line and our_line != their_line.replace(b".0\t", b"\t"):
                raise AssertionError(f"{work.title}: {our_line!r}, where DuckDB has {their_line!r}")
    return seconds


def scale(*names: str) -> None:
    header("Work", "Seconds", "DuckDB in 4 GB", "Client MB", "Scheduler MB", "Largest worker MB", "Workers restarted")
    for work in (WORKS[name] for name in names or WORKS):
        with tempfile.TemporaryDirectory(dir=work.folder().parent) as scratch:
            command = [_PROGRAMS / "tallyflow", "group", work.folder(), "--by", "k", *work.measures[0]]
            command += ["--no-cache", "--output", f"{scratch}/out"]
            if work.memory:
                (seconds, peak), others = cold([*command, "--memory", work.memory], 1), ["", "", ""]
            else:
                with _cluster(Path(scratch)) as cluster:
                    before = set(cluster.client.nthreads())
                    seconds, peak = cold([*command, "--scheduler", cluster.client.scheduler.address], 1)
                    restarted = len(before - set(cluster.client.nthreads()))
                    others = [str(cluster.scheduler_peak >> 20), str(cluster.worker_peak >> 20), str(restarted)]
            row(work.title, seconds, _duckdb_seconds(work, Path(scratch, "out/part-r-00000")), round(peak), *others)


if __name__ == "__main__":
    scale(*sys.argv[1:])
