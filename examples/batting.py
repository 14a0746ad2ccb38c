import polars as pl

from pipelines import Count, Job, Max, Sum, Text, Whole

runs = pl.col("runs")

job = Job(
    name="batting",
    description="Each player's batting record, from one file of innings per player",
    # The Runs field is read twice: as a number, and as written, for the * of a not-out.
    columns={"runs": Whole(symbols="*", missing=["DNB", "TDNB", "absent", "sub"]), "written": Text(aliases=["Runs"])},
    positional=False,
    key=pl.col("file").alias("player"),
    measures={
        "innings": Count(runs),
        "not_outs": Count(where=pl.col("written").str.ends_with("*")),
        "runs": Sum(runs),
        "highest": Max(runs),
        "average": runs / (pl.col("innings") - pl.col("not_outs")),
        "hundreds": Count(where=runs >= 100),
        "fifties": Count(where=runs.is_between(50, 99)),
    },
)
