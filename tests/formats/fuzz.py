"""Fuzzes the scanner against the oracle, with every load checked: python -m tests.formats.fuzz --seconds 60

A finding is printed with the seed that repeats it: --seed SEED --cases 1
"""

import os

if __name__ == "__main__":
    os.environ["NUMBA_BOUNDSCHECK"] = "1"  # before numba is imported

import argparse
import contextlib
import itertools
import re
import sys
import tempfile
import time
import traceback
from dataclasses import replace
from fractions import Fraction
from pathlib import Path
from random import Random

import numpy as np

from pipelines import Count, Job, Text
from pipelines.errors import InputError, TooManyDigitsError
from pipelines.formats.agreement import Evidence
from pipelines.formats.binding import Binder
from pipelines.formats.delimited.first_lines import Head, HeadTooShortError
from pipelines.formats.delimited.layout import settle
from pipelines.formats.scanning.dialect import Dialect, Splitting, byte_kinds, watch_for
from pipelines.kernels.cuts import MARGIN, count_lines
from pipelines.kernels.numbers import PLAIN_DIGITS
from pipelines.kernels.plain_numbers import NumberConverter
from pipelines.kernels.records import FIRST, HEADER, KIND, LISTED_SIZE, MAY_SAY_TOTAL, WRONG_WIDTH, find_records
from pipelines.model.options import Options
from pipelines.values.cells import Cells
from pipelines.values.column_reader import ColumnReader
from pipelines.values.decimal_marks import EITHER_MARK
from tests.formats import oracle, table_oracle
from tests.formats.scanning import form_of, plan_for, read_file, small_buffers
from tests.formats.tables import JOBS, random_table

PIECES = [
    *(bytes([byte]) for byte in b'"",,;|\t  \n\n\r.-+e*0159a\0\x1a\xff\xc3'),
    *(b"\r\n", b'""', b'","', b'"\n"', oracle.BOM, b"Total", b"grand total", b"name", b"score", b"NA", b"1,234"),
    *(b"12345678", b"9" * 18, b"1.234", b"x" * 61, b" " * 63, "\xa0".encode(), "合计".encode(), b"sep=;\n"),
    *(b"\n\n", b"# ", b"\\", b" Total", b"Total: x", b"Sum", b"see the notes", b"(2 rows)", b"$"),
]


def noise(random, most):
    return b"".join(random.choices(PIECES, [random.random() ** 3 for _ in PIECES], k=random.randrange(most)))


def mutated(random, data):
    for _ in range(random.choice([1, 1, 2, 8])):
        at, other = random.randrange(len(data) + 1), random.randrange(len(data) + 1)
        new = random.choice([b"", random.choice(PIECES), noise(random, 6), random.randbytes(2), data[other:][:40]])
        data = data[:at] + new + data[at + random.choice([0, 0, 1, 1, 5, 50]) :]
    return data


def check_kernels(data, splitting):
    """Every kernel on buffers that have no byte to spare, so that a stray read or write is an IndexError."""
    data = b"\0" * MARGIN + data + b"\n"
    text, cuts = np.frombuffer(data + bytes(MARGIN), np.uint8), np.empty(len(data), np.int32)
    spans, opened = [], -1
    try:
        spans.extend(oracle.cell_spans(data, MARGIN, splitting.separator, splitting.blanks, bool(splitting.quote)))
    except oracle.UnclosedQuoteError as problem:
        (opened,) = problem.args
    last, _, found_open, *_ = splitting.find_cuts(text, MARGIN, len(data), cuts)
    cuts = cuts[: last + 1].copy()
    assert (cuts[1:].tolist(), found_open) == ([end for _, end, _ in spans], opened)
    assert count_lines(text, MARGIN, len(data)) == oracle.line_of(data, len(data)) - 1
    cells = [data[start:end] for start, end, _ in spans]
    every_cell = Cells(text, cuts, np.arange(last, dtype=np.int32), 0, True)
    _check_numbers(every_cell, cells)
    _check_text(every_cell, cells)
    if not splitting.many and splitting.quote:
        _check_records(text, cuts, splitting, cells, [0, *(at for at, span in enumerate(spans, 1) if span[2])])


def _check_numbers(every_cell, cells):
    for mark, marks_as_points in {".": b".?", ",": b"?.", EITHER_MARK: b"??"}.items():
        ((digits, places, others, _),) = NumberConverter().convert(*every_cell[:3], [0], mark)
        left = set(others.tolist())
        for row, cell in enumerate(cells):
            spelt = b"" if cell.startswith(oracle.BOM) else oracle.bare(cell)
            spelt = spelt.translate(bytes.maketrans(b".,", marks_as_points))
            plain = re.fullmatch(rb"[-+]?\d*\.?\d*", spelt) and 0 < len(re.findall(rb"\d", spelt)) <= PLAIN_DIGITS
            found = None if row in left else Fraction(int(digits[row]), 10 ** int(places[row]))
            assert found == (Fraction(spelt.decode()) if plain else None), cell


