import polars as pl

from pipelines import Count, Job, Mean, Median, Number, Text

job = Job(
    name="course_means",
    description="The mean score in each course, from one file per course",
    columns={"name": Text(), "score": Number()},
    key=pl.col("file").alias("course"),
    measures={"students": Count("score"), "mean": Mean("score"), "median": Median("score")},
)
