"""Results made by hand, for tables that are awkward to get from a job."""

import csv
import io
import json
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from pathlib import Path

import polars as pl

from pipelines.model.result import REJECT_SCHEMA, Result
from pipelines.model.summary import Summary
from pipelines.sinks.output import publish_result
from pipelines.workspace.request import make_request
from pipelines.workspace.settings import Workspace

STORED = Path(__file__).parents[1] / "fixtures/output-v1"

TYPED = pl.DataFrame(
    {
        "key": ["a", "", None],
        "flag": [True, False, None],
        "day": [date(2025, 3, 4), date(1850, 1, 1), None],
        "at": [datetime(2025, 3, 4, 9, 5), datetime(2025, 3, 4, 0, 0, 0, 250_000), None],
        "zoned": pl.Series([datetime(2025, 7, 1, 12), datetime(2025, 1, 1), None]).dt.replace_time_zone(
            "Europe/Berlin"
        ),
        "clock": [time(9, 30), time(23, 59, 59), None],
        "took": [timedelta(hours=26, minutes=30), -timedelta(minutes=5, milliseconds=500), None],
        "whole": [17, 2**62, None],
        "exact": [Decimal("1.50"), Decimal("12345678901234567890.25"), None],
        "mean": [1 / 3, float("inf"), None],
    }
)


def result_of(table, keys=None, rejects=(), **changes):
    table = pl.DataFrame(table)
    summary = json.loads((STORED / "_report/summary.json").read_text())
    summary |= {"keys": table.columns[:1] if keys is None else keys, "part": table.columns, "rows": len(table)}
    summary |= changes
    return Result(
        table.lazy(), Summary.from_json(summary), pl.DataFrame(list(rejects), schema=REJECT_SCHEMA, orient="row")
    )


def publish(result, output="out", **options):
    request = make_request(Workspace.find(), "average", [], output, options)
    return publish_result(request, result)


def csv_rows(path):
    return list(csv.reader(io.StringIO(Path(path).read_bytes().decode("utf-8-sig"), newline="")))


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in sorted(Path(folder).rglob("*")) if p.is_file()}
