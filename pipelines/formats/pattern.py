"""Log lines -> batches, by a regular expression whose named groups are the columns."""

from __future__ import annotations

import dataclasses
import functools
import re

import numpy as np
import polars as pl

from pipelines.errors import UsageError, printable
from pipelines.formats.frames import headings_of
from pipelines.formats.plan import Plan
from pipelines.formats.scanning.scan import Layout, Scan
from pipelines.formats.scanning.text_format import TextFormat
from pipelines.kernels.cuts import CR
from pipelines.model.columns import Dated
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Content
from pipelines.values.batch import Batch
from pipelines.values.cells import decoded
from pipelines.values.times import proven_date_order

# At each character these have only one way to go on, which makes the search four times as fast.
_WORD, _WORDS = r'(?:[^ "\\]|\\.)*', r'(?:[^"\\]|\\.)*'
_COMMON = (
    r"^(?P<client>[^ ]+) [^ ]+ (?P<user>[^ ]+) \[(?P<time>[^\]]+)\] "
    rf'"(?P<method>{_WORD})(?: (?P<url>{_WORD})(?: {_WORDS})?)?" (?P<status>[0-9]{{3}}) (?P<bytes>[0-9]+|-)'
)
_MORE_FIELDS = "(?: .*)?$"
PATTERNS = {
    "common": _COMMON + _MORE_FIELDS,
    "combined": rf'{_COMMON} "(?P<referrer>{_WORDS})" "(?P<agent>{_WORDS})"{_MORE_FIELDS}',
}
_MATCHED = "_matched_"
_FIRST_LINES = 200


class Pattern(TextFormat):
    description = "lines by --pattern"
    batch_bytes = 2**23

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return plan.options.pattern is not None

    def layout(self, file: SourceFile, text: Content) -> tuple[Layout | None, bytes]:
        layout, data = super().layout(file, text)
        headings, columns = headings_of(file, self._names, self.context), self.context.plan.columns
        if layout and (dated := {heading for name, heading in headings.items() if isinstance(columns[name], Dated)}):
            lines = pl.Series(data[layout.body :].decode(errors="replace").splitlines()[:_FIRST_LINES], dtype=pl.String)
            groups = lines.str.extract_groups(self._capturing(dated)).struct.unnest()
            order = proven_date_order([cell for heading in dated for cell in groups[heading].drop_nulls()])
            layout.dialect = dataclasses.replace(layout.dialect, date_order=order)
        return layout, data

    def batch(self, scan: Scan) -> Batch:
        context, options = self.context, self.context.plan.options
        starts, ends = scan.cuts[scan.records] + 1, scan.cuts[scan.records + 1]
        lines, valid = decoded(scan.text, starts, np.maximum(starts, ends - (scan.text[ends - 1] == CR)))
        is_record = lines.str.contains(r"\S")
        if options.comment not in (None, "none"):
            is_record &= ~lines.str.starts_with(options.comment)
        headings = headings_of(scan.segments[0].file, self._names, context)
        groups = lines.filter(is_record).str.extract_groups(self._capturing(set(headings.values()))).struct.unnest()
        converted, mark = {}, options.decimal_mark
        for name, heading in headings.items():
            cells = groups[heading]
            if not valid.all():  # a NUL makes a cell bad, with a word on --encoding
                is_bad = cells.str.contains("\ufffd").fill_null(False) & ~valid.filter(is_record)
                cells = cells.zip_with(~is_bad, cells + "\0?")
            converted[name] = context.readers[name].read_series(cells, mark, scan.dialect.date_order)
        broken = pl.select(pl.when(groups[_MATCHED].is_null()).then(pl.lit("it does not match --pattern"))).to_series()
        return context.accept(converted, scan.origins(scan.records[is_record.to_numpy()]), broken)

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        return [self._names]

    @property
    def _pattern(self) -> str:
        given = self.context.plan.options.pattern or ""
        return PATTERNS.get(given, given)

    @functools.cached_property
    def _names(self) -> list[str]:
        try:
            groups = pl.Series([""]).str.extract_groups(self._pattern).struct.fields
        except pl.exceptions.PolarsError as problem:
            cause = re.search(r"(?m)^error: (.*)", str(problem)) or re.search("(.*)", str(problem))
            raise UsageError(f"--pattern is not a regular expression: {printable(cause[1] if cause else '')}") from None
        if not (names := [name for name in groups if not name.isdigit()]):
            raise UsageError(rf"--pattern is {' or '.join(PATTERNS)}, or has named groups such as (?P<ms>\d+)")
        return names

    def _capturing(self, names: set[str]) -> str:
        """The pattern with only these groups, since each costs time, and one that shows a match."""
        pattern = self._pattern
        for name in set(self._names) - names:
            pattern = pattern.replace(f"(?P<{name}>", "(?:")
        return f"(?:{pattern})(?P<{_MATCHED}>)"
