"""Which field holds which of a job's columns: by position, or by the headings of a header."""

from __future__ import annotations

import functools
import itertools
import re
from dataclasses import dataclass, field

from pipelines.errors import UsageError, counted, excerpt, printable
from pipelines.formats.delimited.first_lines import Head, Row
from pipelines.formats.scanning.dialect import TOTALS_WORDS, Splitting
from pipelines.model.columns import MISSING, Column, Date, Number, Typed, plain_heading
from pipelines.model.job import Job
from pipelines.model.options import suggestion

# Loose on purpose: this tells records from titles and headers. The scanner judges each value.
_LIKE_A_NUMBER = re.compile(r"[-+−－＋]?[.,．]?\d[\d.,．，'’\s]*([eE][-+]?\d+)?")
_LIKE_A_DATE = re.compile(r"(\w{3,9}\W+)?(\d+\w*\W+\w+\W+\d+|\d+\w*\W+\d{4}|\d{8})(\W.*|T.*)?")


def is_like_a_number(cell: str) -> bool:
    return bool(_LIKE_A_NUMBER.fullmatch(cell))


def resembles(column: Typed, cell: str) -> bool:
    return bool(_LIKE_A_DATE.fullmatch(cell)) if isinstance(column, Date) else is_like_a_number(cell)


def _without_symbols(column: Typed, cell: str) -> str:
    if isinstance(column, Number) and column.symbols:
        cell = re.sub(column.symbol_pattern, r"\1", cell)
    return cell.strip()


def _is_all_numbers(line: str) -> bool:
    cells = re.split(r'[\s,;|"]+', line.strip(' ,;|"')[:1000], maxsplit=20)[:20]
    return any(map(is_like_a_number, cells)) and all(is_like_a_number(c) or c.lower() in MISSING for c in cells)


@dataclass
class Binding:
    """The fields of each column that was found. Rows have from `narrowest` to `widest` fields."""

    job: Job
    fields: dict[str, tuple[int, ...]]
    narrowest: int
    widest: int
    notes: list[str] = field(default_factory=list)
    guessed: bool = False
    ambiguity: str | None = None

    @property
    def lacking(self) -> list[str]:
        return [name for name in self.job.used if name not in self.fields]

    @property
    def used_fields(self) -> dict[str, tuple[int, ...]]:
        return {name: self.fields[name] for name in self.job.used}

    @property
    def labels(self) -> tuple[int, ...]:
        named = (self.fields[name][0] for name in self.job.labels if name in self.fields)
        return tuple(sorted({0, *named}))

    @property
    def takes_many(self) -> bool:
        """Whether a line may hold any number of records."""
        return self.job.many_per_line and self.narrowest == 1

    def fits(self, head: Head, row: Row) -> bool:
        return not self.misfit(row) or (self.takes_many and self.is_data(head, row))

    def is_data(self, head: Head, row: Row) -> bool:
        return _is_all_numbers(head.text(row)) if self.takes_many else self.holds_data(row)

    def votes(self, splitting: Splitting, rows: list[Row]) -> int:
        """How well a separator suits some rows.

        In a wide table, tabs count double. Blanks close the gap of an empty cell, and so can make a bad line fit.
        """
        full = sum(row.filled >= self.narrowest and self.holds_data(row) for row in rows)
        return 2 * full if splitting.separator == "\t" and self.narrowest > 2 else full

    def lack(self, headings: list[str]) -> str:
        """Names the columns that are lacking, beside those that there are."""
        names = dict.fromkeys(map(heading_of, self.lacking))
        wanted = ", ".join(f"'{name}'{printable(suggestion(name, headings))}" for name in names)
        return f"no column {wanted}. Its columns are {', '.join(excerpt(h, 40) for h in headings[:60] if h)}"

    def typed_cells(self, row: Row) -> list[tuple[str, Typed, str]]:
        return [
            (name, column, _without_symbols(column, " ".join(row.cells[at] for at in self.fields[name])))
            for name, column in self.job.used.items()
            if isinstance(column, Typed) and len(row.cells) >= self.narrowest
        ]

    def misfit(self, row: Row) -> str | None:
        """Why a row does not read as a record."""
        if any(at < row.filled and row.cells[at].lower() in TOTALS_WORDS for at in self.labels):
            return None
        if " ".join(row.cells[:2]).lower() in TOTALS_WORDS:  # Grand Total, split at blanks
            return None
        if len(row.cells) < self.narrowest or row.filled > self.widest:
            count = len(row.cells) if len(row.cells) < self.narrowest else row.filled
            return f"it has {counted(count, 'field')}, not {self.narrowest}"
        for name, column, cell in self.typed_cells(row):
            if not resembles(column, cell) and cell.lower() not in column.missing_words:
                kind = "date" if isinstance(column, Date) else "number"
                return f"{heading_of(name)} {excerpt(cell)} is not a {kind}"
        return None

    def holds_data(self, row: Row) -> bool:
        """Whether a row is a record with values. A title padded with separators is not."""
        if len(row.cells) < self.narrowest or self.misfit(row):
            return False
        if typed := self.typed_cells(row):
            return any(resembles(column, cell) for _, column, cell in typed)
        return sum(map(bool, row.cells)) >= min(2, self.widest)


