import polars as pl

from pipelines import Distinct, Job, Number, Sum, Text, Timestamp

job = Job(
    name="active_users",
    description="Users who did something, by day and plan",
    columns={
        "time": Timestamp(zone="UTC"),
        "type": Text(),
        "user": Text(source="user.id"),
        "plan": Text(source="user.plan"),
        "amount": Number(),
    },
    where=pl.col("type") != "ping",
    key=[pl.col("time").dt.date().alias("day"), "plan"],
    measures={
        "active": Distinct("user"),
        "buyers": Distinct("user", where=pl.col("type") == "purchase"),
        "spent": Sum("amount"),
    },
)
