import polars as pl
import pytest

from pipelines import Count, Date, Job, Mean, Quantile, Sum, Text, Whole
from pipelines.errors import UsageError

n = pl.col("n")
GOOD = {"name": "test", "columns": {"k": Text(), "n": Whole()}, "key": "k", "measures": {"total": Sum("n")}}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"name": "my job"}, "letters, digits"),
        ({"columns": ["k", "n"]}, "are dicts"),
        ({"columns": {"k": Text, "n": Whole()}}, r"column 'k' must be Text\(\)"),
        ({"columns": {"k": Text(), 1: Whole()}}, "named by strings"),
        ({"key": "kk"}, "did you mean 'k'"),
        ({"key": ["k", pl.col("k").str.to_lowercase()]}, "alias"),
        ({"key": pl.all()}, "one Polars expression"),
        ({"key": 1}, "one Polars expression"),
        ({"key": pl.col("k").str.split(" ")}, "must be text, a number"),
        ({"key": pl.col("k").str.split(" ").explode()}, "row by row"),
        ({"key": pl.col("k").dt.year()}, "cannot evaluate"),
        ({"where": n > n.mean()}, "row by row"),
        ({"where": pl.sql_expr("n * 2 > AVG(n)")}, "row by row"),
        ({"where": n + 1}, "true or false"),
        ({"where": "n > 0"}, r"pl.sql_expr\('n > 0'\)"),
        ({"measures": {}}, "needs a measure"),
        ({"measures": {"total": Sum}}, r"such as Count\(\)"),
        ({"measures": {"total": n.sum()}}, r"Sum\('n'\)"),
        ({"measures": {"big": Count(n > 1)}}, r"Count\(where="),
        ({"measures": {"k": Count()}}, "both a key and a measure"),
        ({"measures": {"mean": Mean("k")}}, r"Whole\(\) or Number\(\)"),
        ({"measures": {"total": Sum(n.cum_sum())}}, "row by row"),
        ({"measures": {"total": Sum(n.map_batches(abs))}}, "row by row"),
        ({"measures": {"total": Sum("n"), "half": pl.col("totl") / 2}}, "did you mean 'total'"),
        ({"part": ["k", "sum"]}, "there are k, total"),
        ({"part": "k"}, "must be a list"),
        ({"finish": "top"}, r"def finish\(table\)"),
        ({"totals": "drop"}, "skip, keep or stop"),
        ({"label": "who"}, "none of its columns"),
        ({"many_per_line": True}, "exactly one column"),
        ({"mapper": lambda self, _, line: []}, r"def mapper\(line\)"),
        ({"mapper": lambda line: [], "where": n > 0}, "in the mapper"),
        ({"mapper": lambda line: [], "reducer": lambda key, values: 1}, "leave them out"),
        ({"reducer": lambda key, values: 1}, "needs a mapper"),
    ],
)
def test_a_wrong_job_says_what_to_change(change, said):
    with pytest.raises(UsageError, match=said):
        Job(**GOOD | change)


@pytest.mark.parametrize(
    ("make", "said"),
    [(lambda: Quantile("n", 95), "0 to 1"), (lambda: Date(order="ymd"), "'dmy'"), (lambda: Text(aliases=[1]), "list")],
)
def test_a_wrong_column_or_measure(make, said):
    with pytest.raises(UsageError, match=said):
        make()
