"""A job is data: columns, keys and measures. It is checked when it is declared."""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import polars as pl

from pipelines.errors import UsageError
from pipelines.expressions import guards
from pipelines.expressions.checking import row_dtype
from pipelines.expressions.trees import Schema, tree, walk
from pipelines.model.columns import FILE, PATH, Column, Number, Text
from pipelines.model.lookup import Lookup
from pipelines.model.measures import Count, Distinct, Measure
from pipelines.model.options import TOTALS_RULES, suggestion

JOB_NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,99}")
_FUNCTIONS = {"finish": ["table"], "mapper": ["line"], "reducer": ["key", "values"]}


@dataclass(eq=False)
class Operand:
    """A value and a filter. The measures that share them evaluate them once."""

    value: pl.Expr | None
    where: pl.Expr | None
    measures: dict[str, Measure] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True, eq=False)
class Job:
    """What to read and how to add it up. `docs/jobs.md` describes each field."""

    name: str
    description: str = ""
    columns: Mapping[str, Column] = field(default_factory=dict)
    lookups: Sequence[Lookup] = ()
    where: pl.Expr | None = None
    key: str | pl.Expr | Sequence[str | pl.Expr] = ()
    measures: Mapping[str, Measure | pl.Expr] = field(default_factory=dict)
    finish: Callable[[pl.DataFrame], pl.DataFrame] | None = None
    part: Sequence[str] = ()
    mapper: Callable[..., Iterable[tuple[Any, Any]] | None] | None = None
    reducer: Callable[[Any, Any], Any] | None = None
    totals: str = "stop"
    label: str | None = None
    many_per_line: bool = False
    positional: bool = True

    def __post_init__(self) -> None:
        try:
            if self.mapper is not None:
                self._declare_pairs()
            self._check_fields()
            self._check_lookups()
            self._check_expressions()
        except UsageError as mistake:
            raise UsageError(f"job '{self.name}': {mistake}") from None

    @cached_property
    def keys(self) -> dict[str, pl.Expr]:
        listed = self.key if isinstance(self.key, list | tuple) else [self.key]
        expressions = [self._expression(key, "key") for key in listed]
        keys = {key.meta.output_name(): key.meta.undo_aliases() for key in expressions}
        if len(keys) < len(expressions):
            raise UsageError("two keys have the same name; give one an .alias(...)")
        return keys

    @cached_property
    def key_dtypes(self) -> list[pl.DataType]:
        return [_checked(key, self.schema) for key in self.keys.values()]

    @cached_property
    def filter(self) -> pl.Expr | None:
        return self._filter(self.where)

    @cached_property
    def all_columns(self) -> dict[str, Column]:
        """The files' columns and those that lookups add."""
        return dict(self.columns) | {name: c for lookup in self.lookups for name, c in lookup.columns.items()}

    @cached_property
    def schema(self) -> Schema:
        return dict.fromkeys((FILE, PATH), Text.dtype) | {name: c.dtype for name, c in self.all_columns.items()}

    @cached_property
    def operands(self) -> list[Operand]:
        """At least one, because each operand also counts its keys' records."""
        found: dict[tuple[bytes, ...], Operand] = {}
        for name, measure in self.measures.items():
            if isinstance(measure, Measure):
                value = None if measure.value is None else self._expression(measure.value, f"'{name}'")
                if isinstance(measure, Distinct) and value is not None and self.ignores_case(value):
                    value = value.str.to_lowercase()
                where = self._filter(measure.where)
                identity = tuple(b"" if e is None else e.meta.serialize() for e in (value, where))
                operand = found.setdefault(identity, Operand(value, where))
                operand.measures[name] = measure
        return list(found.values())

    @cached_property
    def expressions(self) -> list[pl.Expr]:
        """All that is evaluated on records."""
        operands = [part for operand in self.operands for part in (operand.value, operand.where)]
        return [part for part in (self.filter, *self.keys.values(), *operands) if part is not None]

    @cached_property
    def used_lookups(self) -> list[Lookup]:
        """In their order, since one may take its key from an earlier one."""
        return [lookup for lookup in self.lookups if not self._used_names.isdisjoint(lookup.columns)]

    @cached_property
    def _used_names(self) -> set[str]:
        names = {name for expression in self.expressions for name in expression.meta.root_names()}
        for lookup in reversed(self.lookups):
            if not names.isdisjoint(lookup.columns):
                names.update(lookup.keys)
        return names

    @cached_property
    def used(self) -> dict[str, Column]:
        """The columns that a file or a lookup must have. The others are never converted."""
        used = {name: column for name, column in self.all_columns.items() if name in self._used_names}
        if used.keys().isdisjoint(self.columns):  # one heading is still needed, to tell a header from a record
            for name, first in list(self.columns.items())[:1]:
                used[name] = Text(source=first.source, aliases=first.aliases, optional=first.optional)
        return used

    @cached_property
    def uses_file_name(self) -> bool:
        return FILE in self._used_names and FILE not in self.all_columns

    @cached_property
    def uses_path(self) -> bool:
        return PATH in self._used_names and PATH not in self.all_columns

    @cached_property
    def needed_when(self) -> dict[str, pl.Expr]:
        """For each column that a filter or a condition guards, which records need its value. Bad cells are null."""
        kept = guards.provided(None, self.filter)
        parts = [(self.filter, None), *((key, kept) for key in self.keys.values())]
        for operand in self.operands:
            parts += [(operand.where, kept), (operand.value, guards.provided(kept, operand.where))]
        mentions = [need for part, when in parts if part is not None for need in guards.needs(part, when)]
        mentions += [(key, None) for lookup in self.used_lookups for key in lookup.keys]
        return {name: when for name, when in guards.guarded(mentions).items() if name in self.used}

    @cached_property
    def labels(self) -> list[str]:
        """The columns in which the word Total marks a totals row, beside the first cell."""
        names = [self.label] if self.label else [n for k in self.keys.values() for n in k.meta.root_names()]
        return [name for name in dict.fromkeys(names) if name in self.columns]

    def ignores_case(self, expression: pl.Expr) -> bool:
        column = self.all_columns.get(expression.meta.output_name()) if expression.meta.is_column() else None
        return isinstance(column, Text) and column.ignore_case

    def _declare_pairs(self) -> None:
        """A mapper's pairs are records of two columns. A reducer is handed each key's counted values."""
        if self.where is not None or self.many_per_line:
            raise UsageError("a mapper sees whole lines, so filter and split them in the mapper")
        defaults: dict[str, Any] = {"columns": {"key": Text(), "value": Number()}}
        if self.reducer is not None:
            if self.measures or self.columns or self.key != ():
                raise UsageError("a reducer takes the place of columns, key and measures; leave them out")
            defaults = {"columns": {"key": Text(), "value": Text()}, "measures": {"value": Distinct("value")}}
        for name, default in defaults.items():
            object.__setattr__(self, name, getattr(self, name) or default)
        if isinstance(self.key, tuple) and not self.key:
            object.__setattr__(self, "key", tuple(self.columns)[:-1])

    def _check_fields(self) -> None:
        if not isinstance(self.name, str) or not JOB_NAME.fullmatch(self.name):
            raise UsageError("a name starts with a letter, and holds letters, digits, _ and - only")
        if not isinstance(self.columns, Mapping) or not isinstance(self.measures, Mapping):
            raise UsageError("columns and measures are dicts, such as {'n': Whole()} and {'total': Sum('n')}")
        if not all(isinstance(name, str) and name for name in (*self.columns, *self.measures)):
            raise UsageError("columns and measures are named by strings")
        for name, column in self.columns.items():
            if not isinstance(column, Column):
                raise UsageError(f"column '{name}' must be Text(), Number(), Date() or the like, not {column!r}")
        for name, measure in self.measures.items():
            if not isinstance(measure, Measure | pl.Expr):
                raise UsageError(f"measure '{name}' must be one such as Count() or Sum('x'), not {measure!r}")
            for source in measure.meta.root_names() if isinstance(measure, pl.Expr) else ():
                if source in self.columns and source not in {*self.keys, *self.measures} - {name}:
                    raise UsageError(f"'{name}' sees keys and measures, not records; use one such as Sum('{source}')")
            if name in self.keys:
                raise UsageError(f"'{name}' names both a key and a measure; rename one")
        if self.reducer is not None and self.mapper is None:
            raise UsageError("a reducer needs a mapper")
        if not self.operands:
            raise UsageError("it needs a measure, such as measures={'records': Count()}, or a reducer")
        for name, parameters in _FUNCTIONS.items():
            if (function := getattr(self, name)) is not None and not _takes(function, parameters):
                raise UsageError(f"{name} must be a function such as `def {name}({', '.join(parameters)}):`")
        if self.totals not in TOTALS_RULES:
            raise UsageError(f"totals must be skip, keep or stop, not {self.totals!r}")
        if self.label is not None and self.label not in self.columns:
            raise UsageError(f"label '{self.label}' is none of its columns")
        if self.many_per_line and len(self.columns) != 1:
            raise UsageError("many_per_line needs exactly one column")
        if isinstance(self.part, str):
            raise UsageError(f"part must be a list of result columns, such as [{self.part!r}]")

    def _check_lookups(self) -> None:
        if not isinstance(self.lookups, list | tuple) or not all(isinstance(one, Lookup) for one in self.lookups):
            raise UsageError("lookups is a list, such as [Lookup('shops.csv', on='shop', columns={'region': Text()})]")
        known = list(self.columns)
        for lookup in self.lookups:
            _check_names(lookup.keys, list(dict.fromkeys([*known, FILE, PATH])), "column")
            for name in lookup.columns:
                if name in known:
                    raise UsageError(f"'{name}' names two columns; rename the lookup's, and give it source='{name}'")
                known.append(name)

    def _check_expressions(self) -> None:
        schema = self.schema
        for where in (self.filter, *(operand.where for operand in self.operands)):
            if where is not None and _checked(where, schema) != pl.Boolean:
                raise UsageError(f"a filter must be true or false for each record, and {where} is not")
        for name, dtype in zip(self.keys, self.key_dtypes, strict=True):
            if dtype.is_nested():
                raise UsageError(f"key '{name}' must be text, a number, a date or true/false")
        for operand in self.operands:
            for name, measure in operand.measures.items():
                if operand.value is None and not isinstance(measure, Count):
                    raise UsageError(f"measure '{name}' needs a column or an expression")
                if operand.value is not None and not measure.accepts(dtype := _checked(operand.value, schema)):
                    if isinstance(measure, Count):
                        raise UsageError(f"'{name}' would count both true and false; write Count(where=...)")
                    kind = type(measure).__name__
                    raise UsageError(f"'{name}' is a {kind} of {dtype}; declare its column Whole() or Number()")
        results = [*self.keys, *(name for operand in self.operands for name in operand.measures)]
        for name, ratio in self.measures.items():
            if isinstance(ratio, pl.Expr):
                _check_names(ratio.meta.root_names(), results, "key or measure")
                results.append(name)
        if self.finish is None:
            _check_names(self.part, results, "result column")

    def _filter(self, given: object) -> pl.Expr | None:
        if isinstance(given, str):
            raise UsageError(f"where takes a Polars expression, such as pl.col('n') > 0 or pl.sql_expr({given!r})")
        return None if given is None else self._expression(given, "where")

    @staticmethod
    def _expression(given: object, what: str) -> pl.Expr:
        if isinstance(given, str):
            return pl.col(given)
        if not isinstance(given, pl.Expr) or any("Selector" in node for node in walk(tree(given))):
            raise UsageError(f"{what} must be a column's name or one Polars expression, not {given!r}")
        return given


def takes_file(mapper: Callable[..., Any]) -> bool:
    """Whether a mapper asks for the name of each line's file."""
    return FILE in inspect.signature(mapper).parameters


def _takes(function: Any, parameters: list[str]) -> bool:
    try:
        inspect.signature(function).bind(*parameters, **{FILE: ""} if takes_file(function) else {})
    except (TypeError, ValueError):
        return False
    return True


def _check_names(names: Iterable[str], known: list[str], kind: str) -> None:
    for name in names:
        if name not in known:
            raise UsageError(f"no {kind} '{name}'{suggestion(name, known)}; there are {', '.join(known)}")


def _checked(expression: pl.Expr, schema: Schema) -> pl.DataType:
    """The type of an expression that can be evaluated on any batch of records."""
    _check_names(expression.meta.root_names(), list(schema), "column")
    return row_dtype(expression, schema, str(expression))
