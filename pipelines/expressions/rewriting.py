"""Makes Polars expressions exact.

Polars wraps Int64 sums and products, rounds a Decimal product or quotient to its inputs' scale, and
reads 0.1 as a float. `exact` rewrites an expression's tree so that sums and products are exact or an
error, and quotients are floats. No value then depends on the width or scale of a batch's numbers.
"""

from __future__ import annotations

import functools
import json
import operator
from decimal import Decimal
from typing import Any

import polars as pl

from pipelines.expressions.decimals import decimal_text, scale_of, times
from pipelines.expressions.times import offset_column, timed
from pipelines.expressions.trees import Node, Schema, dtype_of, from_tree, operation, tree, walk, with_operands
from pipelines.limits import DIGITS

_FLOAT_FUNCTIONS = {"Pow", "Log", "Log1p", "Exp", "Trigonometry", "Atan2", "MeanHorizontal"}


def exact(expression: pl.Expr, schema: Schema) -> pl.Expr:
    names = expression.meta.root_names()
    read = (name for root in dict.fromkeys(names) for name in (root, offset_column(root)) if name in schema)
    return _exact(expression.meta.serialize(format="json"), tuple((name, schema[name]) for name in read))


@functools.lru_cache(4096)
def _exact(serialized: str, fields: tuple[tuple[str, pl.DataType], ...]) -> pl.Expr:
    """Each block of a run asks for the same."""
    return from_tree(_rewrite(json.loads(serialized), dict(fields)))


def overflowing(expression: pl.Expr, schema: Schema, as_floats: Schema) -> pl.Expr:
    """For which rows some part of an expression needs too many digits. It is evaluated on the columns `as_floats`."""
    tests = [pl.lit(False)]
    for node in walk(tree(expression)):
        if "Cast" in node or operation(node)[1]:
            part = from_tree(node)
            try:
                dtype = dtype_of(exact(part, schema), schema)
            except pl.exceptions.PolarsError:  # too many places
                return pl.lit(True)
            if dtype.is_decimal():
                tests.append(exact(part, as_floats).cast(pl.Float64).abs() >= 10.0 ** (DIGITS - scale_of(dtype)))
    return pl.any_horizontal(tests).fill_null(False)


def takes_floats(node: Node) -> bool:
    """Whether an operation's exact form makes floats of its operands before anything else."""
    name, operands = operation(node)
    if name == "Pow" and _factors([from_tree(operand) for operand in operands]):
        return False
    return name in _FLOAT_FUNCTIONS or ("Cast" in node and node["Cast"]["dtype"] == {"Literal": "Float64"})


def _rewrite(node: Node, schema: Schema) -> Node:
    if isinstance(node, list):
        return [_rewrite(child, schema) for child in node]
    if not isinstance(node, dict):
        return node
    if "Literal" in node:
        match node["Literal"]:
            case {"Dyn": {"Float": float(number)}} if abs(number) < 1e30 and _places(number) <= DIGITS:
                return tree(_decimal(number))
        return node
    # What is evaluated on a list's elements is no expression of the record.
    node = {key: child if key == "evaluation" else _rewrite(child, schema) for key, child in node.items()}
    if (in_time := timed(node, schema)) is not None:
        return tree(in_time)
    match node:
        case {"Cast": {"expr": inner, "dtype": {"Literal": "String"}}}:
            return tree(_as_text(from_tree(inner), schema))
    name, operands = operation(node)
    if not operands:
        return node
    values = [from_tree(operand) for operand in operands]
    if name == "SumHorizontal" and not node["Function"]["function"][name]["ignore_nulls"]:
        name = "Plus"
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
        case {"Function": {"function": {"Round": {"decimals": places}} | {"Sql": {"Round": {"decimals": places}}}}}:
            return tree(_with_at_most(max(places, 0), from_tree(node), schema))
    if name in ("And", "Or") and _may_fail(operands[1]) and dtype_of(values[0], schema) == pl.Boolean:
        return tree(with_operands(node, [values[0], pl.when(values[0].ne_missing(name == "Or")).then(values[1])]))
    if name in ("Replace", "ReplaceStrict") and _is_exact(dtype_of(values[0], schema)):
        return tree(with_operands(node, _at_one_scale(values, 3 if name == "Replace" else 2, schema)))
    if name in ("Modulus", "FloorDivide") and any(dtype_of(value, schema).is_decimal() for value in values):
        return tree(with_operands(node, [values[0], pl.when(values[1] != 0).then(values[1])]))
    if name in _FLOAT_FUNCTIONS:
        operands[:] = [tree(value.cast(pl.Float64)) for value in values]
    elif name == "StringExpr" and any(dtype_of(value, schema).is_decimal() for value in values):
        operands[:] = [tree(_as_text(value, schema)) for value in values]
    return node


def _places(number: float) -> int:
    return -int(Decimal(repr(number)).as_tuple().exponent)


def _may_fail(node: Node) -> bool:
    """Whether it has a conversion that stops the run. The left side of AND and OR guards those on the right."""
    return any(part.get("options") == "Strict" or part.keys() & {"Strptime", "ReplaceStrict"} for part in walk(node))


def _decimal(number: float) -> pl.Expr:
    return pl.lit(Decimal(f"{Decimal(repr(number)):f}"))


def _clipped(operands: list[pl.Expr], has_min: bool, has_max: bool) -> pl.Expr:
    """Polars would round the bounds to the value's places."""
    value = operands[0]
    if has_min:
        value = pl.when(value < operands[1]).then(operands[1]).otherwise(value)
    return pl.when(value > operands[-1]).then(operands[-1]).otherwise(value) if has_max else value


def _is_exact(dtype: pl.DataType) -> bool:
    return dtype.is_integer() or dtype.is_decimal()


def _with_at_most(places: int, value: pl.Expr, schema: Schema) -> pl.Expr:
    """A rounded number gives up its spare places, which would use up a product's digits."""
    return value.cast(pl.Decimal(DIGITS, places)) if scale_of(dtype_of(value, schema)) > places else value


def _at_one_scale(operands: list[pl.Expr], count: int, schema: Schema) -> list[pl.Expr]:
    """The first `count` operands with the places of the finest. Polars would round the others to the first's."""
    value, *others = operands[:count]
    if any(other.meta.root_names() for other in others):
        return operands
    constants = [pl.select(other).to_series() for other in others]
    texts = [(series.item() if series.dtype == pl.List else series).cast(pl.String) for series in constants]
    fractions = [text for series in texts for text in series.filter(series.cast(pl.Float64) % 1 > 0)]
    places = max((-int(Decimal(text).as_tuple().exponent) for text in fractions), default=0)
    dtype = dtype_of(value, schema)
    if dtype.is_integer() and not places:
        return operands
    common = pl.Decimal(DIGITS, max(places, scale_of(dtype)))
    return [value.cast(common), *(pl.lit(series).cast(common).implode() for series in texts), *operands[count:]]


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
    zeros = dividend.is_null().cast(pl.Float64)
    column = divisor.cast(pl.Float64) + zeros
    quotient = dividend.cast(pl.Float64) / pl.when(divisor != 0).then(column)
    if not has_places:
        return quotient
    # As floats, 0.3 / 0.1 is 2.9999999999999996. Within the error of the two casts, take the round number.
    size = quotient.abs()
    unit = pl.when(size < 1e3).then(1e9).when(size < 1e9).then(1e3).otherwise(1.0) + zeros
    rounded = (quotient * unit).round() / unit
    return pl.when((rounded - quotient).abs() < size * 5e-16).then(rounded).otherwise(quotient)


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
