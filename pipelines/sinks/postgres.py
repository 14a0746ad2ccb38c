"""Replaces a PostgreSQL table's rows, or one day's, in one transaction. Readers see the old rows until it commits."""

from __future__ import annotations

import contextlib
import io
import re
from collections.abc import Iterator
from datetime import date
from typing import Any

import polars as pl

from pipelines.errors import TallyflowError, TransientError, UsageError, excerpt
from pipelines.model.options import Options
from pipelines.model.result import Result
from pipelines.report.text import text_of
from pipelines.sinks.encoding import batches, csv_lines

DAY = "day"
_NAME_BYTES = 63  # PostgreSQL cuts a longer name short
_CONNECT_SECONDS = 10
# A login with a bare @ or / would be split in the wrong place, and a part of the password taken for the host.
_URL = re.compile(r"postgres(?:ql)?(?:\+\w+)?(://(?:[^@/?]*@)?[^@?]*(?:\?.*)?)", re.DOTALL)
_TYPES = {pl.Boolean: "boolean", pl.Date: "date", pl.Time: "time", pl.Duration: "interval"}


def check(options: Options) -> None:
    """Refuse a load that could not begin, before any work is done."""
    if (options.load is None) != (options.table is None):
        raise UsageError("--load and --table go together, as in --load postgresql://user@host/database --table sales")
    if options.load is not None:
        with _transaction(options) as (cursor, table):
            _prepare(cursor, table, "")
            cursor.execute(f"DELETE FROM {table} WHERE false")
            cursor.connection.rollback()


@contextlib.contextmanager
def loading(options: Options, result: Result) -> Iterator[None]:
    """Loads the rows, and commits if the block ends well."""
    if options.load is None:
        yield
        return
    rows = result.scan() if options.day is None else _of_day(result.scan(), options.day)
    schema = rows.collect_schema()
    names = list(map(_quoted, schema))
    with _transaction(options) as (cursor, table):
        _prepare(cursor, table, ", ".join(f"{n} {_type(d)}" for n, d in zip(names, schema.dtypes(), strict=True)))
        cursor.execute(f"LOCK TABLE {table} IN SHARE ROW EXCLUSIVE MODE")  # other writers wait, and readers do not
        of_day = f" WHERE {DAY} = '{date.fromisoformat(options.day)}'" if options.day else ""
        cursor.execute(f"DELETE FROM {table}{of_day}")
        fields = [_field(pl.nth(at), dtype).alias(str(at)) for at, dtype in enumerate(schema.dtypes())]
        for batch in batches(rows):
            lines = csv_lines(batch.select(fields), quote_style="non_numeric")  # only a null is bare and empty
            cursor.copy_expert(f"COPY {table} ({', '.join(names)}) FROM STDIN (FORMAT csv)", io.BytesIO(lines), 2**20)
        cursor.execute("SET CONSTRAINTS ALL IMMEDIATE")  # so that the commit has no more reason to fail
        yield


@contextlib.contextmanager
def _transaction(options: Options) -> Iterator[tuple[Any, str]]:
    """A cursor, and the table's name as SQL."""
    import psycopg2

    table, settings = ".".join(map(_quoted, str(options.table).split(".", 1))), _settings(str(options.load))
    try:
        with contextlib.closing(psycopg2.connect(**settings)) as connection:
            connection.set_session("READ COMMITTED")  # a load that has waited must see the rows of the one before
            yield connection.cursor(), table
            connection.commit()
    except psycopg2.Error as problem:
        cause = problem.diag.message_primary or " ".join(str(problem).split())
        # A refused login has no code of its own.
        passing = isinstance(problem, psycopg2.OperationalError) and not re.search("password|does not exist", cause)
        raise (TransientError if passing else TallyflowError)(f"cannot load the table {table}: {cause}") from None


def _settings(url: str) -> dict[str, Any]:
    """The library's own complaint about a URL would quote it, password and all."""
    import psycopg2.extensions

    with contextlib.suppress(psycopg2.Error):
        if match := _URL.fullmatch(url):
            given = psycopg2.extensions.parse_dsn(f"postgresql{match[1]}")
            if re.fullmatch("[0-9,]*", given.get("port", "")):
                return {"connect_timeout": _CONNECT_SECONDS, **given, "client_encoding": "UTF8"}
    raise UsageError(
        "--load must be a URL such as postgresql://user:password@host:5432/database. "
        "In a password, write @ as %40, / as %2F and % as %25"
    )


def _prepare(cursor: Any, table: str, columns: str) -> None:
    """Make the table if it is not there. Loads take turns from here, so that two do not both make it."""
    cursor.execute("SELECT pg_advisory_xact_lock(hashtext(%s))", [f"tallyflow {table}"])
    cursor.execute("SELECT to_regclass(%s)", [table])
    if cursor.fetchone()[0] is None:  # IF NOT EXISTS would need the right to create even so
        cursor.execute(f"CREATE TABLE {table} ({columns})")


def _quoted(name: str) -> str:
    if not 0 < len(name.encode(errors="replace")) <= _NAME_BYTES or re.search("[\0\ud800-\udfff]", name):
        raise UsageError(f"{excerpt(name)} is no name for PostgreSQL, which takes 1 to {_NAME_BYTES} bytes of text")
    return '"' + name.replace('"', '""') + '"'


def _of_day(rows: pl.LazyFrame, day: str) -> pl.LazyFrame:
    """The rows with their day, by which a rerun finds them."""
    schema = rows.collect_schema()
    if DAY not in schema:
        return rows.select(pl.lit(date.fromisoformat(day)).alias(DAY), pl.all())
    if rows.select(text_of(pl.col(DAY), schema[DAY]).ne_missing(day).any()).collect().item():
        raise TallyflowError(
            f"cannot load {day}: the result's column '{DAY}' holds other values too, so a rerun could not find "
            "this run's rows. Give that column another name"
        )
    return rows


def _type(dtype: pl.DataType) -> str:
    if isinstance(dtype, pl.Datetime):
        return "timestamptz" if dtype.time_zone else "timestamp"
    if dtype.is_float():
        return "double precision"
    if dtype.is_numeric():
        return "numeric" if dtype in (pl.Decimal, pl.Int128, pl.UInt64) else "bigint"
    return _TYPES.get(dtype.base_type(), "text")


def _field(value: pl.Expr, dtype: pl.DataType) -> pl.Expr:
    """Floats keep every bit, and an instant does not depend on how its zone's offset is rounded."""
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        value = value.dt.convert_time_zone("UTC")
    return value if dtype.is_float() or dtype.is_integer() else text_of(value, dtype)
