r"""Reads nginx's log with $request_time at the end of each line, so run it with

--pattern '\[(?P<time>[^]]+)\] "[^"]*" (?P<status>\d+) .* (?P<seconds>[\d.]+)$'
"""

import polars as pl

from pipelines import Count, Job, Number, Quantile, Timestamp, Whole

job = Job(
    name="web_errors",
    description="Server errors and the 95th percentile of response time, by hour",
    columns={"time": Timestamp(format="%d/%b/%Y:%H:%M:%S %z", zone="UTC"), "status": Whole(), "seconds": Number()},
    key=pl.col("time").dt.truncate("1h").alias("hour"),
    measures={
        "errors": Count(where=pl.col("status") >= 500),
        "requests": Count(),
        "seconds_p95": Quantile("seconds", 0.95),
    },
)
