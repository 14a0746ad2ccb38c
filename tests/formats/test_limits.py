"""Huge and senseless input ends soon, with its cause, in memory that does not grow with it."""

import gzip
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from pipelines import limits
from pipelines.formats.scanning.scanner import TAIL_BYTES

MB = 2**20
# Twice as much text as memory, so a run that held its input would show.
MEMORY_MB, TEXT_MB = 512, 1024
# The peak survives exec, so the command gets a parent that is small.
MEASURE = """
import resource, subprocess, sys
status = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, timeout=240).returncode
print(status, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss >> (20 if sys.platform == "darwin" else 10))
"""
LONG_ROW = "Ada," + "x" * 1019 + ",3\n"


def save(name, *parts):
    """Each part is text and how often it is repeated. A gzip repeats a member, which takes little disk."""
    with open(name, "wb") as file:
        for text, count in parts:
            data = text.encode() if isinstance(text, str) else text
            file.writelines([gzip.compress(data) if name.endswith(".gz") else data] * count)
    return name


def capped(job, source, *flags, memory_mb=MEMORY_MB):
    """The command's status and what it said. It gets two threads on any machine."""
    line = [Path(sys.executable).with_name("tallyflow"), "run", job, source, "--output", "out", "--no-cache", *flags]
    two_cores = {"preexec_fn": _use_two_cores} if hasattr(os, "sched_setaffinity") else {}
    done = subprocess.run([sys.executable, "-c", MEASURE, *line], capture_output=True, text=True, **two_cores)
    assert "Traceback" not in done.stderr, done.stderr
    status, peak_mb = map(int, done.stdout.split())
    assert peak_mb < memory_mb
    return status, " ".join(done.stderr.split())


def _use_two_cores():
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])


REFUSED = {
    "a small gzip of one 2 GB line": ("a.gz", [("x" * MB, 2048)], "a.gz:1: the record that starts here is longer"),
    "a line without end lower down": ("a.txt", [("Ada 1\n", 9), ("x" * MB, 40)], "a.txt:10: the record that starts"),
    "an unclosed quote on top": ("a.gz", [('Al,1\n"', 1), ("Ada,1\n" * MB, 340)], "A quote in it is never closed"),
    "a million columns": ("a.csv", [("c," * 10**6 + "name,score\n", 3)], "limit of 100,000 columns"),
    "a binary file": ("a.bin", [(Random(0).randbytes(MB), 20)], "binary"),
    "only line ends": ("a.gz", [("\n" * MB, 2048)], "no record starts within the limit"),
    "a word and then line ends": ("a.gz", [("Spring\n", 1), ("\n" * MB, 2048)], "a.gz:1: 'Spring' is neither"),
    "a million digits": ("a.txt", [(f"Ada {'7' * 10**6}\nBo 1e999999999\n", 1)], "no float either 2 bad records"),
}


@pytest.mark.parametrize(("name", "parts", "words"), REFUSED.values(), ids=REFUSED)
def test_refused_within_the_cap(name, parts, words):
    status, said = capped("average", save(name, *parts))
    assert status == 1
    assert words in said


@pytest.mark.parametrize(("budget", "name"), [("0", "Ada"), ("1%", "Ada"), ("1%", "A" * 600)], ids=["0", "1%", "long"])
def test_ten_million_bad_lines_are_not_all_read(budget, name):
    source = save("a.gz", ("Ada,1\n", 1), (f"{name},not a score\n" * 10**4, 1000))
    status, said = capped("average", source, "--max-rejects", budget, memory_mb=2 * MEMORY_MB)
    assert status == 1
    assert "a.gz:2: score 'not a score' is not a number" in said
    assert "at least" in said


@pytest.mark.parametrize(
    ("rows", "encoding"),
    [
        (LONG_ROW * 1023 + "a name that is long,,no score at all\n", "utf-8"),
        (LONG_ROW * 1024, "utf-16-le"),
        (('Ada,"' + "Bo,x,0\n" * 145 + '",3\n') * 1024, "utf-8"),
    ],
    ids=["gzip with rejects all through it", "UTF-16", "quoted line breaks"],
)
def test_no_input_is_held_whole(rows, encoding):
    source = save("a.gz", ("name,remark,score\n".encode(encoding), 1), (rows.encode(encoding), TEXT_MB))
    status, said = capped("average", source, "--encoding", encoding, "--max-rejects", "1%")
    assert status == 0, said
    assert Path("out/part-r-00000").read_text() == "Ada\t3\n"


def test_one_line_of_numbers_may_be_longer_than_a_record():
    megabytes = 2 * limits.RECORD_BYTES // MB
    assert capped("even_odd", save("a.txt", ("12 3457 " * (MB // 8), megabytes)))[0] == 0
    count = megabytes * MB // 8
    assert Path("out/part-r-00000").read_text() == f"even\t{12 * count}\nodd\t{3457 * count}\n"


@pytest.mark.parametrize("above", ["", "Al,1\n"])
def test_the_longest_record_is_read_and_a_longer_one_is_not(compute, refusal, above):
    longest = "Ada,3".ljust(limits.RECORD_BYTES) + "\n"
    assert compute("average", above + longest).table["average"][0] == 3
    assert "limit of 16 MB" in refusal("average", above + " " * (TAIL_BYTES + 2) + longest)


def test_the_most_columns_and_digits_are_read(compute):
    unused, largest = "x," * (limits.COLUMNS - 1), 10**limits.DIGITS - 1
    assert compute("average", f"{unused[2:]}name,score\n{unused[2:]}Ada,3\n").table["average"].to_list() == [3]
    assert compute("even_odd", f"{largest}\n").table["sum"].to_list() == [largest]
