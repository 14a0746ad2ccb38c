"""One page on all jobs: the latest result, the change since the run before, and the runs over time."""

from __future__ import annotations

import posixpath
import uuid
from datetime import UTC, datetime
from typing import Any

import polars as pl

from pipelines.airflow.connections import connection_storage
from pipelines.airflow.pages import render
from pipelines.errors import TallyflowError, printable
from pipelines.report.text import shown_rows
from pipelines.sinks import stored
from pipelines.sources.storage import Storage, redacted
from pipelines.workspace.catalog import job_files
from pipelines.workspace.settings import Workspace

# No job's name starts so, and a folder with such a name is never read as input.
DAG_ID = "_overview"
_SHOWN_RUNS = 20
_SHOWN_ROWS = 10


def publish(workspace: Workspace) -> str:
    jobs = [_section(workspace, name) for name in job_files(workspace)]
    page = render("overview.html", jobs=jobs, written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC")
    location, storage = _place(workspace)
    with storage.failures("write", location):
        system, path = storage.locate(location)
        draft = f"{posixpath.dirname(path)}/.{uuid.uuid4().hex}"
        system.makedirs(posixpath.dirname(path), exist_ok=True)
        system.pipe_file(draft, page.encode())
        system.mv(draft, path)
    return redacted(location)


def read(workspace: Workspace) -> bytes | None:
    location, storage = _place(workspace)
    with storage.failures("read", location):
        system, path = storage.locate(location)
        return system.cat_file(path) if system.exists(path) else None


def _place(workspace: Workspace) -> tuple[str, Storage]:
    settings = workspace.settings(DAG_ID)
    return f"{settings.output_root.rstrip('/')}/overview.html", connection_storage(settings.connection)


def _section(workspace: Workspace, job: str) -> dict[str, Any]:
    """A job whose outputs cannot be read says so, and hides no other."""
    section: dict[str, Any] = {"name": printable(job)}
    try:
        settings = workspace.settings(job)
        storage = connection_storage(settings.connection)
        if not (runs := stored.good_runs(settings.output_root, storage)[-_SHOWN_RUNS:]):
            return section
        section["runs"] = [_run(output, storage) for output in reversed(runs)]
        summary, table = stored.read_summary(runs[-1], storage), stored.read_table(runs[-1], storage)
        section |= {"description": summary["description"], "latest": _excerpt(table)}
        if len(runs) > 1:
            section["change"] = change(stored.read_table(runs[-2], storage), table, summary["keys"])
    except TallyflowError as problem:
        section["problem"] = printable(str(problem))
    return section


def _run(output: str, storage: Storage) -> dict[str, Any]:
    summary = stored.read_summary(output, storage)
    return {
        "started": summary["started"][:19].replace("T", " "),
        "records": summary["records"]["read"],
        "rejects": summary["records"]["rejected"],
        "seconds": sum(summary["timings"].get(stage, 0) for stage in ("ingest", "reduce", "publish")),
    }


def _excerpt(table: pl.DataFrame) -> dict[str, Any]:
    return {
        "columns": list(map(printable, table.columns)),
        "numeric": [dtype.is_numeric() for dtype in table.dtypes],
        "rows": shown_rows(table.head(_SHOWN_ROWS)),
        "count": len(table),
    }


def change(before: pl.DataFrame, after: pl.DataFrame, keys: list[str]) -> dict[str, Any] | None:
    """The rows that were added, removed or changed. None if the two results have different columns."""
    if before.columns != after.columns or any(before.schema[key] != after.schema[key] for key in keys):
        return None
    try:  # one run's decimals may have more places than another's
        both = pl.concat([before, after], how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        return None
    # Columns go by position, so none can clash with a user's. Rows that share a key pair up in order.
    both.columns = [str(at) for at in range(both.width)]
    key_columns = [str(after.columns.index(key)) for key in keys]
    nth = pl.int_range(pl.len()).over(key_columns) if keys else pl.int_range(pl.len())
    old, new = (side.with_columns(nth=nth) for side in (both.head(len(before)), both.slice(len(before))))
    on = [*key_columns, "nth"]
    added, removed = (
        a.join(b, on, "anti", nulls_equal=True, maintain_order="left") for a, b in ((new, old), (old, new))
    )
    differing = new.join(old, new.columns, "anti", nulls_equal=True, maintain_order="left")
    changed = differing.join(old, on, "semi", nulls_equal=True, maintain_order="left")
    were = changed.head(_SHOWN_ROWS).select(on).join(old, on, nulls_equal=True, maintain_order="left")

    def cells(rows: pl.DataFrame) -> list[list[str]]:
        return shown_rows(rows.head(_SHOWN_ROWS).select(both.columns))

    rows = [
        ("changed", [now if now == was else f"{was} → {now}" for was, now in zip(*pair, strict=True)])
        for pair in zip(cells(were), cells(changed), strict=True)
    ]
    rows += [(kind, row) for kind, found in (("added", added), ("removed", removed)) for row in cells(found)]
    return {"added": len(added), "removed": len(removed), "changed": len(changed), "rows": rows}
