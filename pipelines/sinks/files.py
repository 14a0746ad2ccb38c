"""Writes the files of an output folder into an empty local folder."""

from __future__ import annotations

import json
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from pipelines.model.result import Result
from pipelines.report.page import EMBEDDED_BYTES, render_report
from pipelines.sinks import contents, encoding
from pipelines.sinks.parts import PartFiles
from pipelines.sources.storage import SUCCESS


def write_files(folder: Path, result: Result) -> None:
    """The result is read once, into the Parquet file. All the rest is made from that."""
    began = time.perf_counter()
    (folder / contents.EXTRAS).mkdir(parents=True)
    encoding.write_parquet(result.scan(), folder / contents.PARQUET)
    result = replace(result, rows=pl.scan_parquet(folder / contents.PARQUET, glob=False, hive_partitioning=False))
    _write_text_tables(folder, result)
    if len(result.rejects):
        encoding.write_encoded(encoding.spreadsheet_csv, result.rejects.lazy(), folder / contents.REJECTS)
    timings = {**result.account.timings, "publish": round(time.perf_counter() - began, 3)}
    result = replace(result, account=replace(result.account, timings=timings))
    csv = folder / contents.CSV
    report = render_report(result, csv.read_bytes() if csv.stat().st_size <= EMBEDDED_BYTES else None)
    # A file name that is not Unicode holds surrogates, whose backslash form is valid JSON.
    for name, text in ((contents.SUMMARY, _summary_json(result.account.to_json())), (contents.REPORT, report)):
        (folder / name).write_text(text, "utf-8", "backslashreplace")
    (folder / SUCCESS).touch()


def _write_text_tables(folder: Path, result: Result) -> None:
    rows = result.scan()
    parts = PartFiles(folder, rows.collect_schema().names(), result.account)
    with (folder / contents.CSV).open("wb") as csv:
        csv.write(encoding.spreadsheet_heading(rows))
        for batch in encoding.batches(rows):
            shown, texts = encoding.cells(batch), encoding.text_columns(batch)
            parts.add(shown, texts)
            csv.write(encoding.spreadsheet_lines(shown, texts))


def _summary_json(summary: dict[str, Any]) -> str:
    """A line for each field, note and file: short enough to read, and quick to write for 100,000 files."""
    encode = json.JSONEncoder(ensure_ascii=False).encode

    def field(name: str, value: Any) -> str:
        listed = name in ("files", "notes") and value
        text = "[\n    " + ",\n    ".join(map(encode, value)) + "\n  ]" if listed else encode(value)
        return f'  "{name}": {text}'

    return "{\n" + ",\n".join(field(name, value) for name, value in summary.items()) + "\n}\n"
