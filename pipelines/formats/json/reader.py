"""The format: tells how a file's records are laid out, and turns their fields into columns."""

from __future__ import annotations

import dataclasses
import io
import itertools
import json
import re
from codecs import BOM_UTF8
from collections.abc import Iterator

import numpy as np
import polars as pl

from pipelines import limits
from pipelines.errors import InputError, excerpt
from pipelines.formats.binding import heading_of
from pipelines.formats.context import BlockContext
from pipelines.formats.json.documents import Chunk, chunks
from pipelines.formats.json.fields import Fields, Spans, paths_in
from pipelines.formats.plan import Plan
from pipelines.formats.records import Records
from pipelines.formats.scanning.scan import Layout, Scan
from pipelines.formats.scanning.text_format import TextFormat
from pipelines.kernels import json_tokens as kernel
from pipelines.kernels.cuts import MARGIN
from pipelines.model.columns import Dated, Number, plain_heading
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import START_BYTES, Content, as_utf8
from pipelines.values.batch import Batch, Converted
from pipelines.values.times import proven_date_order

_START = rb"(?:\xef\xbb\xbf)?\s*"
_LIKE_JSON = re.compile(_START + rb'(\[\s*)?\{\s*("(?:[^"\\\n]|\\.)*"\s*:|\})')
_ARRAY = re.compile(_START + rb"\[")
# An object whose first line is its bare brace, or that another follows on the same line.
_INDENTED = re.compile(_START + rb'\{[ \t]*\r?\n\s*"')
_RUN_TOGETHER = re.compile(rb"\}[ \t]*\{")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"?')  # it never goes back, so a long one costs no memory
_SAMPLE_RECORDS = 200
_COMPLAINTS = {
    kernel.BLANK: "it is not a JSON object",
    kernel.NO_OBJECT: "it is not a JSON object",
    kernel.ENDS_EARLY: "it is not valid JSON (it ends early)",
    kernel.MALFORMED: "it is not valid JSON (a value, quote, colon, comma or bracket is wrong or missing)",
    kernel.BAD_STRING: "it is not valid JSON (a string has a control character or a wrong escape)",
    kernel.TRAILING: "it is not valid JSON (trailing characters)",
    kernel.TOO_DEEP: "it is not valid JSON (it is nested too deeply)",
}


