"""The format: tells how a file's records are laid out, and turns their fields into columns."""

from __future__ import annotations

import contextlib
import dataclasses
import io
import re
from codecs import BOM_UTF8
from collections.abc import Iterator

import msgspec
import numpy as np
import polars as pl

from pipelines import limits
from pipelines.errors import InputError, excerpt
from pipelines.formats.binding import heading_of
from pipelines.formats.context import BlockContext
from pipelines.formats.json.documents import Chunk, chunks
from pipelines.formats.json.fields import STRING, Decoded, Fields, fields_of, finite, is_full
from pipelines.formats.plan import Plan
from pipelines.formats.records import Records
from pipelines.formats.scanning.scan import Layout, Scan
from pipelines.formats.scanning.text_format import TextFormat
from pipelines.kernels.cuts import CR, LF, MARGIN
from pipelines.model.columns import Dated, Number, plain_heading
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import START_BYTES, Content, as_utf8
from pipelines.values.batch import Batch
from pipelines.values.cells import Cells, Converted, decoded
from pipelines.values.times import proven_date_order

_START = rb"(?:\xef\xbb\xbf)?\s*"
_LIKE_JSON = re.compile(_START + rb'(\[\s*)?\{\s*("(?:[^"\\\n]|\\.)*"\s*:|\})')
_ARRAY = re.compile(_START + rb"\[")
# An object whose first line is its bare brace, or that another follows on the same line.
_INDENTED = re.compile(_START + rb'\{[ \t]*\r?\n\s*"')
_RUN_TOGETHER = re.compile(rb"\}[ \t]*\{")
_SAMPLE_RECORDS = 200


