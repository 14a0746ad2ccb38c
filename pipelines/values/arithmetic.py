"""Sums, products and comparisons of decimals whose digits are sure to fit 64 bits.

Polars' Decimals have 128 bits and check each row, which takes ten times as long as checking a batch's extremes.
"""

from __future__ import annotations

import operator
from decimal import Decimal
from typing import Any, NamedTuple

import polars as pl

from pipelines.expressions.trees import Node
from pipelines.values.batch import Batch, DecimalColumn, magnitude

_COMPARISONS = {"Lt": operator.lt, "LtEq": operator.le, "Gt": operator.gt, "GtEq": operator.ge}
_COMPARISONS |= {"Eq": operator.eq, "NotEq": operator.ne}
_OPERATORS = _COMPARISONS | {"Plus": operator.add, "Minus": operator.sub, "Multiply": operator.mul}


class _TooWideError(Exception):
    pass


class _Narrow(NamedTuple):
    """As a DecimalColumn, or a constant. No digits are further from 0 than `bound`."""

    digits: Any
    places: int | None
    bound: int

    def at(self, places: int) -> _Narrow:
        factor = 10 ** (places - (self.places or 0))
        return self if factor == 1 else _Narrow(self.digits * _fitting(factor), places, self.bound * factor)


def narrow(node: Node, batch: Batch) -> DecimalColumn | pl.Series | None:
    """An expression's values, or None if it holds anything else or might overflow."""
    try:
        result = _value(node, batch, _OPERATORS)
    except _TooWideError:
        return None
    if not isinstance(result.digits, pl.Series):
        return None
    return result.digits if result.digits.dtype == pl.Boolean else DecimalColumn(result.digits, result.places)


def _value(node: Node, batch: Batch, operators: Any = ("Plus", "Minus", "Multiply")) -> _Narrow:
    match node:
        case {"Column": name} if isinstance(column := batch.columns[name], DecimalColumn):
            return _Narrow(column.digits, column.places, _fitting(magnitude(column.digits), column.digits.dtype))
        case {"Literal": {"Dyn": {"Int": int(whole)}}}:
            return _Narrow(whole, None, _fitting(abs(whole)))
        case {"Literal": {"Dyn": {"Float": float(number)}}}:
            places = max(0, -int(Decimal(repr(number)).as_tuple().exponent))
            digits = int(Decimal(repr(number)).scaleb(places))
            return _Narrow(digits, places, _fitting(abs(digits)))
        case {"Literal": {"Scalar": {"Decimal": [int(digits), _, places]}}}:
            return _Narrow(digits, places, _fitting(abs(digits)))
        case {"BinaryExpr": {"left": left, "op": name, "right": right}} if name in operators:
            first, second = _value(left, batch), _value(right, batch)
            scales = [one.places for one in (first, second) if one.places is not None]
            if name == "Multiply":
                places, bound = sum(scales), first.bound * second.bound
            else:
                places = max(scales, default=0)
                first, second = first.at(places), second.at(places)
                bound = first.bound + second.bound
            _fitting(max(bound, 10**places))
            return _Narrow(_OPERATORS[name](first.digits, second.digits), places if scales else None, bound)
    raise _TooWideError


def _fitting(bound: int, dtype: Any = pl.Int64) -> int:
    if bound >= 2**63 or dtype != pl.Int64:
        raise _TooWideError
    return bound
