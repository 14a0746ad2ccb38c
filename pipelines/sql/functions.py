"""DuckDB's functions of numbers and text, in Polars. Adding one is a line in `FUNCTIONS`."""

from __future__ import annotations

import math
import re
from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

import polars as pl

from pipelines.errors import UsageError
from pipelines.limits import DIGITS
from pipelines.sql.kinds import Kind

NUMBER, TEXT, TRUTH = Kind.NUMBER, Kind.TEXT, Kind.TRUTH
_LIKE = {"%": ".*", "_": "."}


class Function(NamedTuple):
    """An argument is a value of some kind, or a constant `int` or `str`. `apply` has defaults for optional ones."""

    takes: tuple[Kind | type, ...]
    gives: Kind
    apply: Callable[..., pl.Expr]


def _toward_zero(operation: Callable[[pl.Expr], pl.Expr], value: pl.Expr) -> pl.Expr:
    """Polars rounds down where SQL cuts."""
    return pl.when(value < 0).then(-operation(-value)).otherwise(operation(value))


def _at_places(operation: Callable[[pl.Expr], pl.Expr], value: pl.Expr, places: int) -> pl.Expr:
    if abs(places) >= DIGITS:
        raise UsageError(f"a number has fewer than {DIGITS} places")
    up, down = (pl.lit(Decimal(f"{Decimal(1).scaleb(power):f}")) for power in (places, -places))
    return operation(value * up) * down if places else operation(value)


def rounded(value: pl.Expr, places: int = 0) -> pl.Expr:
    if 0 <= places < DIGITS:
        return value.round(places, mode="half_away_from_zero")
    return _at_places(rounded, value, places)


def _truncated(value: pl.Expr, places: int = 0) -> pl.Expr:
    return _at_places(lambda shifted: _toward_zero(pl.Expr.floor, shifted), value, places)


def _divided(dividend: pl.Expr, divisor: pl.Expr) -> pl.Expr:
    quotient = dividend.abs() // pl.when(divisor != 0).then(divisor.abs())
    return pl.when((dividend < 0) != (divisor < 0)).then(-quotient).otherwise(quotient)


def _logarithm(first: pl.Expr, second: pl.Expr | None = None) -> pl.Expr:
    return first.log10() if second is None else second.log10() / first.log10()


def _whole(value: pl.Expr) -> pl.Expr:
    return value.cast(pl.Int64)


def _substring(text: pl.Expr, start: pl.Expr, length: pl.Expr | None = None) -> pl.Expr:
    """From 1, or from the end if negative. A negative length goes backwards."""
    first = pl.when(start < 0).then(text.str.len_chars() + start).otherwise(start - 1)
    if length is None:
        return text.str.slice(_whole(first).clip(0))
    begin = _whole(first + _whole(length).clip(upper_bound=0)).clip(0)
    end = _whole(first + _whole(length).clip(0)).clip(0)
    return pl.when(length.is_not_null()).then(text.str.slice(begin, _whole(end - begin)))


def _split_part(text: pl.Expr, separator: pl.Expr, place: int) -> pl.Expr:
    part = text.str.split(separator).list.get(place - (place > 0), null_on_oob=True) if place else text.str.head(0)
    return part.fill_null(text.str.head(0))


def _position(text: pl.Expr, part: pl.Expr) -> pl.Expr:
    before = text.str.split(part).list.first().str.len_chars()
    return pl.when(part == "").then(1).otherwise((before + 1) * text.str.contains(part, literal=True))


def _with_flags(pattern: str, flags: str) -> str:
    if set(flags) - set("cis"):
        raise UsageError(f"of a regular expression's options, only c, i, s and g are known, not '{flags}'")
    return "".join(f"(?{flag})" for flag in flags if flag != "c") + pattern


def _extracted(text: pl.Expr, pattern: str, group: int = 0, flags: str = "") -> pl.Expr:
    return text.str.extract(_with_flags(pattern, flags), group).fill_null(text.str.head(0))


def _replaced(text: pl.Expr, pattern: str, new: str, flags: str = "") -> pl.Expr:
    escapes = {"$": "$$", "\\\\": "\\"}
    new = re.sub(r"\$|\\[\\\d]", lambda found: escapes.get(found[0]) or f"${{{found[0][1]}}}", new)
    pattern = f"(?:{_with_flags(pattern, flags.replace('g', ''))})"
    return text.str.replace_all(pattern, new) if "g" in flags else text.str.replace(pattern, new)


def like(text: pl.Expr, pattern: str, escape: str | None, ignore_case: bool) -> pl.Expr:
    characters, parts = iter(pattern), []
    for character in characters:
        literal = pl.escape_regex(next(characters, "") if character == escape else character)
        parts.append(literal if character == escape else _LIKE.get(character, literal))
    return text.str.contains(f"(?s{'i' * ignore_case})^{''.join(parts)}$")


def _padded(pad: Callable[..., pl.Expr]) -> Function:
    def apply(text: pl.Expr, length: int, fill: str) -> pl.Expr:
        if len(fill) != 1:
            raise UsageError("it pads with one character only")
        return pad(text.str.head(max(length, 0)).str, max(length, 0), fill)

    return Function((TEXT, int, str), TEXT, apply)


