"""The format of workbooks: which files are one, and which of their sheets are read."""

from __future__ import annotations

import io
from collections.abc import Iterator

from pipelines.errors import InputError, excerpt
from pipelines.formats.context import BlockContext, Plan
from pipelines.formats.delimited.reader import Delimited
from pipelines.formats.mapper import Mapper
from pipelines.formats.protocol import Format
from pipelines.formats.workbook.cells import SheetText, sheet_text
from pipelines.formats.workbook.markup import ODS, OLE, ZIP
from pipelines.model.options import Options
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Content, damage
from pipelines.values.batch import Batch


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
        """Programs save plain text under these endings too, which another format reads."""
        start, named = content.start, file.extension in cls.endings
        if start.startswith(ZIP):
            return named or b"xl/" in start or ODS in start
        return start.startswith(OLE) or (named and _is_markup(start))

    def batches(self, file: SourceFile, content: Content) -> Iterator[Batch]:
        context, block = self.context, self.context.block
        if block.start == 0:  # a workbook under another name may have been cut into blocks, and the first reads it all
            context.block, entry = Block(block.files), context.account.entry(file.name)
            for name, sheet in _sheets(file, content, context.plan.options, entry.notes):
                entry.notes += [f"sheet {excerpt(name)}: {note}" for note in sheet.notes]
                yield from self._text.text_batches(file._replace(sheet=name), Content(io.BytesIO(sheet.text)))
        context.block = block
        context.span.start, context.span.stop, context.span.lines = block.start, block.stop or file.size, 0

    def flush(self) -> Iterator[Batch]:
        return self._text.flush()

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        for name, sheet in _sheets(file, content, self.context.plan.options, []):
            return self._text.first_rows(file._replace(sheet=name), Content(io.BytesIO(sheet.text)))
        return []


def _is_markup(start: bytes) -> bool:
    return start.removeprefix(b"\xef\xbb\xbf").lstrip().startswith((b"<", b"MIME-Version:"))


def _sheets(file: SourceFile, content: Content, options: Options, notes: list[str]) -> Iterator[tuple[str, SheetText]]:
    """Those to read that hold something. A hidden one is read only by its name."""
    from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

    if _is_markup(content.start):
        raise InputError("it is a web page or XML under a workbook's name. Open it, and save it as .xlsx", file.name)
    data, wanted = content.readall(), options.sheet
    with damage(file, "a workbook"):
        listed = CalamineWorkbook.from_filelike(io.BytesIO(data)).sheets_metadata
    seen = {s.name: s.visible == SheetVisibleEnum.Visible for s in listed if s.typ == SheetTypeEnum.WorkSheet}
    if wanted not in (None, "all", *seen):
        known = ", ".join(map(excerpt, seen))
        raise InputError(f"it has no sheet {excerpt(str(wanted))} for --sheet; there are {known}", file.name)
    names = [name for name, visible in seen.items() if (name == wanted if wanted in seen else visible)]
    if wanted not in seen:
        notes += [f"the hidden sheet {excerpt(name)} is not read" for name in seen if name not in names]
    filled = (
        (name, sheet) for name in names if (sheet := sheet_text(file, data, name, options.decimal == "comma")).text
    )
    if wanted is None and (first := next(filled, None)):
        if second := next(filled, None):
            known = ", ".join(map(excerpt, [first[0], *names[names.index(second[0]) :]]))
            raise InputError(f"it has several sheets: {known}. Pass --sheet with one, or --sheet all", file.name)
        yield first
    yield from filled
