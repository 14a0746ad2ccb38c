"""Ordinary questions, most of them from public benchmarks, beside the faster of Polars and DuckDB.

Tallyflow gets the flags of `group` or a job, and is told nothing of the file. The peers get its schema, with floats
for decimals in text. All sort their result by key.
"""

from __future__ import annotations

import functools
import os
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any

import duckdb
import polars as pl

import pipelines
from benchmarks import tables
from benchmarks.data import just_landed
from benchmarks.tables import Table
from benchmarks.timing import check_equal, header, race, row
from pipelines import Count, Job, Max, Mean, Min, Number, Sum, Text, Whole
from pipelines.model.options import Options
from pipelines.sql.builder import group_job

GROUPS, LINE_ITEMS = Table(tables.groups, 10**7), Table(tables.line_items, 6 * 10**6)
EVENTS, READINGS = Table(tables.events, 5 * 10**6), Table(tables.readings, 10**7)
# BENCH_QUESTIONS=q1,q6 asks only those whose names start so.
_ONLY = tuple(os.environ.get("BENCH_QUESTIONS", "").split(","))
_SQL_TYPES = {
    pl.String: "VARCHAR",
    pl.Date: "DATE",
    pl.Datetime: "TIMESTAMP",
    pl.Float64: "DOUBLE",
    pl.Int32: "INTEGER",
}
_LOG = r'^(?P<visitor>\S+) \S+ \S+ \[(?P<time>[^\]]+)\] "\S+ (?P<page>\S+) [^"]*" (?P<status>\d+) (?P<ms>\d+)'


@dataclass(frozen=True)
class Question:
    """`ours` is a job, or the measures of `group` as (flag, text). `sql` and `polars` are the measures too."""

    name: str
    table: Table
    by: dict[str, pl.Expr]  # in SQL and for Polars
    ours: Job | Sequence[tuple[str, str]]
    sql: str
    polars: Sequence[pl.Expr]
    where: dict[str, pl.Expr] = field(default_factory=dict)

    def ask_tallyflow(self, path: Path) -> pl.DataFrame:
        job, options = self.ours, {"pattern": _LOG} if path.suffix == ".log" else {}
        if not isinstance(job, Job):
            measures = [measure for measure in job if measure[0] != "count"]
            asked: Any = {"by": [*self.by], "where": [*self.where], "measures": measures, "count": measures != [*job]}
            job = group_job([str(path)], **asked, options=Options().updated(options))
        table = pipelines.compute(job, path, cache=False, **options).table
        return table[:, : len(self.by) + len(self.polars)]

    def ask_polars(self, path: Path) -> pl.DataFrame:
        if path.suffix == ".parquet":
            records = pl.scan_parquet(path)
        elif path.suffix == ".csv":
            records = pl.scan_csv(path, schema=self._text_schema, quote_char=None)
        elif path.suffix == ".jsonl":
            records = pl.scan_ndjson(path, schema=self._text_schema)
        else:
            fields = pl.scan_lines(path).select(pl.first().str.extract_groups(_LOG).struct.unnest())
            time = pl.col("time").str.to_datetime("%d/%b/%Y:%H:%M:%S %z")
            records = fields.with_columns(time, pl.col("status", "ms").cast(pl.Int64))
        keys = {f"key {at}": key for at, key in enumerate(self.by.values())}
        measures = {f"measure {at}": measure for at, measure in enumerate(self.polars)}
        records = records.filter(*self.where.values()) if self.where else records
        return records.group_by(**keys).agg(**measures).sort(*keys).collect(engine="streaming")

    def ask_duckdb(self, path: Path) -> pl.DataFrame:
        columns = {name: _SQL_TYPES.get(kind.base_type(), "BIGINT") for name, kind in self._text_schema.items()}
        lines = f"read_csv('{path}', delim='', header=false, quote='', auto_detect=false, columns={{line: 'VARCHAR'}})"
        source = {
            ".parquet": f"read_parquet('{path}')",
            ".csv": f"read_csv('{path}', header=true, quote='', auto_detect=false, columns={columns})",
            ".jsonl": f"read_json('{path}', format='newline_delimited', columns={columns})",
            ".log": "(SELECT f.visitor, strptime(f.time, '%d/%b/%Y:%H:%M:%S +0000') AS time, f.page, f.ms::INT AS ms "
            f"FROM (SELECT regexp_extract(line, '{_LOG}', {[*re.compile(_LOG).groupindex]}) AS f "
            f"FROM {lines}))",
        }[path.suffix]
        keys, where = ", ".join(self.by), " AND ".join(self.where) or "true"
        return duckdb.sql(f"SELECT {keys}, {self.sql} FROM {source} WHERE {where} GROUP BY {keys} ORDER BY {keys}").pl()

    @functools.cached_property
    def _text_schema(self) -> dict[str, Any]:
        return {name: pl.Float64() if kind.is_decimal() else kind for name, kind in self.table.schema.items()}


