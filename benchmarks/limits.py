"""The whole command on huge and senseless inputs."""

from __future__ import annotations

import tempfile
from pathlib import Path
from random import Random

from benchmarks import data
from benchmarks.timing import cold_run, header, row
from tests.formats.test_limits import MB, save

_RECORDS = "Ada,1\n" * (MB // 6)
_BAD = [("Ada,1\n", 1), ("Ada,not a score\n" * 10**4, 1000)]
_TWO_LINES = '"Ada\nLund",1\n' * (MB // 13)
# The exit status, the file's name, its parts with their repeats, and any flags.
INPUTS = {
    "A gzip of 2 GB of records": (0, "a.gz", [(_RECORDS, 2048)]),
    "1 GB of UTF-16": (0, "a.txt", [(_RECORDS.encode("utf-16-le"), 512)], "--encoding", "utf-16-le"),
    "1 GB with quoted line breaks": (0, "a.csv", [(_TWO_LINES, 1024)]),
    "One line of 2 GB without a separator": (1, "a.txt", [("x" * MB, 2048)]),
    "A gzip of one line of 10 GB": (1, "a.gz", [("x" * MB, 10_240)]),
    "1 GB with an unclosed quote in line 2": (1, "a.csv", [('Al,1\n"', 1), (_RECORDS, 1024)]),
    "A million columns": (1, "a.csv", [("c," * 10**6 + "name,score\n", 3)]),
    "256 MB of random bytes": (1, "a.bin", [(Random(0).randbytes(MB), 256)]),
    "A million digits, and `1e999999999`": (1, "a.txt", [(f"Ada {'7' * 10**6}\nBo 1e999999999\n", 1)]),
    "Ten million bad lines": (1, "a.csv", _BAD),
    "The same with `--max-rejects 1%`": (1, "a.csv", _BAD, "--max-rejects", "1%"),
}


def limits() -> None:
    header("`average` on", "Outcome", "Seconds", "Peak MB")
    data.HOME.mkdir(parents=True, exist_ok=True)
    for what, (status, name, parts, *flags) in INPUTS.items():
        with tempfile.TemporaryDirectory(dir=data.HOME) as folder:
            seconds, peak = cold_run("average", Path(save(f"{folder}/{name}", *parts)), flags=flags, status=status)
        row(what, "stops" if status else "read", seconds, round(peak))
