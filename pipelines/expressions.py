"""Makes Polars expressions exact.

Polars wraps Int64 sums and products, rounds a Decimal product or quotient to its inputs' scale, and
reads 0.1 as a float. `exact` rewrites an expression's tree so that sums and products are exact or an
error, and quotients are floats. No value then depends on the width or scale of a batch's numbers.
"""

from __future__ import annotations

import functools
import io
import json
import math
import operator
from collections.abc import Iterator, Mapping
from decimal import Decimal
from typing import Any

import polars as pl

from pipelines.errors import UsageError
from pipelines.limits import DIGITS

Node = Any  # an expression in Polars' JSON form
Schema = Mapping[str, pl.DataType]

_SQL_OPERATORS = {"Mul": "Multiply", "Div": "TrueDivide", "Rem": "Remainder"}
_FLOAT_FUNCTIONS = {"Pow", "Log", "Log1p", "Exp", "Trigonometry", "Atan2", "MeanHorizontal"}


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
    return from_tree({"Function": node["Function"] | {"input": operands}})


def calls_python(expression: pl.Expr) -> bool:
    return any("AnonymousFunction" in node for node in walk(tree(expression)))


def dtype_of(expression: pl.Expr, schema: Schema) -> pl.DataType:
    return pl.LazyFrame(schema=schema).select(expression).collect_schema().dtypes()[0]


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
            case {"AnonymousFunction": {"input": operands, "options": {"flags": flags}}}:
                if "ROW_SEPARABLE" not in flags:
                    return False
                part.clear()
                part["Function"] = {"input": operands, "function": "Coalesce"}
    facts = from_tree(node).meta
    return facts.is_row_separable() and (facts.is_length_preserving() or facts.is_scalar())


def scale_of(dtype: pl.DataType) -> int:
    return dtype.scale if isinstance(dtype, pl.Decimal) else 0


def times(left: pl.Expr, right: pl.Expr) -> pl.Expr:
    """The product of two Decimals with all of its places, which only Polars' SQL operator keeps."""
    operands = [tree(left), tree(right)]
    return from_tree({"Function": {"input": operands, "function": {"Sql": {"Binary": "Mul"}}}})


@functools.cache
def _point_shifter(places: int) -> pl.Expr:
    return times(pl.col("digits").cast(pl.Decimal(DIGITS, 0)), pl.lit(Decimal(1).scaleb(-places)))


def as_decimal(digits: pl.Series, places: int) -> pl.Series:
    """digits / 10**places, exactly."""
    if places == 0:
        return digits.cast(pl.Decimal(DIGITS, 0))
    return digits.to_frame("digits").select(_point_shifter(places).alias(digits.name)).to_series()


def decimal_text(number: pl.Expr) -> pl.Expr:
    """A Decimal as text, without trailing zeros."""
    text = number.cast(pl.String)
    return (
        pl.when(text.str.contains(".", literal=True))
        .then(text.str.strip_chars_end("0").str.strip_suffix("."))
        .otherwise(text)
    )


def exact(expression: pl.Expr, schema: Schema) -> pl.Expr:
    return from_tree(_rewrite(tree(expression), schema))


def _rewrite(node: Node, schema: Schema) -> Node:
    if isinstance(node, list):
        return [_rewrite(child, schema) for child in node]
    if not isinstance(node, dict):
        return node
    if "Literal" in node:
        match node["Literal"]:
            case {"Dyn": {"Float": float(number)}} if math.isfinite(number) and abs(number) < 1e30:
                return tree(_decimal(number))
        return node
    node = {key: _rewrite(child, schema) for key, child in node.items()}
    match node:
        case {"Cast": {"expr": inner, "dtype": {"Literal": "String"}}}:
            return tree(_as_text(from_tree(inner), schema))
    name, operands = operation(node)
    if not operands:
        return node
    values = [from_tree(operand) for operand in operands]
    if (better := _arithmetic(name, values, schema)) is not None:
        return tree(better)
    match node:  # an empty cell is SQL's NULL too
        case {"Function": {"function": {"Boolean": "IsNull" | "IsNotNull"} | "Coalesce" | "FillNull"}}:
            for at, value in enumerate(values[:-1] or values):
                if dtype_of(value, schema) == pl.String:
                    operands[at] = tree(pl.when(value != "").then(value))
        case {"Function": {"function": {"Boolean": {"IsIn": _}}}} if dtype_of(values[1], schema) == pl.List(pl.Float64):
            if not dtype_of(values[0], schema).is_float() and values[1].meta.is_literal():
                return tree(pl.any_horizontal(values[0] == _decimal(number) for number in pl.select(values[1]).item()))
        case {"Function": {"function": {"Clip": ends}}} if any(dtype_of(v, schema).is_decimal() for v in values):
            return tree(_clipped(values, **ends))
    if name in _FLOAT_FUNCTIONS:
        operands[:] = [tree(value.cast(pl.Float64)) for value in values]
    elif name == "StringExpr" and any(dtype_of(value, schema).is_decimal() for value in values):
        operands[:] = [tree(_as_text(value, schema)) for value in values]
    return node


