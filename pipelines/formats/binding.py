"""Which field holds which of a job's columns: by position, or by the headings of a header."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from pipelines.errors import UsageError, counted, excerpt, printable
from pipelines.formats import totals
from pipelines.formats.plan import Plan
from pipelines.formats.records import Row
from pipelines.model.columns import MISSING, Column, Number, Text, Typed, plain_heading
from pipelines.model.job import Job
from pipelines.model.options import Options, suggestion
from pipelines.values.likeness import is_missing, resembles

_ANY_NUMBER, _NO_OPTIONS = Number(), Options()


def heading_of(name: str, column: Column) -> str:
    """What the files call a column."""
    return column.source or name


def is_like_a_number(cell: str) -> bool:
    return resembles(_ANY_NUMBER, cell, _NO_OPTIONS)


def _is_all_numbers(line: str) -> bool:
    cells = re.split(r'[\s,;|"]+', line.strip(' ,;|"')[:1000], maxsplit=20)[:20]
    return any(map(is_like_a_number, cells)) and all(is_like_a_number(c) or c.lower() in MISSING for c in cells)


@dataclass
class Binding:
    """The fields of each column that was found. Rows have from `narrowest` to `widest` fields."""

    binder: Binder
    fields: dict[str, tuple[int, ...]]
    narrowest: int
    widest: int
    notes: list[str] = field(default_factory=list)
    guessed: bool = False
    ambiguity: str | None = None

    @property
    def job(self) -> Job:
        return self.binder.job

    @property
    def lacking(self) -> list[str]:
        return [name for name in self.binder.required if name not in self.fields]

    @property
    def used_fields(self) -> dict[str, tuple[int, ...]]:
        return {name: self.fields[name] for name in self.binder.used if name in self.fields}

    @property
    def labels(self) -> tuple[int, ...]:
        named = (self.fields[name][0] for name in self.job.labels if name in self.fields)
        return tuple(sorted({0, *named}))

    @property
    def takes_many(self) -> bool:
        """Whether a line may hold any number of records."""
        return self.job.many_per_line and self.narrowest == 1

    def fits(self, row: Row) -> bool:
        return not self.misfit(row) or (self.takes_many and self.is_data(row))

    def is_data(self, row: Row) -> bool:
        return _is_all_numbers(row.text) if self.takes_many else self.holds_data(row)

    def votes(self, separator: str, rows: list[Row]) -> int:
        """How well a separator suits some rows.

        In a wide table, tabs count double. Blanks close the gap of an empty cell, and so can make a bad line fit.
        """
        full = sum(row.filled >= self.narrowest and self.holds_data(row) for row in rows)
        return 2 * full if separator == "\t" and self.narrowest > 2 else full

    def lack(self, headings: list[str]) -> str:
        """Names the columns that are lacking, beside those that there are."""
        names = dict.fromkeys(map(self.binder.heading, self.lacking))
        wanted = ", ".join(f"'{name}'{printable(suggestion(name, headings))}" for name in names)
        return f"no column {wanted}. Its columns are {', '.join(excerpt(h, 40) for h in headings[:60] if h)}"

    def typed_cells(self, row: Row) -> list[tuple[str, Typed, str]]:
        return [
            (name, column, " ".join(row.cells[at] for at in self.fields[name]))
            for name, column in self.binder.typed.items()
            if name in self.fields and len(row.cells) >= self.narrowest
        ]

    def misfit(self, row: Row) -> str | None:
        """Why a row does not read as a record."""
        labels = [*(row.cells[at] for at in self.labels if at < row.filled), " ".join(row.cells[:2])]
        if any(map(totals.is_bare_label, labels)):  # the last is for Grand Total, split at blanks
            return None
        if len(row.cells) < self.narrowest or row.filled > self.widest:
            count = len(row.cells) if len(row.cells) < self.narrowest else row.filled
            return f"it has {counted(count, 'field')}, not {self.narrowest}"
        options = self.binder.options
        for name, column, cell in self.typed_cells(row):
            if not resembles(column, cell, options) and not is_missing(column, cell, options):
                return f"{self.binder.heading(name)} {excerpt(cell)} is not {column.noun}"
        return None

    def holds_data(self, row: Row) -> bool:
        """Whether a row is a record with values. A title padded with separators is not."""
        if len(row.cells) < self.narrowest or self.misfit(row):
            return False
        if typed := self.typed_cells(row):
            return any(resembles(column, cell, self.binder.options) for _, column, cell in typed)
        return sum(map(bool, row.cells)) >= min(2, self.widest)


class Binder:
    """Binds a job's columns in files that lack the `absent` ones, which come from elsewhere or are optional."""

    def __init__(self, plan: Plan, absent: frozenset[str] = frozenset()) -> None:
        self.job, self.options, order = plan.job, plan.options, plan.options.columns
        looked_up = {name for table in plan.lookups if not table.yields_to_files for name in table.columns}
        self.used = {name: column for name, column in plan.columns.items() if name not in looked_up}
        self.typed = {name: column for name, column in self.used.items() if isinstance(column, Typed)}
        self._columns = dict(self.job.columns) | self.used
        # An optional column has its place in a file without a header.
        optional = {name for name, column in self._columns.items() if column.optional or name in self.options.optional}
        in_order = [self.heading(name) for name in self.job.columns if name not in absent or name in optional]
        names = order or tuple(dict.fromkeys(in_order))
        self.required = [name for name in self.used if name not in absent]
        if not self.required and (order or self.job.positional):  # one heading must tell a header from a record
            for heading in [name for name in names if name != "_"][:1]:
                self._columns[f"first {heading}"] = Text(source=heading)
                self.required.append(f"first {heading}")
        self._headings = {
            name: [plain_heading(heading) for heading in (self.heading(name), *column.aliases)]
            for name, column in self._columns.items()
        }
        self.by_position = self._in_order(names) if order or self.job.positional else None

    def heading(self, name: str) -> str:
        return heading_of(name, self._columns[name])

    def named_by(self, headings: Iterable[str]) -> set[str]:
        """The used columns that any of these headings names."""
        plain = set(map(plain_heading, headings))
        return {name for name in self.used if not plain.isdisjoint(self._headings[name])}

    def _in_order(self, names: tuple[str, ...]) -> Binding | None:
        fields = {name: self._naming(name, names) for name in self._columns}
        binding = Binding(self, {name: at for name, at in fields.items() if at}, len(names), len(names))
        if binding.lacking and not self.options.columns:  # a lookup's key that the job does not declare
            return None
        for name in binding.lacking:
            wanted = self.heading(name)
            raise UsageError(f"--columns lacks '{wanted}'{suggestion(wanted, list(names))}: {','.join(names)}")
        for name, at in binding.fields.items():
            if any(after - before != 1 for before, after in itertools.pairwise(at)):
                raise UsageError(
                    f"--columns names '{self.heading(name)}' twice, and only neighbouring fields can be joined"
                )
        return binding

    def _naming(self, name: str, cells: list[str] | tuple[str, ...]) -> tuple[int, ...]:
        """The fields that name a column. Its exact name goes before other spellings, those before aliases."""
        plain = _plain_headings(tuple(cells))
        if set(plain).isdisjoint(self._headings[name]):
            return ()
        (own, *aliases), exact = self._headings[name], self.heading(name)
        return (
            tuple(at for at, cell in enumerate(cells) if cell == exact)
            or tuple(at for at, heading in enumerate(plain) if heading and heading == own)
            or tuple(at for at, heading in enumerate(plain) if heading and heading in aliases)
        )

    def may_have_header(self, text: str) -> bool:
        """A quick look that spares most headerless files the search."""
        plain = plain_heading(text).replace('"', "")
        present = [any(h.replace('"', "") in plain for h in self._headings[name]) for name in self.required]
        return any(present) if self._is_pair else all(present)

    @property
    def _is_pair(self) -> bool:
        return self.by_position is not None and self.by_position.widest == len(self.required) == 2

    def by_name(self, row: Row) -> Binding:
        """The binding if `row` were the header. Some columns may be lacking."""
        found = {name: at for name in self._columns if (at := self._naming(name, row.cells))}
        binding = Binding(self, {name: at[:1] for name, at in found.items()}, row.filled, len(row.cells))
        for name in found.keys() & self.used:
            if len(found[name]) > 1:
                rivals = " and ".join(excerpt(row.cells[at]) for at in found[name])
                binding.ambiguity = f"{rivals} could each be the column '{self.heading(name)}'"
        if self._is_pair and row.filled == 2 and len(binding.lacking) == len(binding.fields) == 1:
            (name,), ((known,),) = binding.lacking, binding.fields.values()
            binding.fields[name] = (1 - known,)
            if binding.holds_data(row) or (self.by_position and not self.by_position.misfit(row)):
                del binding.fields[name]
            else:
                binding.guessed = True
                binding.notes.append(f"read the column {excerpt(row.cells[1 - known])} as '{self.heading(name)}'")
        return binding


@functools.lru_cache(64)
def _plain_headings(cells: tuple[str, ...]) -> list[str]:
    return [plain_heading(cell) for cell in cells]
