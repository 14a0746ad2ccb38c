"""What the fuzzer's small inputs cannot reach: full strides, growing tables and colliding hashes."""

import random
from decimal import Decimal

import numpy as np
import polars as pl
import pytest

from pipelines import Number
from pipelines.kernels import accumulate, interning
from pipelines.kernels.code_table import CellTable
from pipelines.model.options import Options
from pipelines.values.cells import Cells
from pipelines.values.column_reader import ColumnReader


@pytest.mark.parametrize("longest", [1, 4, 5, 8, 9, 12, 13, 16, 17, 18, 22])
@pytest.mark.parametrize("dress", ["{}", "{}\r", ' "{}" '])
def test_numbers_of_every_length_across_strides(longest, dress):
    chance, texts = random.Random(longest), []
    for row in range(3000):
        text = "".join(chance.choices("0123456789", k=chance.randint(1, longest)))
        if row > 1500 and chance.random() < 0.5:  # the first marks come late
            at = chance.randint(max(0, len(text) - 9), len(text))
            text = f"{text[:at]}.{text[at:]}"
        texts.append(chance.choice(["", "", "-", "+"] if row > 600 else [""]) + text)
    cells = Cells.of(pl.Series([dress.format(text) for text in texts]))._replace(quoting=True)
    values, reasons, _ = ColumnReader(Number(), Options()).read(cells, ".")
    assert reasons is None
    assert values.series().to_list() == [Decimal(text) for text in texts]


@pytest.mark.parametrize(
    "junk", ["1.2.3", "1..2", "--1", "1-2", "+", ".", "-.", "12:5", "1/2", "1.23456.7", "1" * 300 + "x"]
)
def test_a_cell_that_is_nearly_a_number_is_not_one(junk):
    _, reasons, _ = ColumnReader(Number(), Options()).read(Cells.of(pl.Series(["1.5"] * 700 + [junk, "2"])), ".")
    assert reasons.is_not_null().arg_true().to_list() == [700]


def stored(table, code):
    return table.store[table.offsets[code] : table.offsets[code + 1]].tobytes()


def test_a_large_table_gives_each_cell_one_code():
    chance, table = random.Random(1), CellTable()
    texts = [f"{n}".rjust(chance.choice([0, 8, 11, 12, 13, 15, 16, 17, 32, 33, 50]), "x") for n in range(300_000)]
    first, again = (table.code_cells(*Cells.of(pl.Series(order))[:4]) for order in (texts, texts[::-1]))
    assert first.tolist() == again[::-1].tolist() == list(range(len(texts)))
    assert [stored(table, code).decode() for code in range(0, len(texts), 97)] == texts[::97]


def test_long_cells_with_the_same_hash_stay_apart():
    # A first word that equals the salt makes a product zero, whatever the second is.
    first = interning._ONE_SALT.to_bytes(8, "little", signed=True)
    cells = [first + second + b"x" * 16 for second in (b"12345678", b"abcdefgh")] * 2
    text = np.frombuffer(b"\n" + b"\n".join(cells) + bytes(200), np.uint8)
    assert interning._long_hash(text, 1, 33) == interning._long_hash(text, 34, 66)
    table = CellTable()
    codes = table.code_cells(text, np.arange(0, 133, 33, np.int32), np.arange(4, dtype=np.int32), 0)
    assert [stored(table, code) for code in codes] == cells


@pytest.mark.parametrize("choices", [[2**63 - 1], [-(2**63)], [-1], [2**63 - 1, -(2**63), 2**32, -(2**32), 2**32 - 1]])
def test_sums_carry_past_64_bits(choices):
    values = np.random.default_rng(1).choice(np.array(choices), 10_007)
    sums, carries, counts = np.zeros((3, 2), np.int64)
    accumulate.add(np.ones(len(values), np.int32), values, sums, carries, counts)
    lower, upper = accumulate.halves(values)
    assert int(sums[1]) + (int(carries[1]) << 64) == lower + (upper << 32) == sum(values.tolist())
    assert counts.tolist() == [0, len(values)]
