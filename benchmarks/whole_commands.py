"""Whole commands, each in a new process: start-up, memory and growth."""

from __future__ import annotations

import functools
import os
import shutil
import sys
from dataclasses import replace
from pathlib import Path

from distributed import Client

from benchmarks import data
from benchmarks.data import Data
from benchmarks.timing import cold, cold_run, header, race, row
from benchmarks.workloads import GB, JOBS, SCALE, SCORES


def commands() -> None:
    imports = [sys.executable, "-c", "import polars, numba, distributed"]
    sample = Path(__file__).parent.parent / "include/data/average"
    seconds = race({"imports": lambda: cold(imports, 1), "sample": lambda: cold_run("average", sample, 1)})
    print(f"\nThe sample: {seconds['sample']:.2f} s, {seconds['sample'] / seconds['imports']:.2f}x the three imports")
    header("Job", "Whole command", "Peak MB", "Polars' peak MB")
    for number, work in enumerate(JOBS):
        with data.just_landed(work.data.folder()) as folder:
            took, peak = cold_run(work.job, folder)
        peer = f"from benchmarks.workloads import JOBS; w = JOBS[{number}]; w.peers['Polars'](w.data.folder())"
        row(work.data.name, took, round(peak), round(cold([sys.executable, "-c", peer], 1)[1]))


def workers() -> None:
    header("Job", "1 worker process", "2 worker processes", "Gain")
    settings = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with Client(n_workers=1, **settings) as one, Client(n_workers=2, **settings) as two:
        for work in JOBS:
            placed = (replace(work, options={"scheduler": client.scheduler.address}) for client in (one, two))
            with data.just_landed(work.data.folder()) as folder:
                seconds = race({str(n): functools.partial(w.ours, folder) for n, w in enumerate(placed, 1)})
            row(work.data.name, seconds["1"], seconds["2"], f"{seconds['1'] / seconds['2']:.2f}x")


def growth() -> None:
    header("`average` on", "Seconds", "Peak MB", "A tenth: seconds", "Peak MB", "Time grows")
    keys, files = int(20_000_000 * SCALE), int(100_000 * SCALE)
    pairs = {
        f"{GB / 100:g} GB": (replace(SCORES, megabytes=10 * GB), SCORES),
        f"{keys:,} keys": tuple(
            Data("keys", data.distinct_keys, n * data.KEY_ROW_BYTES / data.MB) for n in (keys, keys / 10)
        ),
        f"{files:,} files": tuple(Data("files", data.scores, n / 1000, files=n) for n in (files, files // 10)),
    }
    for name, sources in pairs.items():
        (took, peak), (tenth_took, tenth_peak) = (cold_run("average", source.folder()) for source in sources)
        row(name, took, round(peak), tenth_took, round(tenth_peak), f"{took / tenth_took:.1f}x")
        shutil.rmtree(sources[0].folder())
        os.sync()
