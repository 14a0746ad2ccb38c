"""A look at the start of the input, for the questions that a command's words leave open."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from functools import cached_property

import polars as pl

from pipelines.errors import InputError
from pipelines.formats.context import BlockContext, Plan
from pipelines.formats.registry import first_rows, read_block
from pipelines.model.columns import MISSING, Date, Number, Text
from pipelines.model.job import Job
from pipelines.model.measures import Count
from pipelines.model.options import Options
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import Storage
from pipelines.sql.types import ONLY_CLOCK, Kind, column_name, column_named
from pipelines.values import parsing
from pipelines.values.batch import as_series

_FILES, _RECORDS, _VALUES = 32, 10_000, 1000


class Sample:
    """Reads nothing until it is asked. It takes files by name, so their order on the command line is nothing to it."""

    def __init__(self, list_files: Callable[[], Sequence[SourceFile]], options: Options, storage: Storage) -> None:
        self._list_files, self.options, self._storage = list_files, options, storage

    @cached_property
    def _files(self) -> tuple[SourceFile, ...]:
        return tuple(sorted(file for file in self._list_files() if file.size)[:_FILES])

    @cached_property
    def rows(self) -> list[list[str]]:
        """All that may be the header. Which row it is can only be told once the columns are known."""
        if self.options.columns:
            return [list(self.options.columns)]
        for rows in filter(None, map(self._first_rows, self._files)):
            return rows
        raise InputError("no records in any file")

    @cached_property
    def headings(self) -> list[str]:
        return list(dict.fromkeys(cell for row in self.rows for cell in row if cell))

    def _first_rows(self, file: SourceFile) -> list[list[str]]:
        return first_rows(file, Plan(Job(name="group", measures={"count": Count()}), self.options, self._storage))

    def kinds(self, headings: Sequence[str], beside: Sequence[str]) -> set[Kind]:
        """What the first values of some columns are. The columns `beside` them help to find the header."""
        names = {heading: column_name(heading, Kind.TEXT) for heading in (*headings, *beside)}
        job = Job(
            name="group",
            columns=dict.fromkeys(names.values(), Text()),
            measures={name: Count(column_named(name)) for name in names.values()},
            totals="skip",
            positional=False,
        )
        found: dict[str, set[Kind]] = {heading: set() for heading in headings}
        context = BlockContext(Plan(job, self.options, self._storage), Block(self._files))
        with contextlib.closing(read_block(context)) as batches:  # type: ignore[type-var]
            for batch in batches:
                for heading, kinds in found.items():
                    kinds |= _kinds_of(as_series(batch.columns[names[heading]]))
                if all(found.values()) and context.account.records >= _RECORDS:
                    break
        return set().union(*found.values())


def _kinds_of(cells: pl.Series) -> set[Kind]:
    cells = cells.unique(maintain_order=True).head(_VALUES)
    cells = cells.filter(~cells.str.to_lowercase().is_in(MISSING))
    numbers = parsing.read_numbers(cells, Number(), ".")["reason"].is_null()
    numbers |= parsing.read_numbers(cells, Number(), ",")["reason"].is_null()
    dates = parsing.read_dates(cells, Date(), "dmy")["reason"].is_null()
    dates |= parsing.read_dates(cells, Date(), "mdy")["reason"].is_null()
    clocks = cells.str.contains(ONLY_CLOCK)
    text = ~(numbers | dates | clocks)
    found = {Kind.NUMBER: numbers, Kind.MOMENT: dates & ~numbers, Kind.CLOCK: clocks, Kind.TEXT: text}
    found[Kind.OTHER] = text & cells.str.contains(r"\d")  # such as $10 or 9 kg, which must not rank as text
    return {kind for kind, among in found.items() if among.any()}
