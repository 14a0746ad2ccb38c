"""What a format must do. Each is one module, and one line in `registry.py`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import ClassVar, Protocol

from pipelines.formats.context import BlockContext, Plan
from pipelines.model.options import Options
from pipelines.sources.manifest import SourceFile
from pipelines.sources.streams import Content
from pipelines.values.batch import Batch


class Format(Protocol):
    """An instance reads the files of one block that are in its format."""

    endings: ClassVar[tuple[str, ...]] = ()  # they guide the cutting into blocks, before any file is opened
    cost: ClassVar[int] = 1  # the time that a byte takes, beside one of delimited text
    context: BlockContext

    def __init__(self, context: BlockContext) -> None:
        self.context = context

    @classmethod
    def can_split(cls, options: Options) -> bool:
        """Whether a task can read just the records that start in a range of a file's bytes."""

    @classmethod
    def recognises(cls, file: SourceFile, content: Content, plan: Plan) -> bool:
        """Whether the file is in this format, by its name or by `content.start`."""

    def batches(self, file: SourceFile, content: Content) -> Iterator[Batch]:
        """The block's records in this file, from `context.accept`. It sets the file's layout and `context.span`."""

    def flush(self) -> Iterator[Batch]:
        """What was held back so that small files share a batch."""
        return iter(())

    def first_rows(self, file: SourceFile, content: Content) -> list[list[str]]:
        """The rows that may hold the file's headings."""
