"""Comparisons and choices: the operands must agree on one kind, which open columns and quoted values then take."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence

import polars as pl

from pipelines.sql.kinds import DATED, Kind, as_number
from pipelines.sql.literals import quoted_kind
from pipelines.sql.terms import Columns, Term, common_kind, settled

_ORDERINGS = {"lt": operator.lt, "lte": operator.le, "gt": operator.gt, "gte": operator.ge}
OPERATORS: dict[str, Callable[[pl.Expr, pl.Expr], pl.Expr]] = {
    **_ORDERINGS,
    "eq": operator.eq,
    "neq": operator.ne,
    "nullsafeeq": pl.Expr.eq_missing,
    "nullsafeneq": pl.Expr.ne_missing,
}


def compared(columns: Columns, name: str, left: Term, right: Term) -> pl.Expr:
    compare, terms = OPERATORS[name], (left, right)
    kind = _shared_kind(columns, terms, name in _ORDERINGS)
    if kind is None:
        is_ranked = name in _ORDERINGS or not columns.hold_text(terms)
        kind = columns.ranked(terms) if is_ranked else Kind.TEXT
        if kind == Kind.TEXT:  # numbers further down still compare as numbers
            texts = [term.read(kind) for term in terms]
            first, second = (as_number(text, strict=False) for text in texts)
            both = first.is_not_null() & second.is_not_null()
            return pl.when(both).then(compare(first, second)).otherwise(compare(*texts))
    return compare(left.read(kind), right.read(kind))


def among(columns: Columns, subject: Term, *options: Term) -> pl.Expr:
    """`a IN (1, 2)` is `a = 1 OR a = 2`, so each value is typed as in any comparison."""
    if all(one.quoted is not None and _shared_kind(columns, (subject, one), False) == Kind.TEXT for one in options):
        return subject.read(Kind.TEXT).is_in([one.quoted for one in options])
    return pl.any_horizontal(compared(columns, "eq", subject, one) for one in options)


def lacks_value(columns: Columns, term: Term) -> pl.Expr:
    """NA is no value among numbers, but it is one among countries."""
    if term.kind is not None:
        return term.read(Kind.DURATION if term.kind == Kind.DAYS else term.kind).is_null()
    value = columns.natural(term)
    if columns.stored_kind(term) or columns.hold_text([term]):
        return value.is_null()
    return value.is_null() | value.str.to_lowercase().is_in(columns.sample.missing_words)


def choice(columns: Columns, terms: Sequence[Term], choose: Callable[[list[pl.Expr]], pl.Expr]) -> Term:
    """One of several values."""
    headings = tuple(heading for term in terms for heading in term.open)
    kind = common_kind(terms)
    if kind == Kind.DAYS and headings:
        kind = Kind.NUMBER
    if kind == Kind.DATE and Kind.MOMENT in columns.found(terms):
        kind = Kind.MOMENT
    if kind:
        return settled(kind, choose([term.read(Kind.DURATION if kind == Kind.DAYS else kind) for term in terms]))
    return Term(None, lambda wanted: choose([term.read(wanted) for term in terms]), headings)


def extreme(columns: Columns, terms: Sequence[Term], choose: Callable[[list[pl.Expr]], pl.Expr]) -> Term:
    """GREATEST or LEAST."""
    kind = _shared_kind(columns, terms, True) or columns.ranked(terms)
    kind = Kind.MOMENT if kind == Kind.DATE and Kind.MOMENT in columns.found(terms) else kind
    return settled(kind, choose([term.read(kind) for term in terms]))


def _shared_kind(columns: Columns, terms: Sequence[Term], ordering: bool) -> Kind | None:
    """None where only open columns meet."""
    computed = [term for term in terms if term.quoted is None]
    texts = [quoted_kind(term.quoted, ordering) for term in terms if term.quoted is not None]
    kind = common_kind(computed)
    if kind == Kind.DAYS:
        return Kind.DURATION if texts and texts[0] != Kind.NUMBER else Kind.NUMBER
    if not texts:
        days = [term for term in computed if term.kind == Kind.DATE]
        if kind in DATED and days:  # beside a bare day a time is its day, and beside a column of days it is itself
            is_bare = not any(day.read(Kind.DATE).meta.root_names() for day in days)
            return Kind.DATE if is_bare or len(days) == len(computed) else Kind.MOMENT
        return kind
    if kind is not None and not (kind in DATED and texts[0] in DATED):
        return kind
    if texts[0] == Kind.TEXT and (stored := next(filter(None, map(columns.stored_kind, computed)), None)):
        return stored
    if ordering and texts[0] == Kind.TEXT and (found := columns.found(computed)) and Kind.TEXT not in found:
        return columns.ranked(computed)  # beside dates, '2025-02' is a mistake and not text
    return texts[0]
