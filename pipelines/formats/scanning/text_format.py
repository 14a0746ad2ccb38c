"""The base of the text formats: finds where a block's records begin, and feeds them to the scanner."""

from __future__ import annotations

import abc
import io
from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import ClassVar

from pipelines.errors import InputError
from pipelines.formats.context import BlockContext
from pipelines.formats.protocol import Format
from pipelines.formats.scanning.dialect import LINES, Dialect
from pipelines.formats.scanning.scan import Layout, Scan
from pipelines.formats.scanning.scanner import Piece, Scanner, next_record_start
from pipelines.model.options import Options
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import START_BYTES, Content, as_utf8
from pipelines.values.batch import Batch

_SIGNATURES = {
    b"\x1f\x8b": "it is compressed, so its name must end in .gz",
    b"BZh": "it is compressed, so its name must end in .bz2",
    b"\xfd7zXZ": "it is compressed, so its name must end in .xz",
    b"\x28\xb5\x2f\xfd": "it is compressed, so its name must end in .zst",
    b"\xd0\xcf\x11\xe0": "it is an Office document. If it is a workbook, name it .xls",
    b"%PDF-": "it is a PDF. Export its table as CSV",
    b"PK\x03\x04": "it is a zip archive. Unpack it or, if it is a workbook, name it .xlsx",
}


class TextFormat(Format):
    """A format whose records are lines needs only `recognises`, `batch` and `first_rows`."""

    description: ClassVar[str] = "lines"
    batch_bytes: ClassVar[int | None] = None

    def __init__(self, context: BlockContext) -> None:
        self.context = context
        self._scanner = Scanner(self.batch_bytes)

    @classmethod
    def can_split(cls, options: Options) -> bool:
        return options.encoding == "utf-8"

    def layout(self, file: SourceFile, text: Content) -> tuple[Layout | None, bytes]:
        """How the file falls into records, or None if it has none; and the bytes that were read to tell."""
        data = text.read(START_BYTES)
        return Layout(Dialect(LINES), len(BOM_UTF8) * data.startswith(BOM_UTF8), 0, self.description), data

    @abc.abstractmethod
    def batch(self, scan: Scan) -> Batch: ...

    def batches(self, file: SourceFile, content: Content) -> Iterator[Batch]:
        return self.text_batches(file, as_utf8(content, file, self.context.plan.options.encoding))

    def flush(self) -> Iterator[Batch]:
        return map(self.batch, self._scanner.flush())

    def text_batches(self, file: SourceFile, text: Content) -> Iterator[Batch]:
        """The same for UTF-8, which another format may have made."""
        block, span = self.context.block, self.context.span
        _refuse_binary(file, text.start)
        layout, start_bytes = self.layout(file, text)
        if layout is None:
            span.start = span.stop = file.size
            return
        data: bytes | None = start_bytes
        if block.start == 0:
            entry, described = self.context.account.entry(file.name), layout.description
            if file.sheet:  # its name stands in for the separator
                described = ", ".join([f"sheet '{file.sheet}'", *described.split(", ")[1:]])
            entry.layout = f"{entry.layout}; {described}" if entry.layout else described
            entry.notes += layout.notes
            piece, data = Piece(file, layout, layout.body, block.stop, layout.lines_above), start_bytes[layout.body :]
        else:
            start = max(block.start, layout.body)
            if not block.aligned and start > layout.body:
                start = next_record_start(text, layout.dialect.splitting, start)
            piece, data = Piece(file, layout, start, block.stop, 0), None
        span.start = min(piece.position, file.size)
        yield from self.piece_batches(piece, text, data)
        span.stop, span.lines = min(piece.position, file.size), piece.lines

    def piece_batches(self, piece: Piece, text: Content, read_ahead: bytes | None) -> Iterator[Batch]:
        """`read_ahead` is what has been read of the piece, if `text` stands after that."""
        if read_ahead is None:
            text.seek(piece.position)
        is_all_read = read_ahead is not None and piece.position + len(read_ahead) < START_BYTES
        return map(self.batch, self._scanner.feed(piece, io.BytesIO() if is_all_read else text, read_ahead or b""))


def _refuse_binary(file: SourceFile, start: bytes) -> None:
    for signature, reason in _SIGNATURES.items():
        if start.startswith(signature) and (b"\0" in start or not start.isascii()):
            raise InputError(reason, file.place)
    if b"\0" in start[:1024]:
        reason = "it holds NUL bytes, so it is binary or in another encoding"
        raise InputError(f"{reason}. If it is Unicode text from Windows, pass --encoding utf-16", file.place)
