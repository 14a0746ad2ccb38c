"""The formats, and the reading of a block whatever its files hold."""

from __future__ import annotations

from collections.abc import Iterator

import polars as pl

from pipelines.formats.context import BlockContext
from pipelines.formats.delimited.reader import Delimited
from pipelines.formats.json.reader import Json
from pipelines.formats.mapper import Mapper
from pipelines.formats.parquet import Parquet, stored_types
from pipelines.formats.pattern import Pattern
from pipelines.formats.plan import Plan
from pipelines.formats.protocol import Format
from pipelines.formats.results import EarlierResult
from pipelines.formats.workbook import Workbook
from pipelines.sources.block import Block
from pipelines.sources.download import downloads
from pipelines.sources.manifest import SourceFile
from pipelines.sources.mapped_edits import start_write_back
from pipelines.sources.streams import Content, open_content
from pipelines.values.batch import Batch

# The first that recognises a file reads it.
FORMATS: tuple[type[Format], ...] = (
    EarlierResult,
    Parquet,
    Workbook,
    Mapper,
    Pattern,
    Json,
    Delimited,
)


def format_named(file: SourceFile) -> type[Format]:
    """What a file's name suggests."""
    extension = file.extension
    return next((format for format in FORMATS if extension in format.endings), Delimited)


def read_block(context: BlockContext) -> Iterator[Batch]:
    readers: dict[type[Format], Format] = {}
    block, storage = context.block, context.plan.storage
    for file in block.files:
        context.account.entry(file.name)
    if not (wanted := list(filter(context.wants, block.files))):
        context.span.start, context.span.stop = block.start, block.stop
    for file, download in downloads(wanted, storage, block.stop, lambda file: file.extension not in Parquet.endings):
        if context.plan.options.cache:
            start_write_back(file)
        with open_content(file, storage, context.bytes_read, download) as content:
            format = _format_of(file, content, context.plan)
            if format not in readers:
                readers[format] = format(context)
            yield from readers[format].batches(file, content)
    for reader in readers.values():
        yield from reader.flush()


def own_rows(file: SourceFile, plan: Plan) -> list[list[str]]:
    """The rows that may hold a file's headings."""
    with open_content(file, plan.storage) as content:
        return _format_of(file, content, plan)(BlockContext(plan, Block((file,)))).first_rows(file, content)


def first_rows(file: SourceFile, plan: Plan) -> list[list[str]]:
    """The same, each with the headings that the file gets from its folders and from lookup tables."""
    rows, supplied = own_rows(file, plan), BlockContext(plan, Block((file,))).supplied_headings(file)
    return [[*row, *(heading for heading in supplied if heading not in row)] for row in rows]


def column_types(file: SourceFile, plan: Plan) -> dict[str, pl.DataType]:
    """The type of each heading, in a file that stores them."""
    if not file.size or file.extension not in ("", *Parquet.endings):
        return {}
    with open_content(file, plan.storage) as content:
        return stored_types(file, content) if Parquet.recognises(file, content, plan) else {}


def _format_of(file: SourceFile, content: Content, plan: Plan) -> type[Format]:
    return next(format for format in FORMATS if format.recognises(file, content, plan))
