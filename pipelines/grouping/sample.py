"""A look at the start of the input, for the questions that a command's words leave open."""

from __future__ import annotations

import contextlib
import csv
import itertools
from collections.abc import Callable, Sequence
from functools import cached_property

import polars as pl

from pipelines.columns import MISSING, Date, Number, Text
from pipelines.errors import InputError
from pipelines.grouping.kinds import ONLY_CLOCK, Kind, column_name, column_named
from pipelines.job import Job
from pipelines.measures import Count
from pipelines.options import BLANKS, Options
from pipelines.reading import spellings
from pipelines.reading.batch import as_series
from pipelines.reading.block_reader import read_block
from pipelines.reading.blocks import PARQUET, WORKBOOKS, Block
from pipelines.reading.intake import Intake, Plan
from pipelines.reading.manifest import SourceFile
from pipelines.reading.parquet import open_parquet
from pipelines.reading.streams import open_text
from pipelines.reading.workbooks import sheets_as_text
from pipelines.storage import Storage

_FILES, _LINES, _BYTES, _RECORDS, _VALUES = 32, 50, 2**16, 10_000, 1000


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
        if file.extension in PARQUET:
            with open_parquet(file, self._storage) as parquet:
                return [parquet.schema_arrow.names]
        if file.extension in WORKBOOKS:
            _, data = next(sheets_as_text(file, self._storage, self.options.sheet), ("", b""))
        else:
            with open_text(file, self._storage, self.options.encoding) as stream:
                data = stream.read(_BYTES)
        lines = filter(None, data[:_BYTES].decode("utf-8-sig", "replace").splitlines())
        rows = []
        for line in itertools.islice(lines, _LINES + self.options.skip_rows):
            separators = [mark for mark in self.options.separator or "\t;|," if mark in line] or [BLANKS, "\t"]
            rows += [[cell.strip() for cell in next(csv.reader([line], delimiter=mark))] for mark in separators]
        return rows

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
        intake = Intake(Plan(job, self.options, self._storage), Block(self._files))
        with contextlib.closing(read_block(intake)) as batches:  # type: ignore[type-var]
            for batch in batches:
                for heading, kinds in found.items():
                    kinds |= _kinds_of(as_series(batch.columns[names[heading]]))
                if all(found.values()) and intake.ledger.records >= _RECORDS:
                    break
        return set().union(*found.values())


def _kinds_of(cells: pl.Series) -> set[Kind]:
    cells = cells.unique(maintain_order=True).head(_VALUES)
    cells = cells.filter(~cells.str.to_lowercase().is_in(MISSING))
    numbers = spellings.read_numbers(cells, Number(), ".")["reason"].is_null()
    numbers |= spellings.read_numbers(cells, Number(), ",")["reason"].is_null()
    dates = spellings.read_dates(cells, Date(), "dmy")["reason"].is_null()
    dates |= spellings.read_dates(cells, Date(), "mdy")["reason"].is_null()
    clocks = cells.str.contains(ONLY_CLOCK)
    text = ~(numbers | dates | clocks)
    found = {Kind.NUMBER: numbers, Kind.MOMENT: dates & ~numbers, Kind.CLOCK: clocks, Kind.TEXT: text}
    found[Kind.OTHER] = text & cells.str.contains(r"\d")  # such as $10 or 9 kg, which must not rank as text
    return {kind for kind, among in found.items() if among.any()}
