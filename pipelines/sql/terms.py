"""The parts of an expression, and the columns that they read.

A bare column stays open until an operator, a function or a flag asks for a kind, so one field can be a text key
and a summed number in the same run. Where nothing asks, its file's schema or its first values decide.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

import polars as pl

from pipelines.expressions.trees import Schema, from_tree
from pipelines.model.columns import FILE, PATH, Boolean, Column, Date, Duration, Number, Text, Timestamp, Whole
from pipelines.sql.kinds import DATED, Kind, converted
from pipelines.sql.sample import Sample

_TYPES: dict[Kind, Column] = {
    Kind.MOMENT: Timestamp(),
    Kind.DATE: Date(),
    Kind.DURATION: Duration(),
    Kind.NUMBER: Number(),
    Kind.TRUTH: Boolean(),
    Kind.TEXT: Text(),
}


class Interval(NamedTuple):
    """Months and days follow the calendar, so they are no fixed time."""

    months: int
    days: int
    microseconds: int


class Term(NamedTuple):
    """Its `kind` is None while it only passes on the columns in `open`, or NULL."""

    kind: Kind | None
    read: Callable[[Kind], pl.Expr]
    open: tuple[str, ...] = ()
    heading: str | None = None  # of a bare column
    quoted: str | None = None  # a literal's text, whose kind follows its use too
    interval: Interval | None = None


def settled(kind: Kind, value: pl.Expr) -> Term:
    return Term(kind, functools.partial(converted, value, kind))


def common_kind(terms: Iterable[Term]) -> Kind | None:
    kinds = {term.kind for term in terms}
    return next((kind for kind in Kind if kind in kinds), None)


class Columns:
    """Collects in `declared` the job's columns: one for each way in which a field is read."""

    def __init__(self, sample: Sample) -> None:
        self.sample = sample
        self.declared: dict[str, Column] = {}

    @property
    def schema(self) -> Schema:
        """With floats where the files store them."""
        floats = (name for name, c in self.declared.items() if type(c) is Number and self._stored(c.source).is_float())
        declared = {name: column.dtype for name, column in self.declared.items()}
        return dict.fromkeys((FILE, PATH), Text.dtype) | declared | dict.fromkeys(floats, pl.Float64())

    def term(self, heading: str, built_in: bool = False) -> Term:
        if built_in:
            return Term(None, functools.partial(converted, pl.col(heading), Kind.TEXT))
        return Term(None, functools.partial(self._read_as, heading), (heading,), heading)

    def read(self, heading: str, column: Column) -> pl.Expr:
        column = replace(column, source=heading)
        name = next((name for name, known in self.declared.items() if known == column), None)
        name = name or f"{heading} #{len(self.declared) + 1}"
        self.declared[name] = column
        return from_tree({"Column": name})  # `pl.col` would take some names for patterns

    def natural(self, term: Term) -> pl.Expr:
        """A value that nothing asks a kind of, such as a key. It is text unless its file stores a type."""
        if term.heading and self._stored(term.heading).is_integer():
            return self.read(term.heading, Whole())
        kind = term.kind or self.stored_kind(term) or Kind.TEXT
        return term.read(Kind.NUMBER if kind == Kind.DAYS else kind)

    def stored_kind(self, term: Term) -> Kind | None:
        """What the files store a term's open columns as, unless any is text."""
        kinds = {Kind.of(self._stored(heading)) for heading in term.open}
        return None if Kind.TEXT in kinds else next((kind for kind in Kind if kind in kinds), None)

    def found(self, terms: Sequence[Term]) -> set[Kind | None]:
        """The kinds of the open columns' first values. None is text with digits, such as 9 kg."""
        headings = [heading for term in terms for heading in term.open]
        shown = ({kind} if (kind := self.sample.shown_kind(one)) else self.sample.kinds(one) for one in headings)
        return set().union(*shown) if headings else {Kind.TEXT}

    def hold_text(self, terms: Sequence[Term]) -> bool:
        """Whether there is text among the open columns' first values. It looks further than `found` may."""
        headings = [heading for term in terms for heading in term.open]
        return not headings or any(Kind.TEXT in self.sample.kinds(heading) for heading in headings)

    def ranked(self, terms: Sequence[Term]) -> Kind:
        """The kind in which to rank open columns. A later value of another kind is a bad record."""
        found = self.found(terms)
        if found & DATED:
            return Kind.MOMENT
        if found and found <= {Kind.DURATION, Kind.CLOCK}:
            return Kind.DURATION
        return next((kind for kind in (Kind.TEXT, Kind.TRUTH) if found == {kind}), Kind.NUMBER)

    def _stored(self, heading: str | None) -> pl.DataType:
        return self.sample.stored_type(heading or "") or pl.String()

    def _read_as(self, heading: str, kind: Kind) -> pl.Expr:
        if kind in (Kind.CLOCK, Kind.DURATION):
            read = Kind.MOMENT if self.found([self.term(heading)]) & DATED else Kind.DURATION
            return converted(self.read(heading, _TYPES[read]), read, kind)
        value = self.read(heading, _TYPES[kind])
        return value.replace("", None) if kind == Kind.TEXT and self.stored_kind(self.term(heading)) else value
