"""Reads published outputs back, from a disk or an object store."""

from __future__ import annotations

import json
import posixpath
from typing import Any

import polars as pl

from pipelines.errors import InputError, excerpt
from pipelines.model.summary import FORMAT_VERSION
from pipelines.sinks import contents
from pipelines.sources.storage import SUCCESS, Storage, redacted


def good_runs(output_root: str, storage: Storage) -> list[str]:
    """The complete outputs under a job's output root, oldest first."""
    with storage.failures("list", output_root):
        system, root = storage.locate(output_root)
        try:
            names = contents.run_names(posixpath.basename(path.rstrip("/")) for path in system.ls(root, detail=False))
        except FileNotFoundError:
            return []
        return [f"{output_root.rstrip('/')}/{name}" for name in names if system.exists(f"{root}/{name}/{SUCCESS}")]


def read_file(output: str, name: str, storage: Storage) -> bytes:
    """One of `contents.FILES`, with or without its `_report/`. No other name is read."""
    known = next((file for file in contents.FILES if name in (file, posixpath.basename(file))), None)
    if known is None:
        raise InputError(f"an output folder has no file {excerpt(name)}")
    location = f"{output.rstrip('/')}/{known}"
    with storage.failures("read", location):
        system, path = storage.locate(location)
        return system.cat_file(path)


def read_summary(output: str, storage: Storage) -> dict[str, Any]:
    try:
        summary = json.loads(read_file(output, contents.SUMMARY, storage))
        newer = summary["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError):
        raise InputError("its summary.json is damaged, or is not Tallyflow's", redacted(output)) from None
    if newer:
        raise InputError(f"its format version {summary['format_version']} needs a newer Tallyflow", redacted(output))
    return summary


def read_table(output: str, storage: Storage, limit: int | None = None) -> pl.DataFrame:
    """The result table, or its first `limit` rows, for which only the start of the file is fetched."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    location = f"{output.rstrip('/')}/{contents.PARQUET}"
    with storage.failures("read", location):
        system, path = storage.locate(location)
        with system.open(path, "rb", cache_type="none") as source:
            try:
                file = pq.ParquetFile(source)
                groups, rows = [], 0
                for group in range(file.num_row_groups):
                    if limit is None or rows < limit:
                        groups.append(group)
                        rows += file.metadata.row_group(group).num_rows
                return pl.DataFrame(file.read_row_groups(groups)).slice(0, limit)
            except pa.ArrowInvalid:
                raise InputError("its result.parquet is damaged", redacted(output)) from None
