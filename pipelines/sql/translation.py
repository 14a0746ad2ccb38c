"""sqlglot's tree -> typed terms, from the leaves up. What is not known to mean the same as in DuckDB is refused."""

from __future__ import annotations

import functools
import inspect
import operator
import re
from collections.abc import Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import polars as pl
from sqlglot import exp

from pipelines.errors import UsageError, excerpt
from pipelines.model.columns import Duration, Number
from pipelines.sql import comparisons, literals, times
from pipelines.sql.casts import cast
from pipelines.sql.functions import FUNCTIONS, Function, like
from pipelines.sql.kinds import DATED, TIMED, Kind, as_number, without_doubt
from pipelines.sql.parsing import BUILT_IN
from pipelines.sql.terms import Columns, Term, settled

_SYMBOL = re.compile(r" ?[^-+.,'\d\s]+\.? ?")


class Translator:
    def __init__(self, columns: Columns) -> None:
        self._columns, self._options = columns, columns.sample.options

    def term(self, node: Any) -> Term:
        if isinstance(node, exp.AggFunc | exp.Window | exp.Subquery | exp.Select):
            raise UsageError(
                "it looks at other rows, but an expression must work row by row. "
                "Use flags such as --sum for totals, and a second run to compute with them"
            )
        name = node.name.lower() if isinstance(node, exp.Anonymous) else node.key
        term = self._leaf(node) or self._logic(node) or self._time(name, node) or self._function(name, node)
        is_made_text = term.kind == Kind.TEXT and term.quoted is None
        return term._replace(read=functools.partial(self._made_text, node, term)) if is_made_text else term

    def _terms(self, *nodes: Any) -> list[Term]:
        return list(map(self.term, nodes))

    def _leaf(self, node: Any) -> Term | None:
        match node:
            case exp.Paren():
                return self.term(node.this)
            case exp.Column():
                return self._columns.term(node.name, bool(node.meta.get(BUILT_IN)))
            case exp.Null():
                return Term(None, lambda kind: pl.lit(None, kind.dtype))
            case exp.Boolean():
                return settled(Kind.TRUTH, pl.lit(node.this))
            case exp.Literal() if node.is_string:
                return literals.quoted(node.name, self._options.date_order)
            case exp.Literal() | exp.Neg() if node.is_number:
                return literals.number(str(node.to_py()))
            case exp.Cast():
                return cast(self.term(node.this), node.to, not isinstance(node, exp.TryCast), self._columns)
        return None

    def _logic(self, node: Any) -> Term | None:
        """Comparisons and choices, whose operands take their kind from each other."""
        columns = self._columns
        compare = functools.partial(comparisons.compared, columns)
        if node.key in comparisons.OPERATORS:
            return settled(Kind.TRUTH, compare(node.key, *self._terms(node.this, node.expression)))
        match node:
            case exp.Between() if not node.args.get("symmetric"):
                subject, low, high = self._terms(node.this, node.args["low"], node.args["high"])
                return settled(Kind.TRUTH, compare("gte", subject, low) & compare("lte", subject, high))
            case exp.In() if node.expressions:
                return settled(Kind.TRUTH, comparisons.among(columns, *self._terms(node.this, *node.expressions)))
            case exp.Is():
                subject = self.term(node.this)
                if isinstance(node.expression, exp.Null):
                    test = comparisons.lacks_value(columns, subject)
                else:
                    test = subject.read(Kind.TRUTH).eq_missing(self.term(node.expression).read(Kind.TRUTH))
                return settled(Kind.TRUTH, ~test if node.args.get("negate") else test)
            case exp.Like() | exp.ILike() | exp.Escape(this=exp.Like() | exp.ILike()):
                escape = self._constant(node.expression, str) if isinstance(node, exp.Escape) else None
                node = node.this if isinstance(node, exp.Escape) else node
                text, pattern = self.term(node.this).read(Kind.TEXT), self._constant(node.expression, str)
                test = like(text, pattern, escape, isinstance(node, exp.ILike))
                return settled(Kind.TRUTH, ~test if node.args.get("negate") else test)
            case exp.Case() | exp.If():
                branches = node.args.get("ifs") or [node]
                tests = self._terms(*(branch.this for branch in branches))
                if isinstance(node, exp.Case) and node.this:
                    tests = [settled(Kind.TRUTH, compare("eq", self.term(node.this), test)) for test in tests]
                default = node.args.get("default") or node.args.get("false") or exp.Null()
                values = self._terms(*(branch.args["true"] for branch in branches), default)
                return comparisons.choice(
                    columns, values, functools.partial(_first_true, [t.read(Kind.TRUTH) for t in tests])
                )
            case exp.Nullif():
                subject, unwanted = self._terms(node.this, node.expression)
                is_wanted = compare("eq", subject, unwanted).ne_missing(True)
                return comparisons.choice(columns, [subject], lambda values: pl.when(is_wanted).then(values[0]))
            case exp.Coalesce():
                return comparisons.choice(columns, self._terms(node.this, *node.expressions), pl.coalesce)
            case exp.Greatest() | exp.Least():
                extreme = pl.max_horizontal if isinstance(node, exp.Greatest) else pl.min_horizontal
                return comparisons.extreme(columns, self._terms(node.this, *node.expressions), extreme)
        return None

    def _time(self, name: str, node: Any) -> Term | None:
        columns, arguments = self._columns, _arguments(node)
        match name, arguments:
            case "add" | "sub", [left, right]:
                return self._sum(self.term(left), self.term(right), 1 if name == "add" else -1)
            case "dateadd", [left, right]:
                return self._sum(self.term(left), self.term(right), 1)
            case "interval", [count, *unit] if count.is_string:
                return literals.interval(" ".join(word.name for word in (count, *unit)))
            case "interval", [count, unit]:
                return _scaled(literals.interval(f"1 {unit.name}"), self.term(count))
            case "mul", [left, right] if node.find(exp.Interval):
                length, count = sorted(self._terms(left, right), key=lambda term: term.kind != Kind.DURATION)
                return _scaled(length, count) if length.kind == Kind.DURATION else None
            case "date", [subject]:
                return settled(Kind.DATE, self.term(subject).read(Kind.DATE))
            case "extract" | "date_part" | "datepart", [unit, subject]:
                return times.part(unit.name.lower(), self.term(subject), columns)
            case _, [subject] if name in times.PARTS:
                return times.part(name, self.term(subject), columns)
            case "timestamptrunc" | "datetrunc", [_, _]:
                return times.truncated(node.args["unit"].name, self.term(node.this))
            case "datediff", [end, start, unit]:
                return times.boundaries(unit.name, self.term(start), self.term(end))
            case "datebin", [width, subject]:
                return times.bucket(*self._terms(width, subject))
            case "timetostr", [subject, pattern]:
                return times.formatted(self.term(subject), self._constant(pattern, str))
            case "strtotime" | "try_strptime", [subject, pattern]:
                strict = name == "strtotime" and not node.args.get("safe")
                return times.parsed(self.term(subject), self._constant(pattern, str), columns, strict)
            case "unixtotime", [subject, *scale] if [size.name for size in scale] in ([], ["3"]):
                return times.from_epoch(self.term(subject), "epoch_ms" if scale else "epoch", columns)
            case "currentdate" | "currenttimestamp" | "now", []:
                now = datetime.now(ZoneInfo(self._options.timezone) if self._options.timezone else None)
                return (
                    settled(Kind.DATE, pl.lit(now.date()))
                    if name == "currentdate"
                    else settled(Kind.MOMENT, pl.lit(now))
                )
            case "attimezone", _:
                raise UsageError("in place of AT TIME ZONE, pass --timezone")
        return None

    def _sum(self, left: Term, right: Term, sign: int) -> Term:
        combine = operator.add if sign > 0 else operator.sub
        if sign > 0 and (right.kind in DATED or (left.interval and right.kind is None)):
            left, right = right, left
        kinds = [term.kind or (self._open_kind(term) if term.open else None) for term in (left, right)]
        if kinds[0] in DATED and kinds[1] == Kind.NUMBER:
            if kinds[0] == Kind.MOMENT:
                raise UsageError("a number is added only to a date. Write date(x) + 1, or x + INTERVAL '1 day'")
            days = right.read(Kind.NUMBER).cast(pl.String).cast(pl.Int64)  # by way of text, half a day is an error
            return settled(Kind.DATE, combine(left.read(Kind.DATE).cast(pl.Int64), days).cast(pl.Int32).cast(pl.Date))
        if sign < 0 and (kinds[1] in DATED or (kinds[0] in DATED and kinds[1] in (None, Kind.TEXT))):
            return times.difference(left, right, self._columns)
        if kinds[0] in DATED or (kinds[0] not in (*TIMED, Kind.DAYS) and right.interval):
            return times.shifted(left, right, sign)
        if TIMED.intersection(kinds):
            duration = settled(Kind.DURATION, combine(left.read(Kind.DURATION), right.read(Kind.DURATION)))
            is_clock = kinds[0] == Kind.CLOCK and kinds[1] != Kind.CLOCK
            return settled(Kind.CLOCK, duration.read(Kind.CLOCK)) if is_clock else duration
        return settled(Kind.NUMBER, combine(left.read(Kind.NUMBER), right.read(Kind.NUMBER)))

    def _open_kind(self, term: Term) -> Kind:
        found = self._columns.found([term])
        if found & DATED:
            return Kind.MOMENT if Kind.MOMENT in found else Kind.DATE
        return Kind.DURATION if found & TIMED else Kind.NUMBER

    def _function(self, name: str, node: Any) -> Term:
        arguments = _arguments(node)
        if name in ("concat", "concatws"):
            separator = self._constant(arguments.pop(0), str) if name == "concatws" else ""
            parts = [term.read(Kind.TEXT).replace("", None) for term in self._terms(*arguments)]
            return settled(Kind.TEXT, pl.concat_str(parts, separator=separator, ignore_nulls=True))
        side = "left" if node.args.get("is_left") else node.args.get("position")
        function = FUNCTIONS.get(f"{name} {side.lower()}" if side in ("left", "LEADING", "TRAILING") else name)
        if function is None or not _takes(function, len(arguments)):
            raise UsageError(f"{excerpt(node.sql('duckdb'))} is not among the SQL that group knows; see docs/group.md")
        values = [
            self.term(argument).read(kind) if isinstance(kind, Kind) else self._constant(argument, kind)
            for argument, kind in zip(arguments, function.takes, strict=False)
        ]
        return settled(function.gives, function.apply(*values))

    def _constant(self, node: Any, wanted: type) -> Any:
        if wanted is str and node.is_string:
            return literals.quoted(node.name, None).quoted
        if wanted is int and node.is_int:
            return int(node.to_py())
        kind = "a whole number" if wanted is int else "text in 'single quotes'"
        raise UsageError(f"{kind} is needed in place of {node.sql('duckdb', identify=True)}")

    def _made_text(self, node: Any, term: Term, kind: Kind) -> pl.Expr:
        """Text that a function has made. As a number, it must not lose the file's decimal mark."""
        if kind != Kind.NUMBER:
            return term.read(kind)
        inner, symbols = node.unnest(), list[str]()
        while isinstance(inner, exp.Replace) and _removes_a_symbol(inner):
            inner, symbols = inner.this.unnest(), [inner.expression.name.strip(), *symbols]
        if heading := self.term(inner).heading:  # taking a symbol off leaves the spelling to the column
            return self._columns.read(heading, Number(symbols=symbols))
        names_a_mark = any(literal.name in (".", ",") for literal in node.find_all(exp.Literal))
        text = term.read(Kind.TEXT)
        return as_number(text if names_a_mark or self._options.decimal == "point" else without_doubt(text))