class Json(TextFormat):
    endings = (".json", ".jsonl", ".ndjson")
    description = "JSON Lines"
    cost = 4
    batch_bytes = 2**23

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
        return is_cut or not _is_lines(start) or any(_paths(line) is not None for line in (first, *others))

    def layout(self, file: SourceFile, text: Content) -> tuple[Layout | None, bytes]:
        layout, data = super().layout(file, text)
        if layout:
            order = self._date_order(data.split(b"\n", _SAMPLE_RECORDS)[:_SAMPLE_RECORDS])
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
                yield self._batch(self._fields.decode(chunk.text, chunk.starts, chunk.ends, True), records, order)

    def batch(self, scan: Scan) -> Batch:
        origin, firsts = int(scan.cuts[0]) + 1, scan.records
        starts, ends = scan.cuts[firsts] + 1, scan.cuts[firsts + 1]
        ends = ends - (scan.text[ends - 1] == CR)
        text = scan.text[origin : scan.cuts[-1] + 1].tobytes()
        # Two such lines cannot be one value, which would need a comma between them.
        is_record = (scan.text[starts] == ord("{")) & (scan.text[ends - 1] == ord("}")) & (ends > starts)
        odd = np.flatnonzero(~is_record & (ends > starts))
        starts, ends = starts - origin, ends - origin
        is_record[odd] = [bool(text[starts[row] : ends[row]].strip(b" \t\x1a")) for row in odd]
        found = self._fields.decode(text, starts[is_record], ends[is_record], not is_record[odd].any())
        return self._batch(found, scan.origins(firsts[is_record]), scan.dialect.date_order)

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        text = as_utf8(content, file, self.context.plan.options.encoding)
        if _is_lines(text.start):
            lines = io.BufferedReader(text)
            records = [lines.readline(limits.RECORD_BYTES) for _ in range(_SAMPLE_RECORDS)]
        else:
            chunk = next(_chunks(file, text), None)
            records = chunk.first(_SAMPLE_RECORDS) if chunk else []
        names = dict.fromkeys(".".join(path) for record in records for path in _paths(record) or ())
        return [list(names)] if names else []

    def _date_order(self, records: list[bytes]) -> str | None:
        """The order of day and month that a file's first records prove."""
        if not (dated := [name for name in self._headings if isinstance(self.context.plan.columns[name], Dated)]):
            return None
        bounds = np.cumsum([0, *map(len, records)])
        cells = self._fields.decode(b"".join(records), bounds[:-1], bounds[1:], False).cells
        values = b"".join(cells.get(name, b"") for name in dated).replace(b"\\/", b"/")  # as PHP writes a slash
        return proven_date_order([value.strip('"') for value in values.decode(errors="replace").splitlines()])

    def _batch(self, found: Decoded, records: Records, order: str | None) -> Batch:
        context, rows = self.context, sum(records.counts)
        names = [name for name in self._headings if name in found.cells]  # `accept` fills in the others
        converted = {name: self._column(name, self._filled(name, found, records), order) for name in names}
        context.account.saw_fields([*self._fields.seen, *(self._headings[name][0] for name in names)])
        broken = None
        if found.failures:
            broken = pl.repeat(None, rows, dtype=pl.String, eager=True)
            broken.scatter(list(found.failures), list(found.failures.values()))
        return context.accept(converted, records, broken)

    def _filled(self, name: str, found: Decoded, records: Records) -> bytes:
        """A record that lacks a field gets its folder's value, whatever the other records of its batch have."""
        lines, headings = found.cells[name], self._headings[name]
        if not any(name in self.context.may_lack(file) for file in records.files) or is_full(lines):
            return lines
        cells, plain = lines.split(b"\n"), set(map(plain_heading, headings))
        for table in self.context.plan.lookups:
            if name in table.columns and cells.count(b"") > len(found.failures) + 1:
                reason = f"only some records have the field {excerpt(headings[0])}, which {table.name} has too"
                raise InputError(f"{reason}. Rename that table's column", records.files[0].name)
        fillers = []
        for file, count in zip(records.files, records.counts, strict=True):
            values = [value for folder, value in file.folder_columns.items() if plain_heading(folder) in plain]
            fillers += [msgspec.json.encode(values[0]) if values else b""] * count
        return b"".join((cell or filler) + b"\n" for cell, filler in zip(cells, fillers, strict=False))

    def _column(self, name: str, lines: bytes, order: str | None) -> Converted:
        """A line of JSON is nearly a cell of CSV. No value but a bare word can follow a line end with its letters."""
        plan = self.context.plan
        mark = {"point": ".", "comma": ",", None: None}[plan.options.decimal]
        lines = (b"\n" + lines).replace(b"\nnull", b"\n")
        if isinstance(plan.columns[name], Number):
            lines = lines.replace(b"\ntrue", b"\n1").replace(b"\nfalse", b"\n0")
            if mark == ",":  # which is about numbers in quotes
                lines = re.sub(rb"(\n-?\d+)\.", rb"\1,", lines)
        text = np.frombuffer(b"".join([bytes(MARGIN - 1), lines, bytes(MARGIN)]), np.uint8)
        cuts = np.flatnonzero(text == LF).astype(np.int32)
        reader, firsts = self.context.readers[name], text[cuts[:-1] + 1]
        if b"\\" in lines:
            column = reader.read_series(_unescaped(text, cuts), mark, order)
        else:
            cells = Cells(text, cuts, np.arange(len(firsts), dtype=np.int32), 0, quoting=True)
            column = reader.read(cells, mark, order=order)
        if not (nested := np.flatnonzero((firsts == ord("{")) | (firsts == ord("[")))).size:
            return column
        reasons = pl.repeat(None, len(firsts), dtype=pl.String, eager=True)
        reasons.scatter(nested, "holds an object or a list, not a value. Name a field inside an object as in user.plan")
        return column._replace(reasons=reasons if column.reasons is None else reasons.fill_null(column.reasons))


def _is_lines(start: bytes) -> bool:
    if _ARRAY.match(start) or _INDENTED.match(start):
        return False
    first, _, rest = start.strip().partition(b"\n")
    return bool(rest) or not _RUN_TOGETHER.search(STRING.sub(b"_", first))


def _paths(record: bytes) -> list[tuple[str, ...]] | None:
    with contextlib.suppress(msgspec.DecodeError, RecursionError, UnicodeDecodeError):
        return list(fields_of(finite(record.removeprefix(BOM_UTF8))))
    return None


def _chunks(file: SourceFile, text: Content) -> Iterator[Chunk]:
    is_array = bool(_ARRAY.match(text.start))
    if text.start.startswith(BOM_UTF8):
        text.read(len(BOM_UTF8))
    return chunks(text, file.place, is_array)


def _unescaped(text: np.ndarray, cuts: np.ndarray) -> pl.Series:
    values, valid = decoded(text, cuts[:-1] + 1, cuts[1:])
    is_string = values.str.starts_with('"')
    values = values.scatter(is_string.arg_true(), values.filter(is_string).str.json_decode(pl.String))
    return values.zip_with(valid, values + "\0?")  # a NUL makes a cell bad, with a word on --encoding
