"""Text files and workbooks -> scans. Settles each file's layout, and finds where a block's records begin."""

from __future__ import annotations

import contextlib
import dataclasses
import io
from codecs import BOM_UTF8
from collections.abc import Iterator

from pipelines import limits
from pipelines.errors import InputError
from pipelines.options import Options
from pipelines.reading.binding import Binder
from pipelines.reading.blocks import WORKBOOKS
from pipelines.reading.dialect import LINES, Dialect, Splitting
from pipelines.reading.head import Head, HeadTooShortError
from pipelines.reading.intake import Intake
from pipelines.reading.layout import Layout, settle
from pipelines.reading.manifest import SourceFile
from pipelines.reading.scanner import Piece, Scan, Scanner, next_record_start
from pipelines.reading.streams import Stream, open_text
from pipelines.reading.workbooks import SHEET_SPLITTING, sheets_as_text

_HEAD_BYTES = 2**16
_MAPPER_BATCH_BYTES = 2**17  # its pairs are Python objects
_PART_SPLITTING = Splitting("\t", quoting=False)
_SIGNATURES = {
    b"\x1f\x8b": "it is compressed, so its name must end in .gz",
    b"BZh": "it is compressed, so its name must end in .bz2",
    b"\xfd7zXZ": "it is compressed, so its name must end in .xz",
    b"\x28\xb5\x2f\xfd": "it is compressed, so its name must end in .zst",
    b"\xd0\xcf\x11\xe0": "it is an Office document. If it is a workbook, name it .xls",
    b"%PDF-": "it is a PDF. Export its table as CSV",
    b"PK\x03\x04": "it is a zip archive. Unpack it or, if it is a workbook, name it .xlsx",
    b"PAR1": "it is Parquet, so its name must end in .parquet",
}


class TextReader:
    """Scans the text files of one block."""

    def __init__(self, intake: Intake) -> None:
        self._intake, self._plan = intake, intake.plan
        job = self._plan.job
        self._binder = None if job.mapper else Binder(job, self._plan.options.columns)
        self._scanner = Scanner(_MAPPER_BATCH_BYTES if job.mapper else None)

    def scans(self, file: SourceFile) -> Iterator[Scan]:
        """The scans that fill up while `file` is read. The rest waits for more files, or for `flush`."""
        options = self._plan.options
        if file.extension in WORKBOOKS:
            options = dataclasses.replace(options, decimal=options.decimal or "point")
            for sheet, text in sheets_as_text(file, self._plan.storage, options.sheet):
                yield from self._scan(file, io.BytesIO(text), options, SHEET_SPLITTING, sheet)
            return
        fixed = None
        if file.base_name.startswith("part-r-") and not options.separator:
            # An earlier job's output has no quotes, and a key such as "total" is a key.
            fixed, options = _PART_SPLITTING, dataclasses.replace(options, totals=options.totals or "keep")
        with open_text(file, self._plan.storage, options.encoding, self._intake.bytes_read) as stream:
            yield from self._scan(file, stream, options, fixed)

    def flush(self) -> Iterator[Scan]:
        return self._scanner.flush()

    def _scan(
        self, file: SourceFile, stream: Stream, options: Options, fixed: Splitting | None, sheet: str = ""
    ) -> Iterator[Scan]:
        block, span = self._intake.block, self._intake.span
        source = file._replace(sheet=sheet)
        layout, data = self._settle(source, stream, options, fixed)
        is_whole = len(data) < _HEAD_BYTES
        entry = self._intake.ledger.entry(file.name)
        if layout is None:
            span.start = span.stop = file.size
            return
        if block.start == 0:
            described = layout.description
            if sheet:  # its name stands in for the separator
                described = ", ".join([f"sheet '{sheet}'", *described.split(", ")[1:]])
            entry.layout = f"{entry.layout}; {described}" if entry.layout else described
            entry.notes += layout.notes
            piece, data = Piece(source, layout.body, block.stop, layout.lines_above), data[layout.body :]
            stream = io.BytesIO() if is_whole else stream
        else:
            start = max(block.start, layout.body)
            if not block.aligned and start > layout.body:
                start = next_record_start(stream, layout.dialect.splitting, start)
            stream.seek(start)
            piece, data = Piece(source, start, block.stop, 0), b""
        span.start = min(piece.position, file.size)
        yield from self._scanner.feed(piece, layout.dialect, stream, data)
        span.stop, span.lines = min(piece.position, file.size), piece.lines

    def _settle(
        self, file: SourceFile, stream: Stream, options: Options, fixed: Splitting | None
    ) -> tuple[Layout | None, bytes]:
        """The layout, and the bytes that were read to settle it."""
        data, size = b"", _HEAD_BYTES
        while True:
            while len(data) < size and (more := stream.read(size - len(data))):
                data += more
            _refuse_other_formats(file, data)
            if self._binder is None:
                return Layout(Dialect(LINES), len(BOM_UTF8) * data.startswith(BOM_UTF8), 0, "lines"), data
            try:
                with contextlib.closing(Head(file.place, data, len(data) < size, options.skip_rows)) as head:
                    return settle(head, self._binder, options, fixed), data
            except HeadTooShortError:
                size = min(8 * size, limits.RECORD_BYTES + 2)


def _refuse_other_formats(file: SourceFile, data: bytes) -> None:
    for signature, reason in _SIGNATURES.items():
        if data.startswith(signature) and (b"\0" in data or not data.isascii()):
            raise InputError(reason, file.place)
    if b"\0" in data[:1024]:
        reason = "it holds NUL bytes, so it is binary or in another encoding"
        raise InputError(f"{reason}. If it is Unicode text from Windows, pass --encoding utf-16", file.place)
