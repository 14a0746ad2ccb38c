"""Results made by hand, for tables that are awkward to get from a job."""

import csv
import io
import json
from pathlib import Path

import polars as pl

from pipelines import stages
from pipelines.model.result import REJECT_SCHEMA, Result
from pipelines.model.summary import Summary
from pipelines.workspace.request import make_request
from pipelines.workspace.settings import Workspace

STORED = Path(__file__).parents[1] / "fixtures/output-v1"


def result_of(table, keys=None, rejects=(), **changes):
    table = pl.DataFrame(table)
    summary = json.loads((STORED / "_report/summary.json").read_text())
    summary |= {"keys": table.columns[:1] if keys is None else keys, "part": table.columns, **changes}
    return Result(
        table.lazy(), Summary.from_json(summary), pl.DataFrame(list(rejects), schema=REJECT_SCHEMA, orient="row")
    )


def publish(result, output="out"):
    return stages.publish(make_request(Workspace.find(), "average", [], output), result).output


def csv_rows(path):
    return list(csv.reader(io.StringIO(Path(path).read_bytes().decode("utf-8-sig"), newline="")))


def snapshot(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in sorted(Path(folder).rglob("*")) if p.is_file()}
