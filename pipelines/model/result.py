"""What a run computed, and the account of what it read."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from pipelines.errors import printable
from pipelines.model.summary import Summary

REJECT_SCHEMA = pl.Schema(
    {"file": pl.String, "line": pl.Int64, "column": pl.String, "reason": pl.String, "text": pl.String}
)


def reject_text(reject: dict[str, Any]) -> str:
    cause = " ".join(filter(None, (reject["column"], reject["reason"])))
    return printable(f"{reject['file']}:{reject['line']}: {cause}")


@dataclass(frozen=True)
class Result:
    """`rows` is the table, which may be larger than memory. `output` is where it was published, if anywhere."""

    rows: pl.LazyFrame
    account: Summary
    rejects: pl.DataFrame
    output: str | None = None

    def scan(self) -> pl.LazyFrame:
        return self.rows

    @cached_property
    def table(self) -> pl.DataFrame:
        return self.rows.collect()

    @cached_property
    def summary(self) -> dict[str, Any]:
        """The account as `summary.json` holds it."""
        return self.account.to_json()

    def save(self, folder: Path) -> None:
        """Hand the result to a later task."""
        folder.mkdir(parents=True, exist_ok=True)
        self.rows.sink_parquet(folder / "table.parquet", compression="lz4", statistics=False)
        self.rejects.write_ipc(folder / "rejects.arrow")
        (folder / "summary.json").write_text(json.dumps(self.summary))

    @classmethod
    def load(cls, folder: Path) -> Result:
        """The rows stay in the folder until they are scanned."""
        rows = pl.scan_parquet(folder / "table.parquet", glob=False, hive_partitioning=False)
        rejects = (folder / "rejects.arrow").read_bytes()
        return cls(rows, Summary.from_json(json.loads((folder / "summary.json").read_text())), pl.read_ipc(rejects))
