import polars as pl

from pipelines import Count, Job, Sum, Whole


def name_the_parities(table: pl.DataFrame) -> pl.DataFrame:
    names = pl.when(pl.col("parity") == 1).then(pl.lit("odd")).otherwise(pl.lit("even"))
    return table.drop_nulls("parity").with_columns(parity=names)


job = Job(
    name="even_odd",
    description="The sum of the even numbers and the sum of the odd ones",
    columns={"number": Whole(aliases=["Numbers", "Value", "N"])},
    key=(pl.col("number") % 2).alias("parity"),
    measures={"sum": Sum("number"), "count": Count("number")},
    finish=name_the_parities,
    part=["parity", "sum"],
    many_per_line=True,
    totals="skip",
)
