"""Tallyflow adds up files by key, exactly. This is the whole public API."""

from pipelines.api import cluster, compute, group, run
from pipelines.errors import TallyflowError
from pipelines.model.columns import Boolean, Date, Duration, Number, Text, Timestamp, Whole
from pipelines.model.job import Job
from pipelines.model.lookup import Lookup
from pipelines.model.measures import Count, Distinct, Max, Mean, Median, Min, Quantile, Stdev, Sum
from pipelines.model.result import Result

__all__ = [
    "Boolean",
    "Count",
    "Date",
    "Distinct",
    "Duration",
    "Job",
    "Lookup",
    "Max",
    "Mean",
    "Median",
    "Min",
    "Number",
    "Quantile",
    "Result",
    "Stdev",
    "Sum",
    "TallyflowError",
    "Text",
    "Timestamp",
    "Whole",
    "cluster",
    "compute",
    "group",
    "run",
]