def heading_of(name: str) -> str:
    """What a user calls a column. Where `group` reads one field in two types, a suffix tells them apart."""
    return name.partition("\0")[0]


def _headings(name: str, column: Column) -> list[str]:
    return [plain_heading(heading) for heading in (heading_of(name), *column.aliases)]


class Binder:
    """Binds one job's columns, given the order of fields from --columns, if any."""

    def __init__(self, job: Job, order: tuple[str, ...] | None) -> None:
        self.job = job
        self.headings = {name: _headings(name, column) for name, column in job.columns.items()}
        self.by_position = self._in_order(order) if order or job.positional else None

    def _in_order(self, order: tuple[str, ...] | None) -> Binding:
        names = order or tuple(self.job.columns)
        fields = {name: self._naming(name, names) for name in self.job.columns}
        binding = Binding(self.job, {name: at for name, at in fields.items() if at}, len(names), len(names))
        for name in binding.lacking:
            wanted = heading_of(name)
            raise UsageError(f"--columns lacks '{wanted}'{suggestion(wanted, list(names))}: {','.join(names)}")
        for name, at in binding.fields.items():
            if any(after - before != 1 for before, after in itertools.pairwise(at)):
                raise UsageError(
                    f"--columns names '{heading_of(name)}' twice, and only neighbouring fields can be joined"
                )
        return binding

    def _naming(self, name: str, cells: list[str] | tuple[str, ...]) -> tuple[int, ...]:
        """The fields that name a column. Its exact name goes before other spellings, those before aliases."""
        plain = _plain_headings(tuple(cells))
        if set(plain).isdisjoint(self.headings[name]):
            return ()
        own, *aliases = self.headings[name]
        return (
            tuple(at for at, cell in enumerate(cells) if cell == heading_of(name))
            or tuple(at for at, heading in enumerate(plain) if heading and heading == own)
            or tuple(at for at, heading in enumerate(plain) if heading and heading in aliases)
        )

    def may_have_header(self, text: str) -> bool:
        """A quick look that spares most headerless files the search."""
        plain = plain_heading(text).replace('"', "")
        present = [any(h.replace('"', "") in plain for h in self.headings[name]) for name in self.job.used]
        return any(present) if self._is_pair else all(present)

    @property
    def _is_pair(self) -> bool:
        return self.by_position is not None and self.by_position.widest == len(self.job.used) == 2

    def by_name(self, row: Row) -> Binding:
        """The binding if `row` were the header. Some columns may be lacking."""
        found = {name: at for name in self.job.columns if (at := self._naming(name, row.cells))}
        binding = Binding(self.job, {name: at[:1] for name, at in found.items()}, row.filled, len(row.cells))
        for name in found.keys() & self.job.used:
            if len(found[name]) > 1:
                rivals = " and ".join(excerpt(row.cells[at]) for at in found[name])
                binding.ambiguity = f"{rivals} could each be the column '{heading_of(name)}'"
        if self._is_pair and row.filled == 2 and len(binding.lacking) == 1:
            (name,), ((known,),) = binding.lacking, binding.fields.values()
            binding.fields[name] = (1 - known,)
            if binding.holds_data(row) or (self.by_position and not self.by_position.misfit(row)):
                del binding.fields[name]
            else:
                binding.guessed = True
                binding.notes.append(f"read the column {excerpt(row.cells[1 - known])} as '{heading_of(name)}'")
        return binding


@functools.lru_cache(64)
def _plain_headings(cells: tuple[str, ...]) -> list[str]:
    return [plain_heading(cell) for cell in cells]
