"""Writes the files of an output folder into an empty local folder."""

from __future__ import annotations

import codecs
import json
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from pipelines.model.result import Result
from pipelines.report.page import render_report
from pipelines.report.text import as_text
from pipelines.sinks import contents
from pipelines.sources.storage import PART, SUCCESS

# Text takes several times the room of numbers, so only this many cells are text at once.
_SLICE_CELLS = 2**20
_FORMULA = r"^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"
_NEGATIVE_NUMBER = r"^-[0-9]+(?:\.[0-9]+)?$"


def write_files(folder: Path, result: Result) -> None:
    began = time.perf_counter()
    (folder / contents.EXTRAS).mkdir(parents=True)
    _write_part(folder / PART, result.table, result.summary)
    _write_csv(folder / contents.CSV, result.table)
    if len(result.rejects):
        _write_csv(folder / contents.REJECTS, result.rejects)
    _write_parquet(folder / contents.PARQUET, result.table)
    timings = {**result.summary["timings"], "publish": round(time.perf_counter() - began, 3)}
    summary = {**result.summary, "timings": timings}
    # A file name that is not Unicode holds surrogates, whose backslash form is valid JSON.
    for name, text in (
        (contents.SUMMARY, _summary_json(summary)),
        (contents.REPORT, render_report(replace(result, account=replace(result.account, timings=timings)))),
    ):
        (folder / name).write_text(text, "utf-8", "backslashreplace")
    (folder / SUCCESS).touch()


def _slices(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    return table.iter_slices(max(1, _SLICE_CELLS // max(1, table.width)))


def _numbered(table: pl.DataFrame) -> pl.DataFrame:
    """The table under names that Polars cannot take for patterns, as it would `*` or `^a$`."""
    return pl.DataFrame({str(at): column for at, column in enumerate(table)})


def _is_text(column: pl.Series) -> bool:
    return not (column.dtype.is_numeric() or column.dtype.is_temporal())


def _write_part(path: Path, table: pl.DataFrame, summary: dict[str, Any]) -> None:
    part = pl.DataFrame({str(at): table.get_column(name) for at, name in enumerate(summary["part"])})
    emitted = [pl.nth(at).is_not_null() for at, name in enumerate(summary["part"]) if name not in summary["keys"]]
    escaped = [pl.col(c.name).str.replace_many(["\t", "\r", "\n"], [r"\t", r"\r", r"\n"]) for c in part if _is_text(c)]
    with path.open("wb") as file:
        for rows in _slices(part):
            lines = as_text(rows.filter(pl.any_horizontal(emitted)) if emitted else rows).with_columns(escaped)
            lines.write_csv(file, separator="\t", include_header=False, quote_style="never")


def _write_csv(path: Path, table: pl.DataFrame) -> None:
    header = pl.DataFrame({str(at): [name] for at, name in enumerate(table.columns)})
    table = _numbered(table)
    guarded = [_without_formula(column.name) for column in table if _is_text(column)]
    path.write_bytes(codecs.BOM_UTF8)
    with path.open("ab") as file:
        header.select(map(_without_formula, header.columns)).write_csv(file, include_header=False)
        for rows in _slices(table):
            as_text(rows).with_columns(guarded).write_csv(file, include_header=False)


def _write_parquet(path: Path, table: pl.DataFrame) -> None:
    try:
        with path.open("wb") as file:
            table.write_parquet(file)
    except pl.exceptions.PolarsError as problem:  # which is how it reports a full disk
        raise OSError(str(problem).rpartition("IO error: ")[2]) from None


def _without_formula(name: str) -> pl.Expr:
    """An apostrophe goes before text that a spreadsheet would run."""
    text = pl.col(name)
    runs = text.str.contains(_FORMULA) & ~text.str.contains(_NEGATIVE_NUMBER)
    return pl.when(runs).then("'" + text).otherwise(text).alias(name)


def _summary_json(summary: dict[str, Any]) -> str:
    """A line for each field, note and file: short enough to read, and quick to write for 100,000 files."""
    encode = json.JSONEncoder(ensure_ascii=False).encode

    def field(name: str, value: Any) -> str:
        listed = name in ("files", "notes") and value
        text = "[\n    " + ",\n    ".join(map(encode, value)) + "\n  ]" if listed else encode(value)
        return f'  "{name}": {text}'

    return "{\n" + ",\n".join(field(name, value) for name, value in summary.items()) + "\n}\n"
