"""The format of CSV and its kin, which takes any file that no other format recognises."""

from __future__ import annotations

import contextlib
import csv
import dataclasses
import itertools

from pipelines import limits
from pipelines.formats.context import Plan
from pipelines.formats.delimited.batches import delimited_batch
from pipelines.formats.delimited.first_lines import Head, HeadTooShortError
from pipelines.formats.delimited.layout import settle
from pipelines.formats.scanning.dialect import Splitting
from pipelines.formats.scanning.scanner import Scan
from pipelines.formats.scanning.text_format import Layout, TextFormat
from pipelines.model.options import BLANKS
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import START_BYTES, Content, as_utf8
from pipelines.values.batch import Batch

_HEADER_LINES = 50


class Delimited(TextFormat):
    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return True

    def layout(self, file: SourceFile, text: Content) -> tuple[Layout | None, bytes]:
        options, fixed = self.context.plan.options, None
        if file.sheet:
            fixed, options = Splitting("\t"), dataclasses.replace(options, decimal=options.decimal or "point")
        elif file.base_name.startswith("part-r-") and not options.separator:
            # An earlier job's output has no quotes, and a key such as "total" is a key.
            fixed = Splitting("\t", quoting=False)
            options = dataclasses.replace(options, totals=options.totals or "keep")
        data, size = b"", START_BYTES
        while True:
            while len(data) < size and (more := text.read(size - len(data))):
                data += more
            try:
                with contextlib.closing(Head(file.place, data, len(data) < size, options.skip_rows)) as head:
                    return settle(head, self.context.binder, options, fixed), data
            except HeadTooShortError:
                size = min(8 * size, limits.RECORD_BYTES + 2)

    def batch(self, scan: Scan) -> Batch:
        return delimited_batch(scan, self.context)

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        options = self.context.plan.options
        start = content.start if file.sheet else as_utf8(content, file, options.encoding).start
        lines, rows = filter(None, start.decode("utf-8-sig", "replace").splitlines()), []
        for line in itertools.islice(lines, _HEADER_LINES + options.skip_rows):
            separators = [mark for mark in options.separator or "\t;|," if mark in line] or [BLANKS, "\t"]
            rows += [[cell.strip() for cell in next(csv.reader([line], delimiter=mark))] for mark in separators]
        return rows