def _check_text(every_cell, cells):
    coded, reasons, _ = ColumnReader(Text(), Options()).read(every_cell)
    for row, (cell, found) in enumerate(zip(cells, coded.series(), strict=True)):
        try:
            wanted = oracle.text(cell)
        except oracle.BadCellError:
            wanted = None
        assert (None if reasons is not None and reasons[row] else found) == wanted, cell


def _check_records(text, cuts, splitting, cells, firsts):
    dialect = Dialect(splitting, narrowest=2, widest=3, header=(b"name", b"score"), labels=(0, 1))
    rows, form = list(itertools.pairwise(firsts)), form_of(dialect, 0)
    records, listed = np.empty(len(rows), np.int32), np.empty(LISTED_SIZE * len(rows), np.int32)
    _, count, listed_count = find_records(
        text, byte_kinds(splitting), cuts, 0, len(cuts) - 1, count_lines(text, MARGIN, len(text) - MARGIN), len(text),
        *watch_for(dialect), records, 0, listed, 0,
    )  # fmt: skip
    listed = listed.reshape(-1, LISTED_SIZE)[:listed_count].tolist()
    found = {row[FIRST]: {HEADER: "header", WRONG_WIDTH: "wrong width"}.get(row[KIND], "blank") for row in listed}
    found |= dict.fromkeys(records[:count].tolist(), "record")
    labelled = {row[FIRST] for row in listed if row[MAY_SAY_TOTAL]}
    for first, last in rows:
        row = table_oracle.Row(0, cells[first:last])
        assert found.get(first, "blank") == table_oracle.kind_by_width(row, form), cells[first]
        assert first in labelled or not table_oracle.has_totals_label(row, form), cells[first]


def check_layout(random, data, job):
    """Any start of a file, under any options, gives a layout or a plain refusal."""
    columns = random.choice([None, None, ("_", *JOBS[job]), (JOBS[job][0], *JOBS[job])])
    options = Options(
        columns=columns,
        skip_rows=random.choice([0, 0, 1, 3]),
        separator=random.choice([None, None, " ", ",", ",,", "合"]),
        quote=random.choice([None, None, "*", "none"]),
        escape=random.choice([None, "backslash"]),
        comment=random.choice([None, "#", "a"]),
    )
    text_only = Job(name="names", columns={"name": Text()}, key="name", measures={"n": Count()}, positional=False)
    plan = replace(plan_for(job), options=options)
    binder = Binder(replace(plan, job=text_only, options=Options()) if random.random() < 0.2 else plan)
    whole = random.random() < 0.5
    data = data if whole else data[: random.randrange(len(data) + 1)]
    with contextlib.suppress(InputError, HeadTooShortError):
        layout = settle(Head("", data, whole, options), binder, Evidence(), "")
        assert layout.body <= len(data) + whole if layout else whole


def check_file(random, path, job, form=None):
    """The oracle's records or an error, and the same in blocks. Without a `form`, the settled one is taken."""
    whole = read_file(path, job)
    with small_buffers(random):
        in_blocks = read_file(path, job, max(1, path.stat().st_size // random.randrange(1, 6)))
    if any(isinstance(found.outcome, TooManyDigitsError) for found in (whole, in_blocks)):
        assert form is None  # the limit is for the numbers that are read together
        return
    data, form = path.read_bytes(), form or whole.form
    if form is None:
        assert repr(in_blocks.outcome) == repr(whole.outcome)
        return
    wanted = table_oracle.read(data, form)
    for found in (whole.outcome, in_blocks.outcome):
        # Which of several reasons to stop is met first may depend on the blocks.
        right = found.line in wanted.stops if isinstance(found, InputError) else found == wanted
        assert right, f"\n{found!r}\n{wanted!r}"


def check_case(seed, folder):
    random, path = Random(seed), folder / "case.txt"
    job = random.choice(list(JOBS))
    table = random_table(random, job)
    for _ in range(8):
        data = random.choice([noise(random, 80), mutated(random, table.data), random.randbytes(random.randrange(200))])
        separator, many = random.choice(",;\t "), random.random() < 0.2
        splitting = Splitting.on(separator, Options(quote=None if random.random() < 0.9 else "none"))
        path.write_bytes(data)
        check_kernels(data, Splitting(separator.strip(), True, many=True) if many else splitting)
        check_layout(random, data, job)
    path.write_bytes(table.data)
    check_file(random, path, job, table.form)
    for data in (mutated(random, table.data), mutated(random, table.data), noise(random, 30)):
        path.write_bytes(data)
        check_file(random, path, job)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", type=int, help="stop after this many, if time is left")
    asked = parser.parse_args()
    deadline, cases, findings = time.monotonic() + asked.seconds, 0, 0
    with tempfile.TemporaryDirectory() as folder:
        while time.monotonic() < deadline and cases != asked.cases and findings < 10:
            try:
                check_case(asked.seed + cases, Path(folder))
            except Exception:
                findings += 1
                print(f"Seed {asked.seed + cases}: {Path(folder, 'case.txt').read_bytes()!r}")
                print(traceback.format_exc(limit=-1), flush=True)
            cases += 1
    print(f"{cases} cases from seed {asked.seed}, {findings} findings")
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
