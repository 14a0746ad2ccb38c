"""A workbook's sheets as delimited text, so that titles, headers and totals follow the rules for text."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipelines.errors import InputError, excerpt
from pipelines.reading.dialect import Splitting
from pipelines.reading.manifest import SourceFile
from pipelines.reading.streams import damage, open_bytes
from pipelines.storage import Storage

SHEET_SPLITTING = Splitting("\t")


def sheets_as_text(file: SourceFile, storage: Storage, wanted: str | None) -> Iterator[tuple[str, bytes]]:
    """The name and text of each sheet to read. Line n of the text is row n of the sheet."""
    import fastexcel

    with open_bytes(file, storage) as stream:
        content = stream.read()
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
            cells = pl.DataFrame(sheet)
        one_line = pl.all().str.replace_all(r"\r\n|\r|\n", " ").str.replace(r"^(\d{4}-\d\d-\d\d) 00:00:00$", "${1}")
        yield name, cells.select(one_line).write_csv(separator="\t", include_header=False).encode()
