"""Numbers at and past the size of a word, beside Python's exact arithmetic."""

import math
import random
import statistics
from decimal import Decimal
from fractions import Fraction

import numpy as np
import polars as pl
import pytest

import pipelines
from pipelines import Job, Max, Mean, Number, Stdev, Sum, Whole
from pipelines.kernels.wide import nearest_floats


@pytest.mark.parametrize("places", [0, 1, 9, 17, 22, 23, 38])
def test_a_decimal_becomes_the_nearest_float(places):
    chance = random.Random(places)
    digits = [chance.randrange(-(2**bits), 2**bits) for bits in range(64) for _ in range(200)]
    digits += [2**63 - 1, -(2**63), 2**53 + 1, 2**53 + 3, 10 * (2**53 + 1), 10 * (2**53 + 1) + 1]
    nearest_floats(np.array(digits), places, np.zeros(0, np.uint8), floats := np.empty(len(digits)))
    assert floats.tolist() == [float(Fraction(number, 10**places)) for number in digits]


@pytest.mark.parametrize("block_size", [None, 3000])
@pytest.mark.parametrize("spread", [2, 9])
def test_printed_floats_add_up_exactly(tmp_path, block_size, spread):
    chance = random.Random(spread)
    cells = [chance.choice(["", "-"]) + repr(chance.lognormvariate(0, spread)) for _ in range(1500)]
    rows = [(chance.randrange(3), "NA" if at % 50 == 7 else cell) for at, cell in enumerate(cells)]
    (tmp_path / "a.csv").write_text("k,x\n" + "".join(f"{k},{x}\n" for k, x in rows))
    x = pl.col("x")
    measures = {"mean": Mean("x"), "stdev": Stdev("x"), "up": Mean("x", where=x > 0), "top": Max(x.cast(pl.Float64))}
    job = Job(name="floats", columns={"k": Whole(), "x": Number()}, key="k", measures=measures)
    for key, mean, stdev, up, top in pipelines.compute(job, tmp_path / "a.csv", block_size=block_size).table.rows():
        values = [Fraction(Decimal(x)) for k, x in rows if k == key and x != "NA"]
        assert (mean, top) == (float(statistics.mean(values)), float(max(values)))
        assert up == float(statistics.mean(value for value in values if value > 0))
        assert math.isclose(stdev, statistics.stdev(values), rel_tol=3e-16)


@pytest.mark.parametrize("bits", [4, 20, 30, 31, 32, 40])
def test_a_polynomial_is_exact_on_either_side_of_a_word(tmp_path, bits):
    chance = random.Random(bits)
    rows = [(2**bits, Decimal(-(2**bits)) / 100)]
    rows += [(chance.randrange(-(2**bits), 2**bits), Decimal(chance.randrange(2**bits)) / 100) for _ in range(300)]
    (tmp_path / "a.csv").write_text("a,b\n,1.00\n" + "".join(f"{a},{b}\n" for a, b in rows))
    formulas = {
        "square": lambda a, b, half: a * a + a * a,
        "net": lambda a, b, half: a * (1 - b) - half,
        "negated": lambda a, b, half: -(a * b) + a * half,
        "inside": lambda a, b, half: abs(a * b - a) * 3,
    }
    measures = {name: Sum(formula(pl.col("a"), pl.col("b"), 0.5)) for name, formula in formulas.items()}
    job = Job(name="sums", columns={"a": Whole(), "b": Number()}, measures=measures)
    wanted = [sum(formula(a, Fraction(b), Fraction(1, 2)) for a, b in rows) for formula in formulas.values()]
    assert list(map(Fraction, pipelines.compute(job, tmp_path / "a.csv").table.row(0))) == wanted


def test_spare_places_in_one_file_do_not_round_the_products_of_another(tmp_path):
    for name, a, b in (("1", "1.5", "0"), ("2", "123456789012345.67", "1001")):
        pl.DataFrame({"a": [a], "b": [b]}).cast(pl.Decimal(38, 18)).write_parquet(tmp_path / f"{name}.parquet")
    table = pipelines.group(tmp_path, max="a * b", distinct="a * b").table
    assert set(table.row(0)) == {Decimal("123580245801358015.67"), 2}


def test_a_field_of_a_struct_keeps_its_name(tmp_path):
    (tmp_path / "a.csv").write_text("a\n1.5\n2.5\n")
    fields = [pl.struct(value).struct.field("a") for value in (pl.col("a") * 2, pl.col("a").cast(pl.Float64))]
    job = Job(name="fields", columns={"a": Number()}, measures={"twice": Sum(fields[0]), "once": Sum(fields[1])})
    assert pipelines.compute(job, tmp_path / "a.csv").table.row(0) == (8, 4)
