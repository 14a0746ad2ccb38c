"""Refuses, when a job is declared, an expression that could not be evaluated batch by batch."""

from __future__ import annotations

import re

import polars as pl

from pipelines.errors import UsageError
from pipelines.expressions.rewriting import exact
from pipelines.expressions.trees import Node, Schema, from_tree, tree, walk

# These look each row's value up among constants, which may be a Series of any length.
_TAKES_A_TABLE = re.compile(r"^\W*(Replace(Strict)?|Boolean\W+IsIn|StringExpr\W+(ContainsAny|ReplaceMany))\b")


def row_dtype(expression: pl.Expr, schema: Schema, shown: str) -> pl.DataType:
    """The type of an expression that can be evaluated on any batch of records."""
    if expression.meta.is_column():
        return schema[expression.meta.output_name()]
    try:
        if not _works_by_row(expression):
            raise UsageError(
                f"{shown} does not work row by row, one value for each record. "
                "Compute over the totals in `finish` or in a second job, and split records in a mapper"
            )
        return pl.DataFrame(schema=schema).select(exact(expression, schema)).dtypes[0]
    except pl.exceptions.PolarsError as problem:
        raise UsageError(f"cannot evaluate {shown}: {str(problem).splitlines()[0]}") from None


def _works_by_row(expression: pl.Expr) -> bool:
    node = tree(expression)
    for part in walk(node):
        match part:  # Polars cannot judge these without types, so a plain function stands in
            case {"function": {"Sql": _}}:
                part["function"] = "Coalesce"
            case {"input": [subject, *others], "function": function} if _TAKES_A_TABLE.search(str(function)):
                if all(map(_is_constant, others[:2])):
                    part.update(input=[subject, *others[2:]], function="Coalesce")
                elif "Replace" in str(function):
                    return False
            case {"Eval": {"expr": lists, "variant": "List" | "ListAgg" | "ArrayAgg" | {"Array": _}}}:
                part.clear()
                part["Function"] = {"input": [lists], "function": "Coalesce"}
            case {"AnonymousFunction": {"input": operands, "options": {"flags": flags}}}:
                if "ROW_SEPARABLE" not in flags:
                    return False
                part.clear()
                part["Function"] = {"input": operands, "function": "Coalesce"}
    facts = from_tree(node).meta
    return facts.is_row_separable() and (facts.is_length_preserving() or facts.is_scalar())


def _is_constant(node: Node) -> bool:
    return not from_tree(node).meta.root_names()
