"""What the files of a run must agree on, which no one block can tell."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar

from pipelines.errors import InputError, counted, excerpt, printable
from pipelines.model.columns import plain_heading
from pipelines.model.options import suggestion

_MOST_FIELDS = 200


@dataclass
class Unmatched:
    """The records that a lookup table has no row for, and the first of their keys in order."""

    KEPT: ClassVar[int] = 11
    records: int = 0
    keys: list[str] = field(default_factory=list)

    def add(self, records: int, keys: Iterable[str]) -> None:
        self.records += records
        self.keys = sorted({*self.keys, *keys})[: self.KEPT]


@dataclass
class Evidence:
    """It merges in any order to the same verdict. Each example is the first by name."""

    currencies: dict[str, set[str]] = field(default_factory=dict)  # by column
    # The files that prove their decimal mark, and for others a cell that was read as if it were the point.
    decimal_commas: set[str] = field(default_factory=set)
    decimal_points: set[str] = field(default_factory=set)
    assumed_points: dict[str, str] = field(default_factory=dict)
    # The columns that some records or files lack, and the fields that any has.
    lacked: set[str] = field(default_factory=set)
    seen: set[str] = field(default_factory=set)
    unmatched: dict[str, Unmatched] = field(default_factory=dict)  # by lookup table

    def add(self, other: Evidence) -> None:
        for column, signs in other.currencies.items():
            self.currencies.setdefault(column, set()).update(signs)
        self.decimal_commas |= other.decimal_commas
        self.decimal_points |= other.decimal_points
        for file, cell in other.assumed_points.items():
            self.assumed_points.setdefault(file, cell)
        self.lacked |= other.lacked
        self.seen |= other.seen
        for table, found in other.unmatched.items():
            self.unmatched.setdefault(table, Unmatched()).add(found.records, found.keys)

    def verdict(self, optional: Iterable[str]) -> list[str]:
        """Notes for the summary. Raises where the files contradict each other or the job."""
        self._refuse_two_currencies()
        self._refuse_two_meanings()
        notes = []
        seen, allowed = set(map(plain_heading, self.seen)), set(map(plain_heading, optional))
        for name in sorted(name for name in self.lacked if plain_heading(name) not in seen):
            known = sorted(self.seen)[:_MOST_FIELDS]
            absence = f"no record has the field {excerpt(name)}{printable(suggestion(name, known))}"
            if plain_heading(name) not in allowed:
                raise InputError(f"{absence}. Its fields are {', '.join(excerpt(k, 40) for k in known[:60]) or 'none'}")
            notes.append(absence)
        for table, found in sorted(self.unmatched.items()):
            keys = ", ".join(map(excerpt, found.keys[: found.KEPT - 1])) + " and more" * (len(found.keys) == found.KEPT)
            notes.append(f"{table} has no row for {counted(found.records, 'record')}, with the keys {keys}")
        return notes

    def _refuse_two_currencies(self) -> None:
        for column, signs in sorted(self.currencies.items()):
            if len(signs) > 1:
                raise InputError(
                    f"the column {excerpt(column)} holds amounts in {' and '.join(sorted(signs))}, which cannot be "
                    "added up. Convert them to one currency or, if they are one, name each with --symbols"
                )

    def _refuse_two_meanings(self) -> None:
        if self.decimal_commas and (unproven := self.assumed_points.keys() - self.decimal_points):
            raise InputError(
                f"{excerpt(self.assumed_points[min(unproven)])} could hold thousands or decimals, since "
                f"{printable(min(self.decimal_commas))} has decimal commas. Pass --decimal comma, or run the files "
                "with decimal points apart",
                min(unproven),
            )
