"""Gives each mention of a column the type that its use calls for.

An expression is read from its leaves up. A bare column stays open until an operator, a function or
a flag asks for a kind, so one field can be a text key and a summed number in the same run.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import polars as pl

from pipelines.errors import UsageError
from pipelines.expressions.rewriting import exact
from pipelines.expressions.trees import Node, Schema, dtype_of, from_tree, operation, tree, with_operands
from pipelines.model.columns import FILE, Column, Date, Number, Text
from pipelines.model.options import Options
from pipelines.sql.literals import (
    any_equal,
    is_plain_text,
    is_text,
    names_a_mark,
    removed_symbols,
    text_as,
    text_kind,
)
from pipelines.sql.parsing import FILE_NAME
from pipelines.sql.types import (
    Kind,
    as_number,
    at_time,
    column_name,
    column_named,
    converted,
    present,
    without_doubt,
)

_ORDERINGS = {"Lt", "LtEq", "Gt", "GtEq"}
_EQUALITIES = {"Eq", "NotEq", "EqValidity", "NotEqValidity"}
_CHOICES = {"Coalesce", "FillNull", "MinHorizontal", "MaxHorizontal"}
# A function, a format or an interval that has to do with the time of day.
_NEEDS_CLOCK = re.compile(r"Hour|Minute|[sS]econd|Time|%[-_0]?[HIklMSTRXrpPfsc+]|\d(h|m|[mun]?s)(?![a-z])")
_COLUMN_TYPES = {Kind.TEXT: Text(), Kind.NUMBER: Number(), Kind.DATE: Date()}
_DAY = 86_400_000_000


class Term(NamedTuple):
    """A part of an expression. Its `kind` is None while it only passes on the columns in `open`."""

    kind: Kind | None
    read: Callable[[Kind], pl.Expr]
    open: tuple[str, ...] = ()


class Inference:
    """`columns` collects what the expressions need. `look` tells what kinds some columns' first values are."""

    def __init__(self, look: Callable[[Sequence[str]], set[Kind]], options: Options) -> None:
        self.columns: dict[str, Column] = {}
        self._look, self._options = look, options

    @property
    def schema(self) -> Schema:
        return {FILE: Text.dtype} | {name: column.dtype for name, column in self.columns.items()}

    def term(self, node: Node) -> Term:
        term = self._term(node)
        is_made_text = term.kind == Kind.TEXT and not is_text(node)
        return term._replace(read=functools.partial(self._made_text, node, term)) if is_made_text else term

    def _term(self, node: Node) -> Term:
        match node:
            case {"Column": heading} if heading == FILE_NAME:
                return Term(None, functools.partial(converted, pl.col(FILE), Kind.TEXT))
            case {"Column": heading}:
                return Term(None, functools.partial(self._column, heading), (heading,))
            case {"Literal": {"Scalar": {"Null": _}}}:
                return Term(None, lambda _: from_tree(node))
            case {"Literal": _} if is_text(node):
                return Term(Kind.TEXT, functools.partial(text_as, node, self._options.date_order))
            case {"Literal": _}:
                return self._settled(from_tree(node))
            case {"Cast": cast}:
                return self._cast(cast)
            case {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy}}:
                when = pl.when(self.term(predicate).read(Kind.TRUTH))
                return self._choice([truthy, falsy], lambda values: when.then(values[0]).otherwise(values[1]))
        name, operands = operation(node)
        if not operands:
            raise UsageError(
                "it looks at other rows, but an expression must work row by row. "
                "Use flags such as --sum for totals, and a second run to compute with them"
            )
        if name in _ORDERINGS | _EQUALITIES:
            return self._comparison(node, operands, name in _ORDERINGS)
        if name in _CHOICES:
            term = self._choice(operands, functools.partial(with_operands, node))
            is_extreme = name.endswith("Horizontal") and term.kind is None
            return self._settled(term.read(self.ordered_kind([term]))) if is_extreme else term
        if name in ("Plus", "Minus"):
            return self._sum(node, [self.term(operand) for operand in operands], name == "Minus")
        return self._function(node, name, operands)

    def ordered_kind(self, terms: Sequence[Term]) -> Kind:
        """The kind in which to rank open columns. A later value of another kind is a bad record."""
        found = self._found(terms)
        if found in ({Kind.TEXT}, {Kind.CLOCK}):
            return next(iter(found))
        return Kind.MOMENT if Kind.MOMENT in found else Kind.NUMBER

    def _found(self, terms: Sequence[Term]) -> set[Kind]:
        headings = [heading for term in terms for heading in term.open]
        return self._look(headings) if headings else {Kind.TEXT}

    def _column(self, heading: str, kind: Kind) -> pl.Expr:
        if kind == Kind.MOMENT:
            return at_time(self._column(heading, Kind.DATE), self._column(heading, Kind.TEXT))
        if kind not in _COLUMN_TYPES:
            return converted(self._column(heading, Kind.TEXT), Kind.TEXT, kind)
        self.columns[column_name(heading, kind)] = _COLUMN_TYPES[kind]
        return column_named(column_name(heading, kind))

    def _made_text(self, node: Node, term: Term, kind: Kind) -> pl.Expr:
        """Text that a function has made. As a number, it must not lose the file's decimal mark."""
        inner, symbols = removed_symbols(node)
        if kind == Kind.NUMBER and (heading := inner.get("Column", FILE_NAME)) != FILE_NAME:
            name = "\0".join([column_name(heading, kind), *symbols])
            self.columns[name] = Number(symbols=symbols)
            return column_named(name)
        if kind == Kind.NUMBER and self._options.decimal != "point" and not names_a_mark(node):
            return as_number(without_doubt(term.read(Kind.TEXT)))
        return term.read(kind)

    def _settled(self, value: pl.Expr) -> Term:
        kind = Kind.of(dtype_of(exact(value, self.schema), self.schema))
        return Term(kind, functools.partial(converted, value, kind))

    def _cast(self, cast: Node) -> Term:
        term = self.term(cast["expr"])
        wanted = Kind.of(dtype_of(from_tree({"Cast": cast | {"expr": tree(pl.lit(None))}}), {}))
        if cast["options"] != "Strict" or wanted == Kind.OTHER:  # TRY_CAST asks Polars to judge the text
            wanted = term.kind or Kind.TEXT
        return self._settled(from_tree({"Cast": cast | {"expr": tree(term.read(wanted))}}))

    def _choice(self, operands: list[Node], choose: Callable[[list[pl.Expr]], pl.Expr]) -> Term:
        """One of several values, which must all be of one kind."""
        terms = [self.term(operand) for operand in operands]
        if kind := _common(terms):
            return self._settled(choose([term.read(kind) for term in terms]))
        headings = tuple(heading for term in terms for heading in term.open)
        return Term(None, lambda wanted: choose([term.read(wanted) for term in terms]), headings)

    def _comparison(self, node: Node, operands: list[Node], ordering: bool) -> Term:
        terms = [self.term(operand) for operand in operands]
        computed = [term for term, operand in zip(terms, operands, strict=True) if not is_text(operand)]
        texts = [text_kind(operand, ordering) for operand in operands if is_text(operand)]
        kind = _common(computed)
        if texts and (kind is None or (kind, texts[0]) == (Kind.DATE, Kind.MOMENT)):
            kind = texts[0]
            if ordering and kind == Kind.TEXT and (found := self._found(computed)) and Kind.TEXT not in found:
                kind = self.ordered_kind(computed)  # beside dates, '2025-02' is a mistake and not text
        if kind is None:
            kind = self.ordered_kind(terms) if ordering or Kind.TEXT not in self._found(terms) else Kind.TEXT
            if kind == Kind.TEXT:  # numbers further down still compare as numbers
                values = [term.read(kind) for term in terms]
                as_numbers = with_operands(node, numbers := [as_number(value, strict=False) for value in values])
                both = numbers[0].is_not_null() & numbers[1].is_not_null()
                return self._settled(pl.when(both).then(as_numbers).otherwise(with_operands(node, values)))
        return self._settled(with_operands(node, [term.read(kind) for term in terms]))

    def _sum(self, node: Node, terms: list[Term], minus: bool) -> Term:
        kinds = [term.kind for term in terms]
        if kinds == [Kind.TEXT, Kind.TEXT] and not minus and "Cast" in node["BinaryExpr"]["right"]:  # a || b
            return self._settled(with_operands(node, [term.read(Kind.TEXT) for term in terms]))
        dated = {Kind.DATE, Kind.MOMENT} & {*kinds}
        if kinds[0] == Kind.DATE and kinds[1] == Kind.NUMBER:
            days = pl.duration(days=terms[1].read(Kind.NUMBER).cast(pl.Int64))
            return self._settled(with_operands(node, [terms[0].read(Kind.DATE), days]))
        if minus and Kind.NUMBER not in kinds and (dated or self.ordered_kind(terms) == Kind.MOMENT):
            later, earlier = (term.read(Kind.MOMENT) for term in terms)
            return self._settled((later - earlier).dt.total_microseconds() / _DAY)
        return self._settled(with_operands(node, [term.read(Kind.NUMBER) for term in terms]))

    def _function(self, node: Node, name: str, operands: list[Node]) -> Term:
        function = node.get("Function", {}).get("function")
        match function:
            case {"Sql": {"IsIn": _}}:
                subject = self.term(operands[0])
                values = pl.select(from_tree(operands[1])).item()
                if subject.kind in (None, Kind.TEXT) and is_plain_text(values):
                    return self._settled(subject.read(Kind.TEXT).is_in(values.str.normalize("NFC").to_list()))
                return self.term(any_equal(operands[0], values))
            case {"StringExpr": {"Strptime": [{"Literal": dtype}, {"format": None}]}} if dtype != "Time":
                return self._settled(self.term(operands[0]).read(Kind.DATE if dtype == "Date" else Kind.MOMENT))
        terms = [self.term(operand) for operand in operands]
        first: Kind | None
        match function:
            case {"Boolean": "IsNull" | "IsNotNull"} if terms[0].kind is None:
                # NA is no value among numbers, but it is one among countries.
                text = terms[0].read(Kind.TEXT)
                return self._settled(with_operands(node, [text if Kind.TEXT in self._found(terms) else present(text)]))
            case {"StringExpr": detail}:
                first, rest = Kind.TEXT, Kind.NUMBER if detail in ("Slice", "Head", "Tail") else None
            case {"TemporalExpr": "Hour" | "Minute"} if self._found(terms) == {Kind.CLOCK}:
                first, rest = Kind.CLOCK, None
            case {"TemporalExpr": detail}:
                first, rest = Kind.MOMENT if _NEEDS_CLOCK.search(f"{detail} {operands[1:]}") else Kind.DATE, None
            case _ if name in ("And", "Or", "Xor") or function == {"Boolean": "Not"}:
                first = rest = Kind.TRUTH
            case _ if name in ("Boolean", "ListExpr", "ArrayExpr"):
                first = rest = None
            case _:
                first = rest = Kind.NUMBER
        wanted = [first, *[rest] * (len(terms) - 1)]
        values = [term.read(kind or term.kind or Kind.TEXT) for term, kind in zip(terms, wanted, strict=True)]
        return self._settled(with_operands(node, values))


def _common(terms: Sequence[Term]) -> Kind | None:
    kinds = {term.kind for term in terms}
    return next((kind for kind in Kind if kind in kinds), None)
