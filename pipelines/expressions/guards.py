"""For which records an expression needs a column's value. A cell is bad only where it is needed.

A condition is evaluated with bad cells as null. None stands for "always".
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Iterator

import polars as pl

from pipelines.expressions.trees import Node, from_tree, operation, tree, walk

Need = tuple[str, pl.Expr | None]  # a column, and when one mention of it counts

# These give null for a null, so a true or false from them does not rest on a bad cell.
_STRICT_FUNCTIONS = {"Not", "IsBetween", "IsIn", "Contains", "StartsWith", "EndsWith", "Lowercase", "Uppercase", "Abs"}


def needs(expression: pl.Expr, when: pl.Expr | None = None) -> Iterator[Need]:
    """Each mention of a column in an expression that is itself needed `when`."""
    return _needs(tree(expression), when)


def guarded(mentions: Iterable[Need]) -> dict[str, pl.Expr]:
    """The columns that no mention needs always, each with the condition under which any does."""
    conditions: dict[str, list[pl.Expr]] = {}
    always = set()
    for name, when in mentions:
        if when is None:
            always.add(name)
        elif not any(when is known for known in conditions.setdefault(name, [])):
            conditions[name].append(when)
    return {name: functools.reduce(operator.or_, found) for name, found in conditions.items() if name not in always}


def provided(when: pl.Expr | None, test: pl.Expr | None) -> pl.Expr | None:
    """`when`, and `test` is true. The test is not evaluated on the other records, where it might fail."""
    if test is None:
        return when
    return test.eq_missing(True) if when is None else pl.when(when).then(test.eq_missing(True)).otherwise(False)


def _needs(node: Node, when: pl.Expr | None) -> Iterator[Need]:
    match node:
        case {"Column": str(name)}:
            yield name, when
        case {"Literal": _}:
            pass
        case {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy}}:
            yield from _needs(predicate, when)
            yield from _needs(truthy, provided(when, from_tree(predicate)))
            yield from _needs(falsy, provided(when, from_tree(predicate).ne_missing(True)))
        case {"BinaryExpr": {"left": left, "op": "And" | "Or" as name, "right": right}}:
            yield from _either_side([left, right], "true" if name == "Or" else "false", when)
        case {"Function": {"input": operands, "function": {"Boolean": "AllHorizontal" | "AnyHorizontal" as name}}}:
            yield from _either_side(operands, "true" if name == "AnyHorizontal" else "false", when)
        case {"Function": {"input": operands, "function": "Coalesce" | "FillNull"}}:
            for operand in operands:
                yield from _needs(operand, when)
                when = provided(when, from_tree(operand).is_null())
        case dict() | list():
            for child in node.values() if isinstance(node, dict) else node:
                yield from _needs(child, when)


def _either_side(sides: list[Node], deciding: str, when: pl.Expr | None) -> Iterator[Need]:
    """A side of AND or OR is needed unless another decides. Two bad cells must not excuse each other."""
    if len({name for side in sides for name in from_tree(side).meta.root_names()}) == 1:  # such as a long IN
        yield from _needs(sides, when)
        return
    open_after = [from_tree(side).cast(pl.String).ne_missing(deciding) for side in sides]  # as text, 1 is not true
    strict = [_is_strict(side) for side in sides]
    for at, side in enumerate(sides):
        others = [test for other, test in enumerate(open_after) if other < at or (other > at and strict[other])]
        yield from _needs(side, provided(when, functools.reduce(operator.and_, others)) if others else when)


def _is_strict(node: Node) -> bool:
    for part in walk(node):
        match part:
            case {"Function": {"function": {"TemporalExpr": _}}}:
                pass
            case {"Function": {"function": function}}:
                detail = next(iter(function.values())) if isinstance(function, dict) else function
                if (next(iter(detail), "") if isinstance(detail, dict) else detail) not in _STRICT_FUNCTIONS:
                    return False
            case {"Ternary": _} | {"AnonymousFunction": _} | {"nulls_equal": True}:
                return False
            case {"BinaryExpr": _} if operation(part)[0].endswith("Validity"):
                return False
    return True
