"""`pipelines.compute` on a warm default cluster."""

from __future__ import annotations

import functools
import os
import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from benchmarks import chart, data
from benchmarks.timing import ROUNDS, check_equal, header, race, row
from benchmarks.workloads import JOBS, OTHERS, SHAPES, UNTIDY, Workload


def _read_bytes(folder: Path) -> None:
    buffer = bytearray(2**19)
    for path in folder.iterdir():
        with path.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


def _beside_peers(works: list[Workload]) -> dict[str, dict[str, float]]:
    header("Work", "MB", "Tallyflow", "Polars", "DuckDB", "Dask bag", "`read()` alone", "Lead over the first peer")
    results, leads = {}, []
    for work in works:
        with data.just_landed(work.data.folder()) as folder:
            ours = work.ours(folder)
            for peer in work.peers.values():
                check_equal(ours, peer(folder))
            engines = {"Tallyflow": work.ours, **work.peers, "read": _read_bytes}
            results[work.data.name] = seconds = race({n: functools.partial(run, folder) for n, run in engines.items()})
        leads.append(seconds[next(iter(work.peers))] / seconds["Tallyflow"])
        shown = (seconds.get(name, "") for name in ("Tallyflow", "Polars", "DuckDB", "Dask bag", "read"))
        row(work.data.name, f"{work.data.megabytes:g}", *shown, f"{leads[-1]:.2f}x")
    print(f"\nGeometric mean {statistics.geometric_mean(leads):.2f}x, least {min(leads):.2f}x")
    return results


def scans() -> None:
    chart.write(_beside_peers(JOBS) | _beside_peers(SHAPES), data.HOME / "speed.svg")


def others() -> None:
    _beside_peers(OTHERS)


def untidy() -> None:
    header("Input", "MB/s", "Clean MB/s", "Share")
    for work, source in UNTIDY:
        seconds = race({d.name: functools.partial(work.ours, d.folder()) for d in (source, work.data)})
        speed, clean = (d.megabytes / seconds[d.name] for d in (source, work.data))
        row(source.name, round(speed), round(clean), speed / clean)


def reruns() -> None:
    """100 files that the cache has seen, and each time one more."""
    header("Rerun", "Tallyflow", "Polars, reading all", "Lead")
    for work in JOBS:
        files = 100 + ROUNDS
        source = replace(work.data, files=files, megabytes=work.data.megabytes * files / 100).folder()
        with tempfile.TemporaryDirectory(dir=data.HOME) as scratch:
            folder, waiting = Path(scratch, "input"), sorted(source.iterdir())
            folder.mkdir()
            os.environ["TALLYFLOW_HOME"] = scratch
            Path(scratch, "tallyflow.toml").write_text('cache = "cache"\n')
            ours, theirs = [], []
            for count in [100] + [1] * ROUNDS:
                for _ in range(count):
                    shutil.copy(waiting.pop(), folder)
                time.sleep(0.1)
                began = time.perf_counter()
                table = work.ours(folder, cache=True)
                between = time.perf_counter()
                answer = work.peers["Polars"](folder)
                ours, theirs = [*ours, between - began], [*theirs, time.perf_counter() - between]
                check_equal(table, answer)
            del os.environ["TALLYFLOW_HOME"]
        rerun, polars = statistics.median(ours[1:]), statistics.median(theirs[1:])
        row(work.data.name, f"{rerun:.3f}", polars, f"{polars / rerun:.1f}x")
