"""A look at the start of the input, for the questions that a command's words leave open."""

from __future__ import annotations

import contextlib
import functools
import itertools
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

import polars as pl

from pipelines.errors import InputError
from pipelines.formats.context import BlockContext, Plan
from pipelines.formats.lookups import make_plan
from pipelines.formats.registry import column_types, first_rows, read_block
from pipelines.model.columns import Column, Duration, Number, Text, Timestamp, plain_heading
from pipelines.model.job import Job
from pipelines.model.measures import Count
from pipelines.model.options import Options
from pipelines.sources.block import Block
from pipelines.sources.manifest import SourceFile
from pipelines.sources.storage import Storage
from pipelines.sql.kinds import TIMED, Kind
from pipelines.values import likeness
from pipelines.values.batch import as_series
from pipelines.values.column_reader import ColumnReader

_FILES, _RECORDS, _VALUES = 32, 10_000, 1000
_GLANCE_BYTES = 2**14
_SHOWN = {Kind.NUMBER: Number(), Kind.DURATION: Duration(), Kind.MOMENT: Timestamp()}
_CLOCK = re.compile(r":|\dT\d")
_OFFSET = re.compile(r":[\d.]+ ?(Z|UTC|GMT|[-+]\d\d:?(\d\d)?)$")


class Sample:
    """Reads only what it is asked. It takes files by name, so their order on the command line is nothing to it.

    A file that cannot be read is passed over: a filter may spare it, and if not the run says what is wrong.
    `beside` are all the headings in use, which help to find a file's header.
    """

    def __init__(self, files: Sequence[SourceFile], options: Options, storage: Storage) -> None:
        self.options, self._storage = options, storage
        self._files = sorted(file for file in files if file.size)
        self.beside: Sequence[str] = ()
        self.kinds = functools.cache(self._kinds)

    @cached_property
    def _plan(self) -> Plan:
        return make_plan(Job(name="group", measures={"count": Count()}), self.options, self._storage)

    @cached_property
    def rows(self) -> list[list[str]]:
        """All that may be the header. Which row it is can only be told once the columns are known."""
        problem = InputError("no records in any file")
        for file in self._files[:_FILES]:
            if self.options.columns:
                return [[*self.options.columns, *BlockContext(self._plan, Block((file,))).supplied_headings(file)]]
            try:
                if rows := first_rows(file, self._plan):
                    return rows
            except InputError as unreadable:
                problem = unreadable if problem.file is None else problem
        raise problem

    def stored_type(self, heading: str) -> pl.DataType | None:
        """The type that the first and the last file both store, if no file is in another format."""
        found = [types.get(heading) or types.get(plain_heading(heading)) for types in self._stored_types]
        if not found or None in found or len({Kind.of(dtype) for dtype in found if dtype}) > 1:
            return None
        return next((dtype for dtype in found if dtype and not dtype.is_integer()), found[0])

    @cached_property
    def _stored_types(self) -> list[dict[str, pl.DataType]]:
        found = []
        if len({file.extension for file in self._files}) == 1:
            for file in dict.fromkeys((self._files[0], self._files[-1])):
                with contextlib.suppress(InputError):
                    types = column_types(file, self._plan)
                    found.append({plain_heading(name): dtype for name, dtype in types.items()} | types)
        return found

    @cached_property
    def missing_words(self) -> list[str]:
        return Number().with_options(self.options).missing_words

    def shown_kind(self, heading: str) -> Kind | None:
        """What the schema says or the first lines all show. It costs next to nothing, so every run may ask."""
        if (dtype := self.stored_type(heading)) and Kind.of(dtype) != Kind.TEXT:
            return Kind.of(dtype)
        cells = self._first_cells(heading)
        for kind, column in _SHOWN.items():
            if cells and all(likeness.resembles(column, cell, self.options) for cell in cells):
                return Kind.DATE if kind == Kind.MOMENT and not any(map(_CLOCK.search, cells)) else kind
        return None

    def shows_durations(self, heading: str) -> bool:
        """Whether its first values are mostly such."""
        if (dtype := self.stored_type(heading)) and Kind.of(dtype) != Kind.TEXT:
            return Kind.of(dtype) in TIMED
        cells = self._glance(heading)
        return 2 * sum(likeness.resembles(Duration(), cell, self.options) for cell in cells) > len(cells)

    def shows_offsets(self, heading: str) -> bool:
        """Whether its first values are mostly times, some with an offset."""
        if (dtype := self.stored_type(heading)) and dtype != pl.String:
            return False
        cells = self._glance(heading)
        times = [cell for cell in cells if likeness.resembles(Timestamp(), cell, self.options)]
        return 2 * len(times) > len(cells) and any(map(_OFFSET.search, times))

    def _glance(self, heading: str) -> list[str]:
        """Some first values, at the least cost. Only the first lines of delimited text show cells."""
        looks = itertools.chain(self._values(heading, _GLANCE_BYTES), self._values(heading))
        return self._first_cells(heading) or next(map(list, filter(len, itertools.islice(looks, 2 * _FILES))), [])

    def _first_cells(self, heading: str) -> list[str]:
        with contextlib.suppress(InputError):
            rows, wanted = iter(self.rows), plain_heading(heading)
            for header in rows:
                if wanted in (plain := list(map(plain_heading, header))):
                    cells = (row[plain.index(wanted)] for row in rows if len(row) == len(header) and row != header)
                    return [cell for cell in cells if cell.lower() not in self.missing_words]
        return []

    def _kinds(self, heading: str) -> set[Kind | None]:
        """What a column's first values are. None is text with digits, such as 9 kg, which must not rank as text."""
        if (dtype := self.stored_type(heading)) and Kind.of(dtype) != Kind.TEXT:
            return {Kind.of(dtype)}
        return set().union(*map(self._kinds_of, self._values(heading)))

    def _values(self, heading: str, most_bytes: int | None = None) -> Iterator[pl.Series]:
        """Some distinct values from each of the first batches."""
        records, any_values, name = 0, False, str(self.beside.index(heading))
        for file in self._files[:_FILES]:
            stop = most_bytes if file.can_split and file.size > (most_bytes or 0) else None
            context = BlockContext(self._text_plan, Block((file,), 0, stop))
            with contextlib.suppress(InputError), contextlib.closing(read_block(context)) as batches:  # type: ignore[type-var]
                for batch in batches:
                    cells = as_series(batch.columns[name]).unique(maintain_order=True).head(_VALUES)
                    yield (cells := cells.filter(~cells.str.to_lowercase().is_in(self.missing_words)))
                    records, any_values = records + batch.rows, any_values or len(cells) > 0
                    if any_values and records >= _RECORDS:
                        return

    @cached_property
    def _text_plan(self) -> Plan:
        columns = {str(at): Text(source=heading) for at, heading in enumerate(self.beside)}
        measures = {f"count {name}": Count(name) for name in columns}
        job = Job(name="group", columns=columns, measures=measures, totals="skip", positional=False)
        return make_plan(job, self.options, self._storage)

    def _kinds_of(self, cells: pl.Series) -> set[Kind | None]:
        def are(column: Column, mark: str = ".", order: str | None = None) -> pl.Series:
            return as_series(ColumnReader(column, self.options).read_series(cells, mark, order).values).is_not_null()

        numbers = are(Number()) | are(Number(), ",")
        dated = (are(Timestamp(), order="dmy") | are(Timestamp(), order="mdy")) & ~numbers
        durations, has_clock = are(Duration()), cells.str.contains(_CLOCK.pattern)
        text, has_digits = ~(numbers | dated | durations), cells.str.contains(r"\d")
        found = {Kind.NUMBER: numbers, Kind.MOMENT: dated & has_clock, Kind.DATE: dated & ~has_clock}
        found |= {Kind.DURATION: durations, Kind.TEXT: text}
        return {kind for kind, among in (*found.items(), (None, text & has_digits)) if among.any()}
