import polars as pl

from pipelines import Count, Job, Max, Mean, Min, Number, Sum, Text

total, count = pl.col("total"), pl.col("count")
# Java's division cuts toward zero, where // rounds down.
cut_toward_zero = (total.abs() // count.clip(1)).cast(pl.Int128) * pl.when(total < 0).then(-1).otherwise(1)

job = Job(
    name="average",
    description="Each student's average score over all courses",
    columns={
        "name": Text(aliases=["Student", "Student name", "姓名"], ignore_case=True),
        "score": Number(aliases=["Mark", "Marks", "Grade", "成绩", "分数"]),
    },
    key="name",
    measures={
        "mean": Mean("score"),
        "average": cut_toward_zero,
        "count": Count("score"),
        "lowest": Min("score"),
        "highest": Max("score"),
        "total": Sum("score"),
    },
    part=["name", "average"],
    totals="skip",
)