def _of_a_number(method: Callable[..., pl.Expr], count: int = 1) -> Function:
    return Function((NUMBER,) * count, NUMBER, method)


# By the name of sqlglot's node in lower case or, for a function that it does not know, by the function's own.
FUNCTIONS: dict[str, Function] = {
    "neg": _of_a_number(lambda value: -value),
    "mul": _of_a_number(lambda left, right: left * right, 2),
    "div": _of_a_number(lambda left, right: left / right, 2),
    "intdiv": _of_a_number(_divided, 2),
    "mod": _of_a_number(lambda left, right: _toward_zero(lambda size: size % right.abs(), left), 2),
    "pow": _of_a_number(lambda base, exponent: base.pow(exponent), 2),
    "log": _of_a_number(_logarithm, 2),
    "ln": _of_a_number(lambda value: value.log()),
    "pi": _of_a_number(lambda: pl.lit(math.pi, pl.Float64), 0),
    "atan2": _of_a_number(lambda y, x: pl.arctan2(y, x), 2),
    **{name: _of_a_number(getattr(pl.Expr, name)) for name in ("abs", "sign", "floor", "ceil", "sqrt", "cbrt", "exp")},
    **{name: _of_a_number(getattr(pl.Expr, name)) for name in ("sin", "cos", "tan", "degrees", "radians")},
    **{f"a{name}": _of_a_number(getattr(pl.Expr, f"arc{name}")) for name in ("sin", "cos", "tan")},
    "round": Function((NUMBER, int), NUMBER, rounded),
    "trunc": Function((NUMBER, int), NUMBER, _truncated),
    "and": Function((TRUTH, TRUTH), TRUTH, lambda left, right: left & right),
    "or": Function((TRUTH, TRUTH), TRUTH, lambda left, right: left | right),
    "not": Function((TRUTH,), TRUTH, lambda value: ~value),
    "dpipe": Function((TEXT, TEXT), TEXT, lambda left, right: pl.concat_str(left, right)),
    "upper": Function((TEXT,), TEXT, lambda text: text.str.to_uppercase()),
    "lower": Function((TEXT,), TEXT, lambda text: text.str.to_lowercase()),
    "initcap": Function((TEXT, str), TEXT, lambda text, _: text.str.to_titlecase()),
    "reverse": Function((TEXT,), TEXT, lambda text: text.str.reverse()),
    "length": Function((TEXT,), NUMBER, lambda text: _whole(text.str.len_chars())),
    "trim": Function((TEXT, str), TEXT, lambda text, marks=" ": text.str.strip_chars(marks)),
    "trim leading": Function((TEXT, str), TEXT, lambda text, marks=" ": text.str.strip_chars_start(marks)),
    "trim trailing": Function((TEXT, str), TEXT, lambda text, marks=" ": text.str.strip_chars_end(marks)),
    "pad left": _padded(lambda text, length, fill: text.pad_start(length, fill)),
    "pad": _padded(lambda text, length, fill: text.pad_end(length, fill)),
    "left": Function((TEXT, NUMBER), TEXT, lambda text, count: text.str.head(_whole(count))),
    "right": Function((TEXT, NUMBER), TEXT, lambda text, count: text.str.tail(_whole(count))),
    "substring": Function((TEXT, NUMBER, NUMBER), TEXT, _substring),
    "splitpart": Function((TEXT, TEXT, int), TEXT, _split_part),
    "replace": Function(
        (TEXT, str, str), TEXT, lambda text, old, new: text.str.replace_all(old, new, literal=True) if old else text
    ),
    "strposition": Function((TEXT, TEXT), NUMBER, _position),
    "contains": Function((TEXT, TEXT), TRUTH, lambda text, part: text.str.contains(part, literal=True)),
    "startswith": Function((TEXT, TEXT), TRUTH, lambda text, part: text.str.starts_with(part)),
    "endswith": Function((TEXT, TEXT), TRUTH, lambda text, part: text.str.ends_with(part)),
    "regexplike": Function(
        (TEXT, str, str), TRUTH, lambda text, pattern, flags="": text.str.contains(_with_flags(pattern, flags))
    ),
    "regexpfullmatch": Function((TEXT, str), TRUTH, lambda text, pattern: text.str.contains(f"^(?:{pattern})$")),
    "regexpextract": Function((TEXT, str, int, str), TEXT, _extracted),
    "regexpreplace": Function((TEXT, str, str, str), TEXT, _replaced),
    "datefromparts": Function((NUMBER,) * 3, Kind.DATE, lambda *parts: pl.date(*map(_whole, parts))),
    "lastday": Function((Kind.DATE,), Kind.DATE, lambda day: day.dt.month_end()),
    "dayname": Function((Kind.DATE,), TEXT, lambda day: day.dt.to_string("%A")),
    "monthname": Function((Kind.DATE,), TEXT, lambda day: day.dt.to_string("%B")),
}