def _arguments(node: Any) -> list[Any]:
    """In the order in which sqlglot declares them."""
    given = (node.args.get(name) for name in node.arg_types)
    flat = (one for value in given for one in (value if isinstance(value, list) else [value]))
    return [one for one in flat if isinstance(one, exp.Expr)]


def _takes(function: Function, count: int) -> bool:
    try:
        inspect.signature(function.apply).bind(*range(count))
    except TypeError:
        return False
    return count <= len(function.takes)


def _first_true(tests: Sequence[pl.Expr], values: Sequence[pl.Expr]) -> pl.Expr:
    result = values[-1]
    for test, value in zip(reversed(tests), reversed(values[:-1]), strict=True):
        result = pl.when(test).then(value).otherwise(result)
    return result


def _scaled(length: Term, count: Term) -> Term:
    if length.interval and length.interval.months:
        raise UsageError("months and years can be added only as a constant, such as INTERVAL '3 months'")
    microseconds = length.read(Kind.DURATION).dt.total_microseconds() * count.read(Kind.NUMBER)
    return settled(Kind.DURATION, microseconds.cast(pl.Int64).cast(Duration.dtype))


def _removes_a_symbol(node: exp.Replace) -> bool:
    old, new = node.expression, node.args.get("replacement")
    return bool(old.is_string and new is not None and new.is_string and not new.name and _SYMBOL.fullmatch(old.name))
