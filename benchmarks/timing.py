"""How things are timed and compared."""

from __future__ import annotations

import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import polars as pl
from polars.testing import assert_frame_equal

ROUNDS = 5
_ENOUGH_SECONDS = 3

# A child's peak includes that of the process it was forked from, so a small one starts it.
_MEASURE = """
import os, subprocess, sys, time
began = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(os.waitstatus_to_exitcode(status))
"""


def race(runners: Mapping[str, Callable[[], object]]) -> dict[str, float]:
    """Each runner's median seconds over alternating runs. A slow one gets three runs, not five."""
    seconds: dict[str, list[float]] = {name: [] for name in runners}
    for done in range(ROUNDS):
        for name, run in runners.items():
            if done < 3 or sum(seconds[name]) < _ENOUGH_SECONDS:
                began = time.perf_counter()
                run()
                seconds[name].append(time.perf_counter() - began)
    return {name: statistics.median(times) for name, times in seconds.items()}


def check_equal(ours: pl.DataFrame, theirs: pl.DataFrame) -> None:
    """Text and whole numbers must be identical. Where a peer has floats, nine digits must be."""
    alike = [our.cast(their.dtype).alias(their.name) for our, their in zip(ours, theirs, strict=True)]
    assert_frame_equal(
        pl.DataFrame(alike), theirs.with_columns(pl.selectors.float().fill_nan(None)), rel_tol=1e-9, abs_tol=1e-12
    )


def cold(command: Sequence[object], rounds: int = 3, status: int = 0) -> tuple[float, float]:
    """A new process's median seconds and peak megabytes."""
    runs = []
    for _ in range(rounds):
        done = subprocess.run([sys.executable, "-c", _MEASURE, *map(str, command)], capture_output=True, text=True)
        if done.returncode != status or "Traceback" in done.stderr:
            raise RuntimeError(done.stderr)
        runs.append([float(figure) for figure in done.stdout.split()])
    seconds, megabytes = map(statistics.median, zip(*runs, strict=True))
    return seconds, megabytes


def cold_run(
    job: object, folder: Path, rounds: int = 3, flags: Sequence[str] = (), status: int = 0
) -> tuple[float, float]:
    """`cold` for the whole `tallyflow run`, which publishes its output."""
    with tempfile.TemporaryDirectory() as scratch:
        program = Path(sys.executable).with_name("tallyflow")
        return cold([program, "run", job, folder, "--no-cache", "--output", f"{scratch}/out", *flags], rounds, status)


def row(*cells: object) -> None:
    """A row of a Markdown table."""
    print("|", " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells), "|", flush=True)


def header(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")
