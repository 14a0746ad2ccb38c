from decimal import Decimal as D
from fractions import Fraction
from operator import add, mul, sub

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pipelines.expressions.rewriting import exact

a, w, t = pl.col("a"), pl.col("w"), pl.col("t")


def evaluate(expression, **values):
    frame = pl.DataFrame([values])
    return frame.select(exact(expression, frame.schema)).item()


FORMULAS = st.recursive(
    st.sampled_from(["a", "w", 3, 0.1, -2.25]),
    lambda inner: st.tuples(st.sampled_from([add, sub, mul]), inner, inner),
    max_leaves=5,
)


def fold(formula, leaf):
    if not isinstance(formula, tuple):
        return leaf(formula)
    return formula[0](fold(formula[1], leaf), fold(formula[2], leaf))


@settings(max_examples=150)
@given(FORMULAS, st.decimals(-1000, 1000, places=3), st.integers(-(2**63), 2**63 - 1))
def test_sums_and_products_are_exact_or_an_error(formula, decimal, whole):
    values = {"a": decimal, "w": whole}
    wanted = fold(formula, lambda leaf: Fraction(str(values.get(leaf, leaf))))
    try:
        found = evaluate(fold(formula, lambda leaf: pl.col(leaf) if leaf in values else pl.lit(leaf)), **values)
    except pl.exceptions.PolarsError:
        assert abs(whole) > 10**6, "only large numbers may overflow"
    else:
        assert Fraction(found) == wanted


@pytest.mark.parametrize(
    ("expression", "wanted"),
    [
        (a * a, D("0.09")),
        (a**3, D("0.027")),
        (pl.sql_expr("a * a * 0.5"), D("0.045")),
        (pl.sql_expr("w + w"), -(2**64)),
        (-w, 2**63),
        (w.abs(), 2**63),
        (pl.sum_horizontal(w, w, a), D("-18446744073709551615.7")),
        (t.str.len_chars() - 1, -1),
        (a / 0.1, 3),
        (a / 9, 0.3 / 9),
        (a / 0, None),
        (a == 0.3, True),
        (a.is_in([0.3, 1.5]), True),
        (a.clip(0, 0.125), D("0.125")),
        (a.clip(0.375), D("0.375")),
        (pl.format("{}", a * 10), "3"),
        (a.replace({0.25: 9}), D("0.3")),
        (a.replace({0.3: 0.125}), D("0.125")),
        (a.replace(0.25, 9), D("0.3")),
        (a.replace_strict({0.34: "near"}, default="other"), "other"),
        (a.replace_strict({0.3: "same", 1e-5: "tiny"}), "same"),
        (w.replace({-(2**63): 2.25}), D("2.25")),
        (w.replace({-(2**63): None}), None),
        (t.replace({"": "0.25"}), "0.25"),
        (a % 0, None),
        (a // (a - a), None),
        (pl.sql_expr("div(a, 0)"), None),
        (pl.sql_expr("a % 0.25"), D("0.05")),
        (pl.sum_horizontal(a, pl.when(a < 0).then(a)), D("0.3")),
        (pl.sum_horizontal(a, pl.when(a < 0).then(a), ignore_nulls=False), None),
        (t.is_null(), True),
        (t.fill_null("none"), "none"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_where_plain_polars_would_round_or_wrap(expression, wanted):
    assert evaluate(expression, a=D("0.3"), w=-(2**63), t="") == wanted
