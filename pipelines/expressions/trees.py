"""An expression as a tree of JSON, which can be searched and rebuilt."""

from __future__ import annotations

import io
import json
from collections.abc import Iterator, Mapping
from typing import Any

import polars as pl

Node = Any  # an expression in Polars' JSON form
Schema = Mapping[str, pl.DataType]

_SQL_OPERATORS = {"Mul": "Multiply", "Div": "TrueDivide", "Rem": "Modulus", "IntDiv": "FloorDivide"}


def tree(expression: pl.Expr) -> Node:
    return json.loads(expression.meta.serialize(format="json"))


def from_tree(node: Node) -> pl.Expr:
    return pl.Expr.deserialize(io.StringIO(json.dumps(node)), format="json")


def walk(node: Node) -> Iterator[dict[str, Any]]:
    """Every JSON object in a tree, outermost first."""
    if isinstance(node, dict):
        yield node
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            yield from walk(child)


def operation(node: dict[str, Any]) -> tuple[str, list[Node]]:
    """The name and operands of an operator or function, with SQL's under Polars' own names."""
    match node:
        case {"BinaryExpr": {"left": left, "op": name, "right": right}}:
            return name, [left, right]
        case {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy}}:
            return "Ternary", [predicate, truthy, falsy]
        case {"Function": {"input": operands, "function": {"Sql": {"Binary": name}}}}:
            return _SQL_OPERATORS.get(name, name), operands
        case {"Function": {"input": operands, "function": function}}:
            return (function if isinstance(function, str) else next(iter(function))), operands
    return "", []


def with_operands(node: dict[str, Any], values: list[pl.Expr]) -> pl.Expr:
    """An operator or function, applied to other operands."""
    operands = [tree(value) for value in values]
    if "BinaryExpr" in node:
        return from_tree({"BinaryExpr": node["BinaryExpr"] | dict(zip(("left", "right"), operands, strict=True))})
    if "Ternary" in node:
        return pl.when(values[0]).then(values[1]).otherwise(values[2])
    return from_tree({"Function": node["Function"] | {"input": operands}})


def calls_python(expression: pl.Expr) -> bool:
    return any("AnonymousFunction" in node for node in walk(tree(expression)))


def dtype_of(expression: pl.Expr, schema: Schema) -> pl.DataType:
    if expression.meta.is_column() and (name := expression.meta.output_name()) in schema:
        return schema[name]
    return pl.LazyFrame(schema=schema).select(expression).collect_schema().dtypes()[0]
