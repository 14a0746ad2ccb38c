"""One sheet as tab-separated text. Line n of the text is row n of the sheet."""

from __future__ import annotations

import hashlib
import io
import re
from typing import Any, NamedTuple

import polars as pl

from pipelines.errors import InputError, counted
from pipelines.formats.workbook.markup import Markup, Merge, markup_of
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import damage

MOST_CELLS = 50_000_000  # the library holds every cell up to the furthest one, filled or not
_EXCEL_DIGITS = 15  # all that Excel shows; any further ones are noise from its formulas
_DAY_ZERO = "1899-12-31 "  # the library's date for a time of day
_EARLY = r"^(?:1899|19[0-2]\d)-\d\d-\d\d \d\d:"  # which is how it gives a duration too
_MIDNIGHT = r"^(\d{4}-\d\d-\d\d) 00:00:00$"


class SheetText(NamedTuple):
    text: bytes
    notes: list[str]


# `group` looks at a file's headings and at a sample before the run reads it, so the last sheet is remembered.
_last: list[tuple[object, SheetText]] = []


def sheet_text(file: SourceFile, book: bytes, name: str, decimal_comma: bool) -> SheetText:
    key = hashlib.sha256(book).digest(), name, decimal_comma
    for known, sheet in _last:
        if known == key:
            return sheet
    with damage(file, "a workbook"):
        markup = markup_of(book, name)
        if markup.extent > MOST_CELLS:
            reason = f"its filled cells span more than {MOST_CELLS:,} cells. Delete the stray ones, or save it as CSV"
            raise InputError(reason, file._replace(sheet=name).place)
        columns = _columns(markup, name, decimal_comma)
    notes = _fill_merged(columns, markup.merges)
    text = io.BytesIO()
    cells = pl.DataFrame({str(at): column for at, column in columns.items()})
    cells.write_csv(text, separator="\t", include_header=False)
    sheet = SheetText(text.getvalue() if any(column.count() for column in columns.values()) else b"", notes)
    _last[:] = [(key, sheet)]
    return sheet


def _columns(markup: Markup, name: str, decimal_comma: bool) -> dict[int, pl.Series]:
    """By their places in the sheet. A loaded sheet is large, so each is let go before the next is asked for."""
    import fastexcel

    reader = fastexcel.read_excel(markup.book)

    def load(dtype: Any, places: list[int] | None = None) -> Any:
        wanted = None if places is None else lambda column: column.absolute_index in places
        return reader.load_sheet(name, header_row=None, skip_rows=0, dtypes=dtype, use_columns=wanted)

    columns, failures = _read(load("string"))
    loaded = list(columns)
    _put(columns, [*((row, at, _text_of_other(detail)) for row, at, detail in failures), *markup.texts])
    if columns and markup.long_fractions:
        for at, numbers in zip(list(columns), pl.DataFrame(load("float")), strict=True):
            columns[at] = _with_all_digits(columns[at], numbers)
    if loaded and decimal_comma:  # numbers get the mark that the sheet's text has. Only they can be read as truths.
        for at, truths in zip(loaded, pl.DataFrame(load("boolean")), strict=True):
            is_number = truths.is_not_null().extend_constant(False, len(columns[at]) - len(truths))
            columns[at] = columns[at].str.replace(".", ",", literal=True).zip_with(is_number, columns[at])
    if early := [at for at, c in columns.items() if (c.str.contains(_EARLY) & ~c.str.starts_with(_DAY_ZERO)).any()]:
        _put(columns, [(row, at, text) for row, at, why in _read(load("float", early))[1] if (text := _hours(why))])
    return {at: _tidied(column) for at, column in columns.items()}


def _read(sheet: Any) -> tuple[dict[int, pl.Series], list[tuple[int, int, str]]]:
    """A sheet's columns, and the row, column and description of each cell that is not of the type asked for."""
    if not sheet.height:
        return {}, []
    batch, failures = sheet.to_arrow_with_errors()
    places = [column.absolute_index for column in sheet.selected_columns]
    by_index = {column.index: column.absolute_index for column in sheet.selected_columns}
    cells = [
        (f.offset_position[0], by_index[f.offset_position[1]], f.detail) for f in (failures.errors if failures else ())
    ]
    return dict(zip(places, pl.DataFrame(batch), strict=True)), cells


