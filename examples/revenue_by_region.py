from pathlib import Path

import polars as pl

from pipelines import Distinct, Job, Lookup, Number, Sum, Text, Whole

job = Job(
    name="revenue_by_region",
    description="Each region's revenue by month",
    # The month is in the folders' names, such as month=2026-03.
    columns={"month": Text(), "shop": Text(), "price": Number(), "quantity": Whole()},
    lookups=[Lookup(Path(__file__).parent / "data/shops.csv", on="shop", columns={"region": Text()})],
    key=["region", "month"],
    measures={"revenue": Sum(pl.col("price") * pl.col("quantity")), "shops": Distinct("shop")},
)
