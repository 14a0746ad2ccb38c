"""The formats, and the reading of a block whatever its files hold."""

from __future__ import annotations

from collections.abc import Iterator

from pipelines.formats.context import BlockContext, Plan
from pipelines.formats.delimited.reader import Delimited
from pipelines.formats.mapper import Mapper
from pipelines.formats.parquet import Parquet
from pipelines.formats.protocol import Format
from pipelines.formats.workbook import Workbook
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Content, open_content
from pipelines.values.batch import Batch

# The first that recognises a file reads it.
FORMATS: tuple[type[Format], ...] = (
    Parquet,
    Workbook,
    Mapper,
    Delimited,
)


def format_named(file: SourceFile) -> type[Format]:
    """What a file's name suggests."""
    extension = file.extension
    return next((format for format in FORMATS if extension in format.endings), Delimited)


def read_block(context: BlockContext) -> Iterator[Batch]:
    readers: dict[type[Format], Format] = {}
    for file in context.block.files:
        context.account.entry(file.name)
        with open_content(file, context.plan.storage, context.bytes_read) as content:
            format = _format_of(file, content, context.plan)
            if format not in readers:
                readers[format] = format(context)
            yield from readers[format].batches(file, content)
    for reader in readers.values():
        yield from reader.flush()


def first_rows(file: SourceFile, plan: Plan) -> list[list[str]]:
    """The rows that may hold a file's headings."""
    with open_content(file, plan.storage) as content:
        return _format_of(file, content, plan)(BlockContext(plan, Block((file,)))).first_rows(file, content)


def _format_of(file: SourceFile, content: Content, plan: Plan) -> type[Format]:
    return next(format for format in FORMATS if format.recognises(file, content, plan))
