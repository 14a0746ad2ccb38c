import polars as pl

from pipelines import Count, Job, Sum, Text, Whole

NO_INNINGS = ["DNB", "TDNB", "absent", "sub"]
runs = pl.col("runs")


def one_line_per_total(table: pl.DataFrame) -> pl.DataFrame:
    """Like Hadoop's mapper, it never emits a milestone that nobody reached."""
    reached = table.with_columns(pl.col("Total 50's", "Total Centuries").replace(0, None))
    return reached.unpivot(variable_name="total", value_name="value").drop_nulls()


job = Job(
    name="cricket",
    description="Fifties, centuries, fours and sixes over all innings",
    columns={
        "id": Text(),
        "player": Text(aliases=["Name", "Batter", "Batsman", "Batting"]),
        "runs": Whole(aliases=["R", "Score"], minimum=0, missing=NO_INNINGS, symbols=["*"]),
        "fours": Whole(aliases=["4s", "4's", "Boundaries"], minimum=0, missing=NO_INNINGS),
        "sixes": Whole(aliases=["6s", "6's"], minimum=0, missing=NO_INNINGS),
    },
    measures={
        "Total 50's": Count(where=runs.is_between(50, 99)),
        "Total Boundries": Sum("fours"),  # spelt as the Hadoop job spells it: consumers match on it
        "Total Centuries": Count(where=runs >= 100),
        "Total Six": Sum("sixes"),
    },
    finish=one_line_per_total,
    label="player",
    totals="skip",
)
