"""Sums and products of exact columns, worked out on their digits while those fit a word.

Polars' Decimals have two words, and check each step. Bounds show beforehand that no step here can overflow.
"""

from __future__ import annotations

import functools
import json
from collections.abc import Mapping
from decimal import Decimal
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.expressions.decimals import magnitude
from pipelines.expressions.rewriting import exact, takes_floats
from pipelines.expressions.trees import Node, from_tree, operation, tree, walk
from pipelines.kernels.wide import nearest_floats
from pipelines.limits import DIGITS
from pipelines.values.batch import DecimalColumn, Values, nulled

_OPERATORS = {"Plus": 2, "Minus": 2, "Multiply": 2, "Negate": 1}


class Part(NamedTuple):
    """A part of an expression, and whether it is wanted as floats."""

    node: Node
    as_floats: bool


class _Term(NamedTuple):
    digits: pl.Series
    places: int | None
    bound: int


def without_polynomials(expression: pl.Expr, names: frozenset[str]) -> tuple[pl.Expr, dict[str, Part]]:
    """An expression with columns in the place of its polynomials in these exact columns; and those parts by name."""
    parts: dict[str, Part] = {}

    def replaced(node: Node, as_floats: bool) -> Node:
        if isinstance(node, list):
            return [replaced(child, as_floats) for child in node]
        if not isinstance(node, dict) or len(node) != 1 or "Literal" in node:
            return node
        is_worth_it = as_floats or "Column" not in node
        if is_worth_it and _is_polynomial(node, names) and any("Column" in inner for inner in walk(node)):
            parts[name := f"\0{as_floats} {json.dumps(node)}"] = Part(node, as_floats)
            return {"Alias": [{"Column": name}, from_tree(node).meta.output_name()]}  # a struct's field is named so
        ((kind, inside),) = node.items()
        if not isinstance(inside, dict):
            return {kind: replaced(inside, False)}
        return {kind: {key: replaced(child, takes_floats(node)) for key, child in inside.items()}}

    rest = from_tree(replaced(tree(expression), False))
    return bare if (bare := rest.meta.undo_aliases()).meta.is_column() else rest, parts


def _is_polynomial(node: Node, names: frozenset[str]) -> bool:
    if "Column" in node:
        return node["Column"] in names
    if "Literal" in node:
        return _constant(json.dumps(node)) is not None
    name, operands = operation(node)
    return _OPERATORS.get(name) == len(operands) and all(_is_polynomial(operand, names) for operand in operands)


@functools.lru_cache(1024)
def _constant(literal: str) -> _Term | None:
    match json.loads(literal)["Literal"]:
        case {"Dyn": {"Int": _} | {"Float": _}} | {"Scalar": {"Decimal": _} | {"Int64": _} | {"Int32": _}}:
            series = pl.select(exact(from_tree(json.loads(literal)), {})).to_series()
            digits, places = series.to_physical(), series.dtype.scale if isinstance(series.dtype, pl.Decimal) else None
            if isinstance(series.item(), int | Decimal) and magnitude(digits) < 2**63:
                return _Term(digits.cast(pl.Int64), places, magnitude(digits))
    return None


class Polynomials:
    """Of one batch."""

    def __init__(self, columns: Mapping[str, Values]) -> None:
        self._columns, self._terms = columns, dict[str, _Term | None]()

    def values(self, part: Part) -> Values | None:
        """None where a word may be too small."""
        column = self._columns[part.node["Column"]] if "Column" in part.node else None
        if not isinstance(column, DecimalColumn):
            if (term := self._term(part.node)) is None:
                return None
            column = DecimalColumn(term.digits, term.places)
        # Spare places would use up digits beside other batches' values.
        return _floats(column) if part.as_floats else column.trimmed()

    def _term(self, node: Node) -> _Term | None:
        if (key := json.dumps(node)) not in self._terms:
            self._terms[key] = _constant(key) if "Literal" in node else self._new_term(node)
        return self._terms[key]

    def _new_term(self, node: Node) -> _Term | None:
        if "Column" in node:
            column = self._columns[node["Column"]]
            if not isinstance(column, DecimalColumn) or column.shifts is not None or column.digits.dtype != pl.Int64:
                return None
            return _Term(column.digits, column.places, magnitude(column.digits))
        name, operands = operation(node)
        left, right = [_Term(pl.Series([0]), None, 0), *map(self._term, operands)][-2:]
        if left is None or right is None:
            return None
        scales = [term.places or 0 for term in (left, right)]
        places = sum(scales) if name == "Multiply" else max(scales)
        units = [1 if name == "Multiply" else 10 ** (places - scale) for scale in scales]
        sizes = [max(1, term.bound) * unit for term, unit in zip((left, right), units, strict=True)]
        if (bound := sizes[0] * sizes[1] if name == "Multiply" else sum(sizes)) >= 2**63 or places > DIGITS:
            return None
        a, b = (_scaled(term.digits, unit) for term, unit in zip((left, right), units, strict=True))
        digits = a * b if name == "Multiply" else a + b if name == "Plus" else a - b
        return _Term(digits, None if left.places is None and right.places is None else places, bound)


def _scaled(digits: pl.Series, unit: int) -> pl.Series:
    return digits if unit == 1 else digits * pl.Series([unit])


def _floats(column: DecimalColumn) -> pl.Series | None:
    digits, shifts = column.written, np.zeros(0, np.uint8) if column.shifts is None else column.shifts
    places = column.places or 0
    if digits.dtype != pl.Int64 or shifts.max(initial=0) > places:
        return None
    gaps = digits.is_null().arg_true() if digits.has_nulls() else digits.clear()
    words = (digits.fill_null(0) if len(gaps) else digits).to_numpy()
    nearest_floats(words, places, shifts, floats := np.empty(len(words)))
    return nulled(pl.Series(floats), gaps)
