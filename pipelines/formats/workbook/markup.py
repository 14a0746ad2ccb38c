"""What the library that reads the cells does not tell: merged cells, newer errors, and formulas with no value."""

from __future__ import annotations

import io
import posixpath
import re
import shutil
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple
from xml.etree import ElementTree

from pipelines.values.dictionary import UNCOMPUTED

ZIP, OLE, ODS = b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"application/vnd.oasis.opendocument.spreadsheet"

_CHUNK_BYTES = 2**22
_MERGE = re.compile(rb"""mergeCell ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")
_WIDE_CELL = re.compile(rb'c r="([A-Z]{2,3})\d+"[^<>]*(?<!/)>')
_ROW = re.compile(rb' r="[A-Z]+(\d+)"')
_LONG_FRACTION = re.compile(rb"\.\d{10}")
_NEWER_ERROR = re.compile(rb"""t=["']e["'](?=[^<>]*>(?:<[\w:]*f\b[^<>]*>(?:[^<]*</[\w:]*f>)?)?<[\w:]*v>#)""")
# A cell that starts with a formula, and has no value, an empty one or 0.
_DOUBTFUL = re.compile(
    rb"<(?P<prefix>(?:\w+:)?)c\b(?P<attributes>[^<>]*)(?<!/)>\s*<(?P=prefix)f\b[^<>]*?(?:/>|>[^<]*</(?P=prefix)f>)\s*"
    rb"(?:<(?P=prefix)v\s*/>|<(?P=prefix)v>(?P<zero>0?)</(?P=prefix)v>)?\s*</(?P=prefix)c>"
)
_DOUBTFUL_END = re.compile(rb"f(?:>|\s[^<>]*/>|/>)\s*(?:</|<[\w:]*v\s*(?:/>|>0?<))")  # which is quicker to rule out


class Merge(NamedTuple):
    """A merged cell's first column, and its first and last rows, counted from 0."""

    column: int
    first: int
    last: int


@dataclass
class Markup:
    book: bytes  # for the library to read
    merges: list[Merge] = field(default_factory=list)
    texts: list[tuple[int, int, str]] = field(default_factory=list)  # rows, columns, and what stands in those cells
    long_fractions: bool = True  # whether a number may have more than nine places
    extent: int = 0  # the cells from A1 to the furthest filled row and column, where that may be vast


def markup_of(book: bytes, sheet: str) -> Markup:
    if book.startswith(OLE):
        from python_calamine import CalamineWorkbook

        opened = CalamineWorkbook.from_filelike(io.BytesIO(book))
        ranges = opened.get_sheet_by_name(sheet, load_merged_cells=True).merged_cell_ranges or []
        return Markup(book, [Merge(column, first, last) for (first, column), (last, _) in ranges])
    with zipfile.ZipFile(io.BytesIO(book)) as archive:
        return (_ods if "content.xml" in archive.namelist() else _xlsx)(Markup(book), archive, sheet)


def _xlsx(markup: Markup, archive: zipfile.ZipFile, sheet: str) -> Markup:
    index = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    link = next(_attributes(s)["id"] for s in index.iterfind(".//{*}sheet") if s.get("name") == sheet)
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    part = posixpath.join("/xl", next(each.attrib["Target"] for each in links if each.get("Id") == link))[1:]
    # A program that cannot compute formulas stores 0, and asks the spreadsheet to compute them when it opens the file.
    never_opened = any(c.get("fullCalcOnLoad") in ("1", "true") for c in index.iterfind("{*}calcPr"))
    markup.long_fractions, needs_mending, rows, columns = False, False, 0, 26
    for xml in _whole_rows(archive, part):
        markup.merges += [Merge(_column(c), int(first) - 1, int(last) - 1) for c, first, last in _MERGE.findall(xml)]
        markup.long_fractions = (
            markup.long_fractions or b"E-" in xml or b"e-" in xml or bool(_LONG_FRACTION.search(xml))
        )
        needs_mending = needs_mending or _mended(xml, never_opened) != xml
        columns = max([columns, *(_column(letters) + 1 for letters in set(_WIDE_CELL.findall(xml)))])
        if (value := max(xml.rfind(b"v>"), xml.rfind(b"is>"))) > 0 and (
            row := _ROW.match(xml, xml.rfind(b' r="', 0, value))
        ):
            rows = int(row[1])
    markup.extent = rows * columns
    if needs_mending:
        with zipfile.ZipFile(book := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as copy:
            for name in archive.namelist():
                with copy.open(name, "w", force_zip64=True) as target:
                    if name == part:
                        target.writelines(_mended(xml, never_opened) for xml in _whole_rows(archive, part))
                    elif not name.startswith("xl/worksheets/"):
                        shutil.copyfileobj(archive.open(name), target)
        markup.book = book.getvalue()
    return markup


def _whole_rows(archive: zipfile.ZipFile, part: str) -> Iterator[bytes]:
    """A sheet's XML, in pieces that cut no cell in two."""
    with archive.open(part) as stream:
        rest = b""
        while more := stream.read(max(_CHUNK_BYTES, len(rest))):
            whole, end, rest = (rest + more).rpartition(b"row>")
            yield whole + end
        yield rest


def _mended(xml: bytes, never_opened: bool) -> bytes:
    """With errors as text, since the library fails on one that it does not know, and a word for each lacking value."""

    def checked(cell: re.Match[bytes]) -> bytes:
        if not never_opened and (cell["zero"] or re.search(rb"""t=["']str""", cell["attributes"])):
            return cell[0]
        prefix, attributes = cell["prefix"], re.sub(rb"""\st=["']\w+["']""", b"", cell["attributes"])
        return b'<%bc%b t="str"><%bv>%b</%bv></%bc>' % (prefix, attributes, prefix, UNCOMPUTED.encode(), prefix, prefix)

    if b"v>#" in xml:
        xml = _NEWER_ERROR.sub(b't="str"', xml.replace(b"v>#N/A<", b"v>#N/A!<"))
    return _DOUBTFUL.sub(checked, xml) if _DOUBTFUL_END.search(xml) else xml


def _ods(markup: Markup, archive: zipfile.ZipFile, sheet: str) -> Markup:
    """A cell has no address here, so its place is counted."""
    row, name = 0, None
    for event, element in ElementTree.iterparse(archive.open("content.xml"), ("start", "end")):
        if event == "start" and element.tag.endswith("}table"):
            name = _attributes(element).get("name")
        elif event == "end" and element.tag.endswith("}table-row"):
            if name == sheet:
                rows = range(row, row := row + int(_attributes(element).get("number-rows-repeated", 1)))
                _ods_row(markup, element, rows)
            element.clear()
    return markup


def _ods_row(markup: Markup, cells: ElementTree.Element, rows: range) -> None:
    column = 0
    for cell in cells:
        said = _attributes(cell)
        columns = range(column, column := column + int(said.get("number-columns-repeated", 1)))
        if (spanned := int(said.get("number-rows-spanned", 1))) > 1:
            markup.merges.append(Merge(columns[0], rows[0], rows[0] + spanned - 1))
        if any(key.endswith("}value-type") and value == "error" for key, value in cell.items()):
            shown = "".join(cell.itertext()).strip().replace("#N/A", "#N/A!") or "#ERROR!"
            markup.texts += [(r, c, shown) for r in rows for c in columns]
        elif "formula" in said and "value-type" not in said and not len(cell):
            markup.texts += [(r, c, UNCOMPUTED) for r in rows for c in columns]
        if "value-type" in said:
            markup.extent = max(markup.extent, rows.stop * columns.stop)


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    """Without their namespaces."""
    return {key.rpartition("}")[2]: value for key, value in element.items()}


def _column(letters: bytes) -> int:
    return sum((letter - 64) * 26**place for place, letter in enumerate(reversed(letters))) - 1