class Json(TextFormat):
    endings = (".json", ".jsonl", ".ndjson")
    description = "JSON Lines"
    batch_bytes = 2**24

    def __init__(self, context: BlockContext) -> None:
        super().__init__(context)
        plan = context.plan
        # A job that only counts names a column too, which may hold anything here.
        needed = {name for expression in plan.job.expressions for name in expression.meta.root_names()}
        needed.update(name for table in plan.lookups for name in table.keys)
        needed -= {name for table in plan.lookups if not table.yields_to_files for name in table.columns}
        self._headings = {name: [heading_of(name, c), *c.aliases] for name, c in plan.columns.items() if name in needed}
        self._fields = Fields(self._headings)

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        """A table may have JSON in its first column, so a line must be an object from end to end."""
        if file.extension in cls.endings:
            return True
        start, encoding = content.start, plan.options.encoding
        if encoding != "utf-8":
            start = start.decode(encoding, "ignore").encode()
        if plan.options.separator or not _LIKE_JSON.match(start):
            return False
        first, *others = start.strip().split(b"\n", 3)[:3]
        is_cut = not others and len(content.start) == START_BYTES
        return is_cut or not _is_lines(start) or any(paths_in(line) is not None for line in (first, *others))

    def layout(self, file: SourceFile, text: Content) -> tuple[Layout | None, bytes]:
        layout, data = super().layout(file, text)
        if layout:
            order = self._date_order(data.splitlines()[:_SAMPLE_RECORDS])
            layout.dialect = dataclasses.replace(layout.dialect, date_order=order)
        return layout, data

    def text_batches(self, file: SourceFile, text: Content) -> Iterator[Batch]:
        if _is_lines(text.start):
            yield from super().text_batches(file, text)
            return
        # Nothing shows where a record starts but all that comes before it, so the first block reads them all.
        context, span = self.context, self.context.span
        span.start, span.stop = file.size if context.block.start else 0, file.size
        if context.block.start == 0:
            context.account.entry(file.name).layout = "JSON array" if _ARRAY.match(text.start) else "JSON objects"
            text.expect([(len(text.start), file.size)])
            for number, chunk in enumerate(_chunks(file, text)):
                if number == 0:
                    order = self._date_order(chunk.first(_SAMPLE_RECORDS))
                records = Records([file], [len(chunk.starts)], chunk.lines, chunk.texts)
                yield self._batch(self._find(chunk.text, chunk.starts, chunk.ends), records, order)

    def batch(self, scan: Scan) -> Batch:
        firsts = scan.records
        starts, ends = scan.cuts.take(firsts) + 1, scan.cuts.take(firsts + 1)
        found = self._fields.find(scan.text, starts, ends)
        if len(blank := np.flatnonzero(found.faults == kernel.BLANK)):
            spans = {name: np.delete(own, blank, axis=0) for name, own in found.columns.items()}
            found, firsts = Spans(found.text, spans, np.delete(found.faults, blank)), np.delete(firsts, blank)
        return self._batch(found, scan.origins(None if firsts is scan.records else firsts), scan.dialect.date_order)

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        text = as_utf8(content, file, self.context.plan.options.encoding)
        if _is_lines(text.start):
            lines = io.BufferedReader(text)
            ended = (lines.readline(limits.RECORD_BYTES) for _ in range(_SAMPLE_RECORDS))
            records = list(itertools.islice((line for some in ended for line in some.splitlines()), _SAMPLE_RECORDS))
        else:
            chunk = next(_chunks(file, text), None)
            records = chunk.first(_SAMPLE_RECORDS) if chunk else []
        names = dict.fromkeys(".".join(path) for record in records for path in paths_in(record) or ())
        return [list(names)] if any(map(bytes.strip, records)) else []  # the run says what is wrong with them

    def _date_order(self, records: list[bytes]) -> str | None:
        """The order of day and month that a file's first records prove."""
        if not (dated := [name for name in self._headings if isinstance(self.context.plan.columns[name], Dated)]):
            return None
        ends = np.cumsum([len(record) + 1 for record in records], dtype=int)
        found = self._find(b"\n".join(records), ends - [len(record) + 1 for record in records], ends - 1)
        cells = [found.cells(name) for name in dated if name in found.columns]
        return proven_date_order([cell for some in cells for cell in some.strings()])

    def _find(self, text: bytes, starts: np.ndarray, ends: np.ndarray) -> Spans:
        padded = np.frombuffer(text + bytes(MARGIN), np.uint8)
        return self._fields.find(padded, starts.astype(np.int32), ends.astype(np.int32))

    def _batch(self, found: Spans, records: Records, order: str | None) -> Batch:
        context, names = self.context, list(found.columns)  # `accept` fills in the others
        converted = {name: self._column(name, self._filled(name, found, records), order) for name in names}
        context.account.saw_fields([*self._fields.seen, *(self._headings[name][0] for name in names)])
        broken = pl.Series(found.faults).replace_strict(_COMPLAINTS, default=None) if found.faults.any() else None
        return context.accept(converted, records, broken)

    def _filled(self, name: str, found: Spans, records: Records) -> Spans:
        """A record that lacks a field gets its folder's value, whatever the other records of its batch have."""
        spans, headings = found.columns[name], self._headings[name]
        if not any(name in self.context.may_lack(file) for file in records.files) or spans[:, 1].all():
            return found
        for table in self.context.plan.lookups:
            if name in table.columns and ((spans[:, 1] == 0) & (found.faults == 0)).any():
                reason = f"only some records have the field {excerpt(headings[0])}, which {table.name} has too"
                raise InputError(f"{reason}. Rename that table's column", records.files[0].name)
        fillers, plain = [], set(map(plain_heading, headings))
        for file in records.files:
            values = [value for folder, value in file.folder_columns.items() if plain_heading(folder) in plain]
            fillers.append(json.dumps(values[0]).encode() if values else b"")
        if not any(fillers):
            return found
        bounds = np.cumsum([spans.max(), *map(len, fillers)], dtype=np.int32)
        text = np.append(found.text[: bounds[0]], np.frombuffer(b"".join([*fillers, bytes(MARGIN)]), np.uint8))
        stand_ins = np.repeat(np.column_stack([bounds[:-1], bounds[1:]]), records.counts, axis=0)
        return Spans(text, {name: np.where(spans[:, 1:] > 0, spans, stand_ins)}, found.faults)

    def _column(self, name: str, found: Spans, order: str | None) -> Converted:
        plan = self.context.plan
        mark = plan.options.decimal_mark
        numeric = isinstance(plan.columns[name], Number)
        cells = found.cells(name, numeric, mark if mark and numeric else ".")
        column = self.context.readers[name].read(cells, mark, order=order)
        starts, ends = found.columns[name].T
        short = np.flatnonzero(ends - starts == 1)  # only a bracket stands for an object or a list
        if not len(nested := short[found.text.take(starts.take(short)) > ord("9")]):
            return column
        reasons = pl.repeat(None, len(starts), dtype=pl.String, eager=True)
        reasons.scatter(nested, "holds an object or a list, not a value. Name a field inside an object as in user.plan")
        return column._replace(reasons=reasons if column.reasons is None else reasons.fill_null(column.reasons))


def _is_lines(start: bytes) -> bool:
    if _ARRAY.match(start) or _INDENTED.match(start):
        return False
    first, _, rest = start.strip().partition(b"\n")
    return bool(rest) or not _RUN_TOGETHER.search(_STRING.sub(b"_", first))


def _chunks(file: SourceFile, text: Content) -> Iterator[Chunk]:
    is_array = bool(_ARRAY.match(text.start))
    if text.start.startswith(BOM_UTF8):
        text.read(len(BOM_UTF8))
    return chunks(text, file.place, is_array)
