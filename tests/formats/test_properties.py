"""Random tables in random dialects give the oracle's answer, counts and line numbers at any block size."""

import bz2
import csv
import gzip
import io
import itertools
import lzma
import os
import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from tests.formats import fuzz, oracle, table_oracle
from tests.formats.scanning import small_buffers
from tests.formats.tables import JOBS, REMARKS, random_table

ROOT = Path(__file__).parents[2]
PACKERS = {"": bytes, ".gz": gzip.compress, ".bz2": bz2.compress, ".xz": lzma.compress}
COMPARED = {"average": ["name", "average", "count", "lowest", "highest", "total"]}
MOST_BLOCKS = 24


@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("job", JOBS)
def test_random_folders(compute, job, seed):
    random = Random(f"{job} {seed}")
    encoding = random.choice(["utf-8"] * 7 + ["utf-16-le"])
    files, records, bad_lines = {}, [], []
    for number in range(random.choice([1, 1, 2, 4])):
        tables = (random_table(random, job, random.choice([4, 30])) for _ in itertools.count())
        readings = ((table, table_oracle.read(table.data, table.form)) for table in tables)
        table, reading = next((table, reading) for table, reading in readings if not reading.stops)
        name = f"{number}.txt" + (ending := random.choice(["", "", "", *PACKERS]))
        files[name] = PACKERS[ending](table.data.decode().encode(encoding))
        records += reading.records
        bad_lines += [(name, line) for line in reading.bad_lines]
    block_size = 1 + sum(map(len, files.values())) // random.choice([1, 5, MOST_BLOCKS])

    with small_buffers(random):
        result = compute(job, files, block_size=block_size, encoding=encoding, max_rejects=len(bad_lines))

    table = result.table.select(COMPARED.get(job, result.table.columns)).drop_nulls()
    assert table.rows() == getattr(oracle, job)(records)
    assert [(Path(file).name, line) for file, line in result.rejects.select("file", "line").rows()] == bad_lines
    used, rejected = len(records), len(bad_lines)
    assert result.summary["records"] == {"read": used + rejected, "used": used, "filtered": 0, "rejected": rejected}
    missing = {column: sum(record[column] is None for record in records) for column in records[0]}
    assert result.summary["missing"] == {column: count for column, count in missing.items() if count}


@pytest.mark.parametrize("block_size", [1, 2, 3, 7])
def test_blocks_of_a_few_bytes(compute, block_size):
    text = '\ufeffname;score\r\n"a\r\n""";1,5\r\rb;?\n"\n";2'
    result = compute("average", text, block_size=block_size, max_rejects=1)
    assert result.table.select("name", "total").rows() == [("", 2), ('a\r\n"', 1.5)]
    assert result.rejects["line"].to_list() == [5]


@pytest.mark.parametrize("seed", range(40))
def test_fuzz_briefly(tmp_path, seed):
    fuzz.check_case(seed, tmp_path)


def test_all_of_these_pass_with_bounds_checks(tmp_path):
    others = ["-q", "-x", "-p", "no:cacheprovider", f"--basetemp={tmp_path}/runs", "-k", "not bounds_checks"]
    done = subprocess.run(
        [sys.executable, "-m", "pytest", __file__, *others],
        cwd=ROOT,
        env={**os.environ, "NUMBA_BOUNDSCHECK": "1"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout[-3000:]


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_the_oracle_splits_as_the_csv_module_does(quoting):
    random, file = Random(quoting), io.StringIO(newline="")
    csv.writer(file, quoting=quoting).writerows(random.choices([*REMARKS, ""], k=3) for _ in range(200))
    lines = oracle.lines_of_cells(file.getvalue().encode(), 0, ",", blanks=False)
    file.seek(0)
    wanted = [[cell.strip() for cell in row] for row in csv.reader(file)]
    assert [[oracle.text(cell) for _, cell in line] for line in lines] == wanted