def _decimal(number: float) -> pl.Expr:
    return pl.lit(Decimal(f"{Decimal(repr(number)):f}"))


def _clipped(operands: list[pl.Expr], has_min: bool, has_max: bool) -> pl.Expr:
    """Polars would round the bounds to the value's places."""
    value = operands[0]
    if has_min:
        value = pl.when(value < operands[1]).then(operands[1]).otherwise(value)
    return pl.when(value > operands[-1]).then(operands[-1]).otherwise(value) if has_max else value


def _as_text(value: pl.Expr, schema: Schema) -> pl.Expr:
    return decimal_text(value) if dtype_of(value, schema).is_decimal() else value.cast(pl.String)


def _arithmetic(name: str, values: list[pl.Expr], schema: Schema) -> pl.Expr | None:
    """The exact form of one operation, or None where Polars' own is right."""
    if name == "Pow" and (factors := _factors(values)):
        name, values = "Multiply", factors
    if name == "Negate":
        name, values = "Minus", [pl.lit(0), *values]
    if name == "Abs" and dtype_of(values[0], schema).is_integer():
        return values[0].cast(pl.Int128).abs()
    if name not in ("Plus", "Minus", "Multiply", "TrueDivide", "SumHorizontal"):
        return None
    dtypes = [dtype_of(value, schema) for value in values]
    if not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in dtypes):
        return None
    if name == "TrueDivide":
        return _quotient(values[0], values[1], has_places=any(dtype.is_decimal() for dtype in dtypes))
    if any(dtype.is_float() for dtype in dtypes):
        return None
    decimals = [
        value if dtype.is_decimal() else value.cast(pl.Int128).cast(pl.Decimal(DIGITS, 0))
        for value, dtype in zip(values, dtypes, strict=True)
    ]
    if name == "SumHorizontal":
        name, decimals = "Plus", [value.fill_null(0) for value in decimals]
    combine: Any = {"Plus": operator.add, "Minus": operator.sub, "Multiply": times}[name]
    result = functools.reduce(combine, decimals)
    return result if any(dtype.is_decimal() for dtype in dtypes) else result.cast(pl.Int128)


def _quotient(dividend: pl.Expr, divisor: pl.Expr, has_places: bool) -> pl.Expr:
    """A float, or null for a division by zero."""
    # Polars multiplies by a constant's reciprocal, which makes 49 / 49 less than 1. So it is given a column.
    column = divisor.cast(pl.Float64) + dividend.is_null().cast(pl.Float64)
    quotient = dividend.cast(pl.Float64) / pl.when(divisor != 0).then(column)
    if not has_places:
        return quotient
    # As floats, 0.3 / 0.1 is 2.9999999999999996. Within the error of the two casts, take the round number.
    rounded = quotient.round_sig_figs(12)
    return pl.when((rounded / quotient - 1).abs() < 5e-16).then(rounded).otherwise(quotient)


def _factors(power: list[pl.Expr]) -> list[pl.Expr]:
    """x ** 3 as [x, x, x]; nothing where the exponent is not a whole constant."""
    if len(power) != 2 or power[1].meta.root_names():
        return []
    exponent = pl.select(power[1]).item()
    if exponent not in range(1, 128):
        return []
    match tree(power[0]):
        case {"Function": {"input": [base], "function": {"Sql": "ToFloat"}}}:
            return [from_tree(base)] * int(exponent)
    return [power[0]] * int(exponent)