def _plain(name: str, table: Table, keys: str, *measures: str) -> Question:
    """Measures such as `sum v1`, which all three spell alike."""
    pairs = [(flag, column) for flag, _, column in (measure.partition(" ") for measure in measures)]
    sql = ", ".join(f"{ {'stdev': 'stddev'}.get(flag, flag) }({column or '*'})" for flag, column in pairs)
    polars = [
        getattr(pl.col(column), {"stdev": "std"}.get(flag, flag))() if column else pl.len() for flag, column in pairs
    ]
    return Question(name, table, {key: pl.col(key) for key in keys.split()}, pairs, sql, polars)


def _range_by_id3() -> Question:
    measures: Any = {"range": pl.col("most") - pl.col("least"), "most": Max("v1"), "least": Min("v2")}
    job = Job(name="q7", columns={"id3": Text(), "v1": Whole(), "v2": Whole()}, key="id3", measures=measures)
    return Question("q7 range", GROUPS, {"id3": pl.col("id3")}, job, "max(v1) - min(v2)", [pl.max("v1") - pl.min("v2")])


def _regression() -> Question:
    x, y, n = pl.col("v1"), pl.col("v2"), pl.col("n")
    sums = {"x": Sum(x), "y": Sum(y), "xy": Sum(x * y), "xx": Sum(x * x), "yy": Sum(y * y), "n": Count()}
    xy, xx, yy = (n * pl.col(a + b) - pl.col(a) * pl.col(b) for a, b in ("xy", "xx", "yy"))
    columns = {"id2": Text(), "id4": Whole(), "v1": Whole(), "v2": Whole()}
    job = Job(name="q9", columns=columns, key=["id2", "id4"], measures={"r2": xy * xy / (xx * yy), **sums})
    keys = {key: pl.col(key) for key in ("id2", "id4")}
    return Question("q9 regression", GROUPS, keys, job, "pow(corr(v1, v2), 2)", [pl.corr(x, y) ** 2])


def _pricing_summary() -> Question:
    quantity, price, discount, tax = (pl.col(f"l_{name}") for name in ("quantity", "extendedprice", "discount", "tax"))
    net = "l_extendedprice * (1 - l_discount)"
    sums = ["l_quantity", "l_extendedprice", net, f"{net} * (1 + l_tax)"]
    ours = [("count", ""), *(("sum", x) for x in sums), *(("mean", x) for x in (*sums[:2], "l_discount"))]
    # Polars rounds a product of decimals to cents.
    net_price = price.cast(pl.Float64) * (1 - discount.cast(pl.Float64))
    totals = [x.sum() for x in (quantity, price, net_price, net_price * (1 + tax.cast(pl.Float64)))]
    return Question(
        "TPC-H Q1",
        LINE_ITEMS,
        {key: pl.col(key) for key in ("l_returnflag", "l_linestatus")},
        ours,
        ", ".join(f"{flag}({text or '*'})" for flag, text in ours),
        [pl.len(), *totals, quantity.mean(), price.mean(), discount.mean()],
        {"l_shipdate <= '1998-09-02'": pl.col("l_shipdate") <= date(1998, 9, 2)},
    )


