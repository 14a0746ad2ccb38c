"""What a quoted value means beside a column: '2025-03-01' is a date, and in `a > '5'`, '5' is a number."""

from __future__ import annotations

import re
import unicodedata
from decimal import Decimal

import polars as pl

from pipelines.errors import UsageError, excerpt
from pipelines.expressions.trees import Node, tree, walk
from pipelines.model.columns import Date
from pipelines.sql.types import ONLY_CLOCK, Kind, at_time, converted
from pipelines.values import parsing

_NUMBER = re.compile(r"[-+]?[0-9]{1,18}(\.[0-9]{1,18})?")
_SYMBOL = re.compile(r" ?[^-+.,'\d\s]+\.? ?")
_YEAR_FIRST = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")


def is_text(node: Node) -> bool:
    return "String" in node.get("Literal", {}).get("Scalar", {})


def _text(node: Node) -> str:
    return unicodedata.normalize("NFC", node["Literal"]["Scalar"]["String"])  # as cells are


def removed_symbols(node: Node) -> tuple[Node, list[str]]:
    """`replace(a, '$', '')` as a and ['$']. Taking a symbol off a number leaves its spelling to the column."""
    match node:
        case {"Function": {"input": [inner, old, new], "function": {"StringExpr": {"Replace": {"literal": True}}}}}:
            if is_text(old) and is_text(new) and not _text(new) and _SYMBOL.fullmatch(_text(old)):
                inner, symbols = removed_symbols(inner)
                return inner, [*symbols, _text(old).strip()]
    return node, []


def names_a_mark(node: Node) -> bool:
    """Whether an expression itself deals with points or commas."""
    return any(part.get("String") in (".", ",") for part in walk(node))


def _as_day(text: str, order: str | None) -> dict:
    return parsing.read_dates(pl.Series([text]), Date(), order).row(0, named=True)


def text_kind(node: Node, ordering: bool) -> Kind:
    """A test for equality takes '007' and '1-2-03' as they are written."""
    text = _text(node)
    if _NUMBER.fullmatch(text):
        return Kind.NUMBER if ordering else Kind.TEXT
    if ordering and re.match(ONLY_CLOCK, text):
        return Kind.CLOCK
    year_first = _YEAR_FIRST.match(text)
    if (year_first and ordering) or ((year_first or ordering) and _is_day(text)):
        return Kind.MOMENT if ":" in text else Kind.DATE
    return Kind.TEXT


def _is_day(text: str) -> bool:
    return any(_as_day(text, order)["value"] for order in ("dmy", "mdy"))


def text_as(node: Node, date_order: str | None, kind: Kind) -> pl.Expr:
    text = _text(node)
    if kind == Kind.NUMBER:
        if not _NUMBER.fullmatch(text):
            raise UsageError(f"{excerpt(text)} stands where a number is needed")
        return pl.lit(Decimal(text))
    if kind == Kind.CLOCK:
        return pl.lit(pl.select(converted(pl.lit(text), Kind.TEXT, kind)).item())
    if kind not in (Kind.DATE, Kind.MOMENT):
        return pl.lit(text)
    if (day := _as_day(text, date_order))["reason"]:
        raise UsageError(f"{day['reason']}. The form '2025-03-31' always works")
    value = pl.lit(day["value"], pl.Date)
    return value if kind == Kind.DATE else pl.lit(pl.select(at_time(value, pl.lit(text))).item())


def is_plain_text(values: pl.Series) -> bool:
    return values.dtype == pl.String and not values.has_nulls() and not any(map(_YEAR_FIRST.match, values))


def any_equal(subject: Node, values: pl.Series) -> Node:
    """`a IN (1, 2)` as `a = 1 OR a = 2`, so that each value is typed as in any comparison."""
    tests = [{"BinaryExpr": {"left": subject, "op": "Eq", "right": tree(pl.lit(value))}} for value in values]
    while len(tests) > 1:  # in pairs, so that a long list makes no deep tree
        tests = [*tests[2:], {"BinaryExpr": {"left": tests[0], "op": "Or", "right": tests[1]}}]
    return tests[0]
