"""Parquet row groups -> batches. A record's line is its row number, and `user.plan` names a struct's field."""

from __future__ import annotations

import contextlib
import shutil
import tempfile
from collections.abc import Iterator
from typing import Any

import polars as pl

from pipelines.errors import InputError
from pipelines.formats.frames import frame_batch, headings_of
from pipelines.formats.plan import Plan
from pipelines.formats.protocol import Format
from pipelines.model.options import Options
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Content, Stream, damage
from pipelines.values.batch import Batch

_BATCH_ROWS, _BATCH_BYTES = 2**19, 2**26
_BUFFER_BYTES = 2**20  # of each column, so that a huge row group is never held whole
# Text is taken as codes if it was stored in few bytes a row, and its row groups are worth a batch each.
# Past that, pyarrow builds the dictionary anew, which is several times slower than plain text.
_CODED_BYTES, _CODED_ROWS = 5, 10_000


class Parquet(Format):
    endings = (".parquet", ".pq")
    cost = 6
    description = "Parquet"

    @classmethod
    def can_split(cls, options: Options) -> bool:
        return True

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        return file.extension in cls.endings or content.start.startswith((b"PAR1\x15", b"PAR1\x16", b"PAR1\x19"))

    def batches(self, file: SourceFile, content: Content) -> Iterator[Batch]:
        context = self.context
        if context.plan.job.mapper:
            raise InputError("a mapper reads lines of text, and this is Parquet", file.name)
        block, span = context.block, context.span
        context.account.entry(file.name).layout = self.description
        span.start, stop, done = block.start, file.size if block.stop is None else block.stop, 0
        if file.size:
            with _opened(file, content) as table:
                headings, first = self.headings(file, list(table.names)), table.names[0]
                count = table.metadata.num_row_groups
                groups = [group for group in range(count) if block.start <= group * file.size // count < stop]
                wanted = {*headings.values(), *self.also_read()} or {first}
                runs = [(groups, wanted)]
                if count - 1 in groups and first not in wanted and self.may_label_totals(table.dtypes([first])[first]):
                    runs = [(groups[:-1], wanted), (groups[-1:], wanted | {first})]
                content.expect(span for run in runs for span in table.ranges(*run))
                most_rows = min(_BATCH_ROWS, max(_CODED_ROWS, block.size))  # a glance at a file stays short
                for chunk in (chunk for run in runs for chunk in table.chunks(*run, most_rows)):
                    yield self.batch(file, chunk, headings, first, done + 1)
                    done += len(chunk)
        span.stop, span.lines = stop, done

    def headings(self, file: SourceFile, names: list[str]) -> dict[str, str]:
        return headings_of(file, names, self.context)

    def also_read(self) -> tuple[str, ...]:
        return ()

    def may_label_totals(self, dtype: pl.DataType) -> bool:
        """Whether a first column of this type is read from the last row group, though the job does not use it."""
        return dtype == pl.String and self.context.plan.totals != "keep"

    def batch(self, file: SourceFile, chunk: Any, headings: dict[str, str], first: str, line: int) -> Batch:
        return frame_batch(file, chunk, headings, first, line, self.context)

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        with _opened(file, content) as table:
            return [table.names]


def stored_types(file: SourceFile, content: Content) -> dict[str, pl.DataType]:
    with _opened(file, content) as table:
        return table.dtypes(table.names)


@contextlib.contextmanager
def _opened(file: SourceFile, content: Content) -> Iterator[_Table]:
    if not file.compression:
        content.expect(())
        yield _Table(file, content)
        return
    with tempfile.TemporaryFile() as unpacked:  # it is read from its end
        shutil.copyfileobj(content, unpacked)
        yield _Table(file, unpacked)


class _Source:
    """A stream as pyarrow reads it. It would copy each plain `read` twice."""

    closed = False

    def __init__(self, stream: Stream) -> None:
        self._stream, self.seek, self.tell = stream, stream.seek, stream.tell

    def read(self, size: int) -> Any:
        import pyarrow

        buffer, filled = pyarrow.allocate_buffer(size), 0
        while filled < size and (count := self._stream.readinto(memoryview(buffer).cast("B")[filled:])):
            filled += count
        return buffer[:filled]


class _Table:
    """A file's columns, with each struct's fields in its place."""

    def __init__(self, file: SourceFile, stream: Stream) -> None:
        self._file, self._source = file, _Source(stream)
        with damage(file, "Parquet"):
            parquet = self._reader()
            self.metadata, self._fields = parquet.metadata, _flattened(parquet.schema_arrow.empty_table()).schema
            self._paths = [parquet.schema.column(at).path for at in range(self.metadata.num_columns)]
        self.names: list[str] = self._fields.names
        self._top = set(parquet.schema_arrow.names)
        if not self.names:
            raise InputError("it has no columns", file.name)

    def dtypes(self, names: list[str]) -> dict[str, pl.DataType]:
        return {field.name: _dtype(field.type) for field in self._fields if field.name in names}

    def ranges(self, groups: list[int], names: set[str]) -> Iterator[tuple[int, int]]:
        """The bytes that hold these columns of these row groups."""
        leaves = [at for at, path in enumerate(self._paths) if path in names]
        for group in map(self.metadata.row_group, groups):
            for chunk in map(group.column, leaves):
                start = min(filter(None, (chunk.dictionary_page_offset, chunk.data_page_offset)), default=0)
                yield start, min(self._file.size, start + chunk.total_compressed_size)

    def chunks(self, groups: list[int], names: set[str], most_rows: int) -> Iterator[Any]:
        """Record batches of these columns."""
        if not groups:
            return
        sample = self.metadata.row_group(groups[0])
        rows = max(1, sample.num_rows)
        sizes = {
            path: sample.column(at).total_uncompressed_size for at, path in enumerate(self._paths) if path in names
        }
        coded = [name for name in sizes.keys() & self._top if _CODED_ROWS <= rows > sizes[name] / _CODED_BYTES]
        coded = [name for name in coded if not self._has_deltas(groups, name)]
        batch_rows = max(1, min(most_rows, _BATCH_BYTES * rows // max(1, sum(sizes.values()))))
        with damage(self._file, "Parquet"):
            reader = self._reader(metadata=self.metadata, read_dictionary=coded)
            chunks = reader.iter_batches(batch_rows, groups, sorted(names, key=self.names.index), use_threads=False)
        while True:
            with damage(self._file, "Parquet"):
                if (chunk := next(chunks, None)) is None:
                    return
            yield from [chunk] if names <= self._top else _flattened(chunk).to_batches()

    def _has_deltas(self, groups: list[int], name: str) -> bool:
        """pyarrow cannot give such a column as codes."""
        chunks = (self.metadata.row_group(group).column(self._paths.index(name)) for group in groups)
        return any(encoding.startswith("DELTA") for chunk in chunks for encoding in chunk.encodings)

    def _reader(self, **options: Any) -> Any:
        import pyarrow.parquet

        # Spark's INT96 times would wrap outside the years 1677 to 2262 as nanoseconds.
        return pyarrow.parquet.ParquetFile(
            pyarrow.PythonFile(self._source, "r"),
            buffer_size=_BUFFER_BYTES,
            pre_buffer=False,
            coerce_int96_timestamp_unit="us",
            page_checksum_verification=True,
            **options,
        )


def _flattened(columns: Any) -> Any:
    import pyarrow

    table = pyarrow.table(columns)
    while any(map(pyarrow.types.is_struct, table.schema.types)):
        table = table.flatten()
    return table


def _dtype(stored: Any) -> pl.DataType:
    import pyarrow
    from pyarrow import types

    if types.is_dictionary(stored):
        return _dtype(stored.value_type)
    if types.is_nested(stored):  # Polars panics on some, and no job can use one
        return pl.List(pl.Null)
    if types.is_decimal256(stored):
        return pl.Decimal(scale=min(max(stored.scale, 0), 38))
    dtype = pl.Series(pyarrow.nulls(0, getattr(stored, "storage_type", stored))).dtype
    return pl.String() if dtype == pl.Binary else dtype
