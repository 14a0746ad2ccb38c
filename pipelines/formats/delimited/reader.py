"""The format of CSV and its kin, which takes any file that no other format recognises."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import itertools
import re
import sys
from collections.abc import Iterator
from typing import cast

from pipelines import limits
from pipelines.errors import InputError
from pipelines.formats.delimited.batches import delimited_batch
from pipelines.formats.delimited.first_lines import Head, HeadTooShortError
from pipelines.formats.delimited.footer import Footer, find_footer
from pipelines.formats.delimited.layout import possible_splittings, settle
from pipelines.formats.delimited.shape import TableLayout
from pipelines.formats.delimited.sums import SumCheck, enter_sums
from pipelines.formats.plan import Plan
from pipelines.formats.scanning import scanner
from pipelines.formats.scanning.scan import Layout, Scan
from pipelines.formats.scanning.scanner import Piece
from pipelines.formats.scanning.text_format import TextFormat
from pipelines.model.options import NONE, Options
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import START_BYTES, Content, Stream, as_utf8, open_content
from pipelines.values.batch import Batch

_HADOOP_PART = re.compile(r"part-(r-.*|(m-)?\d+)")


class Delimited(TextFormat):
    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return True

    def layout(self, file: SourceFile, text: Content) -> tuple[Layout | None, bytes]:
        options, data, size = self._options_for(file, text), b"", START_BYTES
        while True:
            while len(data) < size and (more := text.read(size - len(data))):
                data += more
            try:
                with contextlib.closing(Head(file.place, data, len(data) < size, options)) as head:
                    binder = self.context.binder_for(file, lambda: _headings(head))
                    return settle(head, binder, self.context.account.evidence, file.name), data
            except HeadTooShortError:
                size = min(8 * size, limits.RECORD_BYTES + 2)

    def piece_batches(self, piece: Piece, text: Content, read_ahead: bytes | None) -> Iterator[Batch]:
        file, layout, footer = piece.file, cast(TableLayout, piece.layout), cast(Footer | None, None)
        if read_ahead is not None and layout.shape.starts_unlabelled:
            read_ahead = self._past_sums(piece, text, read_ahead)
        above = b""
        if self.context.block.start and (first := max(layout.body, file.size - scanner.TAIL_BYTES)) < piece.position:
            text.seek(first)  # each block that reaches the file's last bytes must judge by the same ones
            while more := text.read(piece.position - first - len(above)):
                above += more

        def trim(tail: bytes, file_end: int) -> None:
            nonlocal footer
            tail = (above + tail)[-scanner.TAIL_BYTES :]
            origin = file_end - len(tail)

            def times_summed(start: int, end: int, fields: list[int], is_labelled: bool) -> int:
                if is_labelled and self.context.plan.options.totals != "skip":  # a second reading is only for doubts
                    return 0
                check = self._sum_check(piece, text, fields)
                return check.times(tail[start:end], tail[:start], range(layout.body, origin + start), is_labelled)

            skip_footer = self.context.plan.options.skip_footer
            found = find_footer(tail, origin <= layout.body, layout.shape, skip_footer, times_summed)
            if found and 0 <= origin + found.start - piece.position < piece.bytes_left:
                footer, piece.stop = found._replace(start=origin + found.start), origin + found.start

        piece.trim = trim
        yield from super().piece_batches(piece, text, read_ahead)
        piece.trim = None
        if footer and piece.position == footer.start:
            if footer.sums and self.context.plan.totals == "stop":
                yield from self.flush()  # so that a subtotal above is named first
            footer.enter(file, piece.lines, self.context)
            piece.position = file.size

    def _past_sums(self, piece: Piece, text: Content, read_ahead: bytes) -> bytes:
        """Moves past a first row that holds the sums of those below, as advertising platforms export it."""
        shape, file = cast(TableLayout, piece.layout).shape, piece.file
        if not (row := shape.first_row) or not (fields := shape.summed_fields(row)):
            return read_ahead
        own, below = read_ahead[: row.end - piece.position], read_ahead[row.end - piece.position :]
        is_all = piece.position + len(read_ahead) < START_BYTES
        records = range(row.end, row.end + len(below) if is_all else sys.maxsize)
        if not (times := self._sum_check(piece, text, fields).times(own, below, records, False)):
            return read_ahead
        enter_sums(row.text, file, row.line, self.context, times)
        piece.position, piece.lines = row.end, piece.lines + len(own.splitlines())
        return below

    def _sum_check(self, piece: Piece, text: Content, fields: list[int]) -> SumCheck:
        reopen = functools.partial(self._reopened, piece.file, text)
        return SumCheck(piece.file, cast(TableLayout, piece.layout), fields, self.context.plan, reopen)

    def batch(self, scan: Scan) -> Batch:
        return delimited_batch(scan, self.context)

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        text = content if file.sheet else as_utf8(content, file, self.context.plan.options.encoding)
        head = Head(file.place, text.start, True, self._options_for(file, text))
        return _first_rows(head) if head.top else []

    def _options_for(self, file: SourceFile, text: Content) -> Options:
        """The run's options, with what the kind of file settles."""
        options = self.context.plan.options
        if file.sheet:
            known = {"separator": "\t", "quote": None, "escape": None, "decimal": options.decimal or "point"}
        elif options.separator is None and (part := _HADOOP_PART.fullmatch(file.base_name)):
            if not (part[1].startswith("r-") or b"\t" in text.start):
                return options
            # A job's output has no quotes or comments, and a key such as "total" is a key.
            known = {"separator": "\t", "quote": NONE, "comment": NONE, "totals": options.totals or "keep"}
        else:
            return options
        return dataclasses.replace(options, **known)  # type: ignore[arg-type]

    @contextlib.contextmanager
    def _reopened(self, file: SourceFile, text: Content) -> Iterator[Stream]:
        if file.sheet:
            position = text.tell()
            text.seek(0)
            try:
                yield text
            finally:
                text.seek(position)
        else:
            with open_content(file, self.context.plan.storage) as content:
                yield as_utf8(content, file, self.context.plan.options.encoding)


def _first_rows(head: Head) -> list[list[str]]:
    """The lines that may be the header, split in each way that may be right."""
    rows: list[list[str]] = []
    for splitting in possible_splittings(head):
        with contextlib.suppress(InputError):
            rows += [row.cells for row in itertools.islice(head.rows(splitting), head.reach)]
    return rows


def _headings(head: Head) -> list[str]:
    return [cell for row in _first_rows(head) for cell in row]