def _geometric_mean() -> Question:
    measures: Any = {"geometric": pl.col("log").exp(), "log": Mean(pl.col("value").log())}
    job = Job(name="geometric", columns={"sensor": Text(), "value": Number()}, key="sensor", measures=measures)
    polars = [pl.col("value").log().mean().exp()]
    return Question("geometric mean", READINGS, {"sensor": pl.col("sensor")}, job, "geomean(value)", polars)


BY_DAY = Question(
    "events by day",
    EVENTS,
    {"date(time)": pl.col("time").dt.date()},
    [("count", ""), ("mean", "ms")],
    "count(*), avg(ms)",
    [pl.len(), pl.mean("ms")],
)
BY_PAGE = Question(
    "visitors and p95 by page",
    EVENTS,
    {"page": pl.col("page")},
    [("distinct", "visitor"), ("percentile", "95:ms")],
    "count(DISTINCT visitor), quantile_cont(ms, 0.95)",
    [pl.n_unique("visitor"), pl.quantile("ms", 0.95, "linear")],
)
QUESTIONS = [
    _plain("q1 sum", GROUPS, "id1", "sum v1"),
    _plain("q2 two keys", GROUPS, "id1 id2", "sum v1"),
    _plain("q3 100,000 keys", GROUPS, "id3", "sum v1", "mean v3"),
    _plain("q4 three means", GROUPS, "id4", "mean v1", "mean v2", "mean v3"),
    _plain("q5 three sums", GROUPS, "id6", "sum v1", "sum v2", "sum v3"),
    _plain("q6 median, stdev", GROUPS, "id4 id5", "median v3", "stdev v3"),
    _range_by_id3(),
    _regression(),
    _plain("q10 a key for each row", GROUPS, "id1 id2 id3 id4 id5 id6", "count", "sum v3"),
    _pricing_summary(),
    BY_DAY,
    BY_PAGE,
    _plain("floats: mean, stdev", READINGS, "sensor", "mean value", "stdev value"),
    _geometric_mean(),
]


def _in_order(ours: pl.DataFrame, theirs: pl.DataFrame, keys: int) -> pl.DataFrame:
    """`group` reads a key in a text file as text, which sorts in another way than a peer's number."""
    alike = pl.DataFrame([our.cast(their.dtype).alias(their.name) for our, their in zip(ours, theirs, strict=True)])
    return alike.sort(alike.columns[:keys])


def _race(question: Question, path: Path) -> list[float]:
    asks = question.ask_tallyflow, question.ask_polars, question.ask_duckdb
    ours = question.ask_tallyflow(path)
    for theirs in (ask(path) for ask in asks[1:]):
        check_equal(_in_order(ours, theirs, len(question.by)), theirs)
    del ours, theirs
    return list(race({ask.__name__: functools.partial(ask, path) for ask in asks}).values())


def _ask_all(questions: Sequence[Question], ending: str) -> None:
    header(f"Question ({ending})", "MB", "Tallyflow", "Polars", "DuckDB", "Lead")
    leads = []
    for question in (question for question in questions if question.name.startswith(_ONLY)):
        with just_landed(question.table.file(ending)) as path:
            own, *peers = _race(question, path)
            megabytes = round(path.stat().st_size / 10**6)
        leads.append(min(peers) / own)
        row(question.name, megabytes, *(f"{seconds:.3f}" for seconds in (own, *peers)), f"{leads[-1]:.2f}x")
    if leads:
        print(f"\nGeometric mean {statistics.geometric_mean(leads):.2f}x, least {min(leads):.2f}x")


def csv() -> None:
    _ask_all(QUESTIONS, "csv")


def parquet() -> None:
    _ask_all(QUESTIONS, "parquet")


def lines() -> None:
    _ask_all([QUESTIONS[0], QUESTIONS[2], BY_DAY, BY_PAGE], "jsonl")
    _ask_all([BY_DAY, BY_PAGE], "log")
