"""A result as a workbook, with real numbers and dates. Text is never a formula or a link."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import polars as pl

from pipelines.errors import TallyflowError, counted
from pipelines.report.text import as_text, numbered
from pipelines.sinks.encoding import batches, heading

_ROWS, _COLUMNS, _CHARACTERS = 2**20 - 1, 2**14, 2**15 - 1  # Excel's limits; one more row holds the names
_DAY_MICROSECONDS = 86_400_000_000
# As Excel counts days. It has a 29 February 1900, so earlier days are off by one.
_MARCH_1900, _EPOCH, _YEAR_10000 = 61, 25_569, 2_958_466
_FORMATS = {pl.Date: "yyyy-mm-dd", pl.Datetime: "yyyy-mm-dd hh:mm:ss", pl.Time: "hh:mm:ss", pl.Duration: "[h]:mm:ss"}


def write_xlsx(rows: pl.LazyFrame, path: Path) -> None:
    import xlsxwriter

    schema, count = rows.collect_schema(), rows.select(pl.len()).collect().item()
    _refuse_past(count, _ROWS, "the result has", "row")
    _refuse_past(len(schema), _COLUMNS, "the result has", "column")
    try:
        with xlsxwriter.Workbook(path, {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}) as book:
            sheet = book.add_worksheet("Result")
            sheet.freeze_panes(1, 0)
            sheet.autofilter(0, 0, count, len(schema) - 1)
            head = pl.concat([heading(rows), as_text(numbered(rows).head(100).collect())])
            for at, column in enumerate(head):
                sheet.set_column(at, at, min(60, 4 + max(map(len, column.drop_nulls()))))
            _write_batch(sheet, 0, heading(rows), [book.add_format({"bold": True})] * len(schema))
            styles = [book.add_format({"num_format": _FORMATS.get(d.base_type(), "General")}) for d in schema.dtypes()]
            row = 1
            for batch in batches(rows):
                _write_batch(sheet, row, batch, styles)
                row += len(batch)
    except xlsxwriter.exceptions.FileCreateError as problem:
        raise problem.args[0] from None  # the OSError, such as a full disk


def _refuse_past(count: int, limit: int, subject: str, noun: str) -> None:
    if count > limit:
        reason = f"{subject} {counted(count, noun)}, and Excel holds {limit:,} at most"
        raise TallyflowError(f"cannot write a workbook: {reason}. Pass a .csv or .parquet file as --output")


def _write_batch(sheet: Any, first: int, batch: pl.DataFrame, styles: list[Any]) -> None:
    """A value that Excel could not hold is written as text."""
    values = batch.select(_native(pl.col(name), dtype).alias(name) for name, dtype in batch.schema.items())
    for row, (cells, texts) in enumerate(zip(values.iter_rows(), as_text(batch).iter_rows(), strict=True), first):
        for column, (value, text, style) in enumerate(zip(cells, texts, styles, strict=True)):
            if isinstance(value, bool):
                sheet.write_boolean(row, column, value)
            elif value is not None:
                sheet.write_number(row, column, value, style)
            elif text:
                _refuse_past(len(text), _CHARACTERS, "a cell has", "character")
                if text.startswith("<r>"):  # XlsxWriter would take it for its own markup, and not escape it
                    sheet.write_rich_string(row, column, text[0], text[1], text[2:])
                else:
                    sheet.write_string(row, column, text, style)


def _native(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """As Excel stores it: a float with 15 digits, and a time as days since the end of 1899."""
    if dtype == pl.Boolean:
        return value
    if dtype.is_numeric():
        number = value.cast(pl.Float64)
        return pl.when(number.is_finite() if dtype.is_float() else number.abs() < 1e15).then(number)
    if dtype == pl.Time:
        return value.to_physical() / 1000 / _DAY_MICROSECONDS
    if dtype == pl.Duration:
        days = value.dt.total_microseconds() / _DAY_MICROSECONDS
        return pl.when(days >= 0).then(days)
    if dtype.is_temporal():
        clock = value.cast(pl.Datetime("us")) if dtype == pl.Date else value.dt.replace_time_zone(None)
        days = clock.dt.epoch("us") / _DAY_MICROSECONDS + _EPOCH
        return pl.when(days.is_between(_MARCH_1900, _YEAR_10000, closed="left")).then(days)
    return pl.repeat(None, pl.len())
