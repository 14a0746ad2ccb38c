"""CAST and TRY_CAST. A cast of a bare column says how to read its cells."""

from __future__ import annotations

import polars as pl
from sqlglot import exp

from pipelines.errors import UsageError
from pipelines.expressions.rewriting import exact
from pipelines.expressions.trees import dtype_of
from pipelines.limits import DIGITS
from pipelines.sql import literals
from pipelines.sql.functions import rounded
from pipelines.sql.kinds import DATED, Kind, as_number, as_time
from pipelines.sql.terms import Columns, Term, settled
from pipelines.values.text import TRUTHS

_WHOLE: dict[str, type[pl.DataType]] = {"TINYINT": pl.Int8, "SMALLINT": pl.Int16, "INT": pl.Int32}
_WHOLE |= {"BIGINT": pl.Int64, "INT128": pl.Int128}
_WHOLE |= {"UTINYINT": pl.UInt8, "USMALLINT": pl.UInt16, "UINT": pl.UInt32, "UBIGINT": pl.UInt64}
_KINDS = {
    **dict.fromkeys((*_WHOLE, "DOUBLE", "FLOAT", "DECIMAL"), Kind.NUMBER),
    **dict.fromkeys(("TIMESTAMP", "TIMESTAMPNTZ", "TIMESTAMPTZ", "DATETIME"), Kind.MOMENT),
    **dict.fromkeys(("TEXT", "VARCHAR", "CHAR"), Kind.TEXT),
}
_KINDS |= {"DATE": Kind.DATE, "TIME": Kind.CLOCK, "INTERVAL": Kind.DURATION, "BOOLEAN": Kind.TRUTH}


def cast(term: Term, to: exp.DataType, strict: bool, columns: Columns) -> Term:
    name = getattr(to.this, "name", "")
    if (kind := _KINDS.get(name)) is None:
        raise UsageError(f"there is no cast to {to.sql('duckdb')}")
    if kind == Kind.DURATION and term.quoted:
        return literals.interval(term.quoted)
    if kind == Kind.TRUTH and term.kind == Kind.NUMBER:
        return settled(kind, term.read(Kind.NUMBER) != 0)
    is_lenient = not strict and term.kind in (None, Kind.TEXT) and kind != Kind.TEXT
    value = _tried(term.read(Kind.TEXT), kind, name) if is_lenient else term.read(kind)
    if kind != Kind.NUMBER:
        return settled(kind, value)
    if name in ("DOUBLE", "FLOAT"):
        return settled(kind, value.cast(pl.Float64))
    if name == "DECIMAL":
        digits, places, *_ = (*(int(size.name) for size in to.expressions), 0)
        if not places <= digits <= DIGITS:
            raise UsageError(f"a decimal has at most {DIGITS} digits, its places included")
        value = rounded(value, places).cast(pl.Decimal(digits, places), strict=strict)
        return settled(kind, value.cast(pl.Decimal(DIGITS, places)))
    schema = columns.schema
    whole = value.round() if dtype_of(exact(value, schema), schema).is_float() else rounded(value)  # as DuckDB does
    return settled(kind, whole.cast(_WHOLE[name], strict=strict).cast(pl.Int128))


def _tried(text: pl.Expr, kind: Kind, name: str) -> pl.Expr:
    """Null for text that is not plainly such a value."""
    if name in ("DOUBLE", "FLOAT"):
        return text.str.strip_chars().cast(pl.Float64, strict=False)
    if kind == Kind.NUMBER:
        return as_number(text.str.replace(r"^([-+]?\d*\.\d{12})\d+$", "${1}"), strict=False)
    if kind == Kind.TRUTH:
        return text.str.to_lowercase().replace_strict(TRUTHS, default=None, return_dtype=pl.Boolean)
    if kind not in DATED:
        raise UsageError(f"there is no TRY_CAST to {name}; use CAST, and guard it with --where or CASE")
    # A time with an offset is no mistake, so it must not turn into null: it stops the run.
    has_offset = text.str.contains(r"^\d{4}-\d\d-\d\d[T ][\d:.]+ ?[-+ZU]")
    return pl.when(has_offset).then(as_time(text, kind)).otherwise(as_time(text, kind, strict=False))