def _put(columns: dict[int, pl.Series], texts: list[tuple[int, int, str]]) -> None:
    """Write into cells, which may lie outside what the library took for the filled part of the sheet."""
    height = max([0, *map(len, columns.values()), *(row + 1 for row, _, _ in texts)])
    for at in sorted({*columns, *(at for _, at, _ in texts)}):
        column = columns.pop(at, pl.Series(dtype=pl.String))
        columns[at] = column.extend_constant(None, height - len(column))
    for (at,), cells in pl.DataFrame(texts, ["row", "column", "text"], orient="row").sort("row").group_by("column"):
        columns[at].scatter(cells["row"], cells["text"])


def _with_all_digits(texts: pl.Series, numbers: pl.Series) -> pl.Series:
    """The library's text rounds numbers to nine places."""
    rounded = (numbers != texts.cast(pl.Float64, strict=False)).fill_null(False)
    return numbers.round_sig_figs(_EXCEL_DIGITS).cast(pl.String).zip_with(rounded, texts) if rounded.any() else texts


def _hours(description: str) -> str | None:
    """Such as 26:30:00, for a cell that holds a duration or a time of day. None for any other."""
    match = re.search(r"value: ([-\d.e]+), datetime_type: (\w+)", description)
    if not match or (match[2] != "TimeDelta" and float(match[1]) >= 1):
        return None
    days = float(match[1])
    seconds, milliseconds = divmod(round(abs(days) * 86_400_000), 1000)
    clock = f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}.{milliseconds:03}"
    return "-" * (days < 0) + clock.removesuffix(".000")


def _tidied(column: pl.Series) -> pl.Series:
    """On one line, and with times as people write them. Midnight is left out only from a column of days."""
    column = column.replace("", None)
    if column.str.contains_any(["\r", "\n"]).any():
        column = column.str.replace_all(r"\r\n|\r|\n", " ")
    if column.str.contains(r"^\d{4}-\d\d-\d\d[ T]\d").any():
        column = column.str.replace(rf"^{_DAY_ZERO}(\d\d:[\d:.]+)$", "${1}").str.replace(
            r"^(\d{4}-\d\d-\d\d)T([\d:.]+)$", "${1} ${2}"
        )
        if not (column.str.contains(r"^\d{4}-\d\d-\d\d \d") & ~column.str.contains(_MIDNIGHT)).any():
            column = column.str.replace(_MIDNIGHT, "${1}")
    return column


def _fill_merged(columns: dict[int, pl.Series], merges: list[Merge]) -> list[str]:
    """Gives each merged cell's value to its other rows, and a note of that."""
    count = 0
    tall = pl.DataFrame(merges, dict.fromkeys(Merge._fields, pl.Int64), orient="row").filter(
        pl.col("last") > pl.col("first")
    )
    for (at,), spans in tall.group_by("column"):
        if (column := columns.get(at)) is not None:
            spans = spans.filter(pl.col("first") < len(column))
            spans = spans.with_columns(text=column.gather(spans["first"])).drop_nulls()
            rows = pl.int_ranges("first", (pl.col("last") + 1).clip(upper_bound=len(column)))
            cells = spans.select("text", row=rows).explode("row").sort("row")
            column.scatter(cells["row"], cells["text"])
            count += len(spans)
    return [f"a merged cell's value fills its rows ({counted(count, 'cell')})"] if count else []


def _text_of_other(detail: str) -> str:
    """A cell that the library will not give as text. #N/A gets a mark, or it would be a word for a missing value."""
    if hours := re.search(r'DurationIso\("(-?)PT(\d+)H(\d\d)M([\d.]+)S', detail):  # as .ods has it
        return "{}{}:{}:{}".format(*hours.groups())
    kind = re.search(r"Error\((\w+)\)", detail)
    return {"NA": "#N/A!", "Div0": "#DIV/0!"}.get(kind[1], f"#{kind[1].upper()}!") if kind else "#UNREADABLE!"
