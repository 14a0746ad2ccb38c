import polars as pl

from pipelines import Date, Job, Number, Sum, Text, Whole


def best_three(table: pl.DataFrame) -> pl.DataFrame:
    ranked = table.sort("month", "revenue", "product", descending=[False, True, False], nulls_last=True)
    return ranked.group_by("month", maintain_order=True).head(3)


job = Job(
    name="top_three",
    description="The three products that earned most in each month",
    columns={"date": Date(), "product": Text(), "price": Number(), "quantity": Whole()},
    key=[pl.col("date").dt.strftime("%Y-%m").alias("month"), "product"],
    measures={"revenue": Sum(pl.col("price") * pl.col("quantity"))},
    finish=best_three,
)
