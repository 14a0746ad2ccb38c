"""A result's rows as the bytes of a file or a pipe, a batch at a time, so that no result is loaded whole."""

from __future__ import annotations

import codecs
import io
import itertools
import json
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from pipelines.report.text import numbered, text_of

Encoder = Callable[[pl.LazyFrame], Iterator[bytes]]

# Text takes several times the room of numbers, so only this many cells are text at once.
_BATCH_CELLS = 2**19
_FORMULA = r"^(?:[\t\r\n]|\s*[=+\-@＝＋－＠])"
_NEGATIVE_NUMBER = r"^-[0-9]+(?:\.[0-9]+)?$"


def batches(rows: pl.LazyFrame) -> Iterator[pl.DataFrame]:
    """The rows in order, under numbers for names."""
    return iter(numbered(rows).collect_batches(chunk_size=max(1, _BATCH_CELLS // len(rows.collect_schema()))))


def heading(rows: pl.LazyFrame) -> pl.DataFrame:
    """The names, as a batch."""
    return pl.DataFrame({str(at): [name] for at, name in enumerate(rows.collect_schema())})


def cells(batch: pl.DataFrame) -> pl.DataFrame:
    """A batch as the text files show it. Whole numbers and text need no converting."""
    converted = (c for c in batch if not (c.dtype.is_integer() or c.dtype == pl.String))
    return batch.with_columns(text_of(pl.col(c.name), c.dtype).alias(c.name) for c in converted)


def text_columns(batch: pl.DataFrame) -> list[str]:
    """Those that may hold any character."""
    return [column.name for column in batch if not (column.dtype.is_numeric() or column.dtype.is_temporal())]


def tab_lines(shown: pl.DataFrame, texts: list[str]) -> bytes:
    escaped = pl.col(texts).str.replace_many(["\t", "\r", "\n"], [r"\t", r"\r", r"\n"])
    return csv_lines(shown.with_columns(escaped), separator="\t", quote_style="never")


def spreadsheet_lines(shown: pl.DataFrame, texts: list[str]) -> bytes:
    """An apostrophe goes before text that a spreadsheet would run."""
    for name in texts:
        if (suspect := shown[name].str.contains(_FORMULA)).any():
            runs = suspect & ~shown[name].str.contains(_NEGATIVE_NUMBER)
            shown = shown.with_columns(pl.when(runs).then("'" + pl.col(name)).otherwise(name).alias(name))
    return csv_lines(shown)


def csv_lines(shown: pl.DataFrame, **style: Any) -> bytes:
    lines = io.BytesIO()
    shown.write_csv(lines, include_header=False, **style)
    return lines.getvalue()


def csv(rows: pl.LazyFrame) -> Iterator[bytes]:
    """For a program: text is unchanged."""
    return (csv_lines(cells(batch)) for batch in itertools.chain([heading(rows)], batches(rows)))


def tsv(rows: pl.LazyFrame) -> Iterator[bytes]:
    return (tab_lines(cells(batch), text_columns(batch)) for batch in itertools.chain([heading(rows)], batches(rows)))


def spreadsheet_heading(rows: pl.LazyFrame) -> bytes:
    """With the BOM by which Excel knows UTF-8."""
    names = heading(rows)
    return codecs.BOM_UTF8 + spreadsheet_lines(names, names.columns)


def spreadsheet_csv(rows: pl.LazyFrame) -> Iterator[bytes]:
    yield spreadsheet_heading(rows)
    yield from (spreadsheet_lines(cells(batch), text_columns(batch)) for batch in batches(rows))


def json_lines(rows: pl.LazyFrame) -> Iterator[bytes]:
    fields = [
        pl.lit(f"{',' if at else '{'}{json.dumps(name, ensure_ascii=False)}:") + _json_value(pl.nth(at), dtype)
        for at, (name, dtype) in enumerate(rows.collect_schema().items())
    ]
    line = pl.concat_str(*fields, pl.lit("}"))
    return (csv_lines(batch.select(line), quote_style="never") for batch in batches(rows))


def write_parquet(rows: pl.LazyFrame, path: Path) -> None:
    with path.open("wb") as file:
        try:
            rows.sink_parquet(file, compression_level=1)
        except pl.exceptions.PolarsError as problem:
            if "IO error: " not in str(problem):
                raise
            raise OSError(str(problem).rpartition("IO error: ")[2]) from None  # such as a full disk


def write_encoded(encode: Encoder, rows: pl.LazyFrame, path: Path) -> None:
    with path.open("wb") as file:
        file.writelines(encode(rows))


def _json_value(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Polars' own writer would put exact numbers in quotes."""
    text = text_of(value, dtype)
    if dtype.is_float():
        text = pl.when(value.is_finite()).then(text)
    elif not (dtype.is_numeric() or dtype == pl.Boolean):
        text = pl.struct(v=text).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
    return text.fill_null("null")
