"""A workbook's sheets as delimited text, so that titles, headers and totals follow the rules for text."""

from __future__ import annotations

import io
import math
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from pipelines.errors import InputError, excerpt
from pipelines.formats.context import BlockContext, Plan
from pipelines.formats.delimited.reader import Delimited
from pipelines.formats.mapper import Mapper
from pipelines.formats.protocol import Format
from pipelines.model.options import Options
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Content, damage
from pipelines.values.batch import Batch

_EXCEL_DIGITS = 15  # all that Excel shows; any further ones are noise from its formulas


class Workbook(Format):
    endings = (".xlsx", ".xlsm", ".xls", ".ods")
    cost = 6

    def __init__(self, context: BlockContext) -> None:
        self.context = context
        self._text = (Mapper if context.plan.job.mapper else Delimited)(context)

    @classmethod
    def can_split(cls, options: Options) -> bool:
        return False

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return file.extension in cls.endings

    def batches(self, file: SourceFile, content: Content) -> Iterator[Batch]:
        for sheet, text in _sheets_as_text(file, content.readall(), self.context.plan.options.sheet):
            yield from self._text.text_batches(file._replace(sheet=sheet), Content(io.BytesIO(text)))

    def flush(self) -> Iterator[Batch]:
        return self._text.flush()

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        for sheet, text in _sheets_as_text(file, content.readall(), self.context.plan.options.sheet):
            return self._text.first_rows(file._replace(sheet=sheet), Content(io.BytesIO(text)))
        return []


def _sheets_as_text(file: SourceFile, content: bytes, wanted: str | None) -> Iterator[tuple[str, bytes]]:
    """The name and text of each sheet to read. Line n of the text is row n of the sheet."""
    import fastexcel

    if not content:
        return
    with damage(file, "a workbook"):
        book = fastexcel.read_excel(content)
        names = [wanted] if wanted in book.sheet_names else book.sheet_names
        sheets = {name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names}
        filled = {name: sheet for name, sheet in sheets.items() if sheet.height}
    if wanted not in (None, "all", *book.sheet_names):
        known = ", ".join(map(excerpt, book.sheet_names))
        raise InputError(f"it has no sheet {excerpt(str(wanted))} for --sheet; there are {known}", file.name)
    if wanted is None and len(filled) > 1:
        known = ", ".join(map(excerpt, filled))
        raise InputError(f"it has several sheets: {known}. Pass --sheet with one, or --sheet all", file.name)
    for name, sheet in filled.items():
        with damage(file, "a workbook"):
            cells = _cells(sheet, book.load_sheet(name, header_row=None, skip_rows=0, dtypes="float"))
        yield name, _with_total_named(cells).write_csv(separator="\t", include_header=False).encode()


def _cells(as_text: Any, as_floats: Any) -> pl.DataFrame:
    """The library's text rounds numbers to nine places and blanks out #DIV/0!, so both are put back."""
    batch, failures = as_text.to_arrow_with_errors()
    columns = pl.DataFrame(batch).get_columns()
    errors = (
        [(*failure.offset_position, _error_text(failure.detail)) for failure in failures.errors] if failures else []
    )
    for (at,), cells in pl.DataFrame(errors, ["row", "column", "text"], orient="row").sort("row").group_by("column"):
        columns[at].scatter(cells["row"], cells["text"])
    text, number = pl.col("text"), pl.col("number")
    rounded = (number != text.cast(pl.Float64, strict=False)).fill_null(False)
    cell = (
        pl.when(rounded).then(number.round_sig_figs(_EXCEL_DIGITS).cast(pl.String)).otherwise(text)
        .str.replace_all(r"\r\n|\r|\n", " ")
        .str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$|^1899-12-31 (\d\d:[\d:.]+)$", "${1}${2}")  # a day, or a time
    )  # fmt: skip
    return pl.DataFrame(
        [
            pl.DataFrame({"text": texts, "number": numbers}).select(cell.alias(texts.name)).to_series()
            for texts, numbers in zip(columns, pl.DataFrame(as_floats), strict=True)
        ]
    )


def _with_total_named(cells: pl.DataFrame) -> pl.DataFrame:
    """AutoSum leaves a last row with no label. It gets the one that the rules for totals rows know."""
    last = [series for series in cells if series[-1]]
    if not last or cells[-1, 0] or not cells.to_series().count():
        return cells
    for series in last:
        numbers = series.cast(pl.Float64, strict=False)
        above = numbers.head(-1).drop_nulls()
        if not numbers[-1] or len(above) < 2 or not math.isclose(numbers[-1], above.sum(), rel_tol=1e-12):
            return cells
    return cells.with_columns(cells.to_series().scatter(len(cells) - 1, "Total"))


def _error_text(detail: str) -> str:
    kind = re.search(r"Error\((\w+)\)", detail)
    return {"NA": "#N/A", "Div0": "#DIV/0!"}.get(kind[1], f"#{kind[1].upper()}!") if kind else "#UNREADABLE!"
