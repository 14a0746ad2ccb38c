"""Each piece of work as Tallyflow and its peers do it. Every engine gives a table with the same columns in order.

Peers get their best fair settings: a fixed schema, no quoting where the file has none, only the needed
columns, and floats in place of exact decimals.
"""

from __future__ import annotations

import atexit
import functools
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import dask.bag as db
import duckdb
import polars as pl

import pipelines
from benchmarks import data
from benchmarks.data import SCALE, Data
from pipelines import Count, Job, Number, Sum, Text, Whole
from pipelines.model.options import Options
from pipelines.sql.builder import group_job

GB = 1000 * SCALE
Engine = Callable[[Path], pl.DataFrame]


@dataclass(frozen=True)
class Workload:
    """`shown` picks the columns of Tallyflow's table that the peers compute."""

    data: Data
    job: str | Job | Callable[[Path], Job]
    shown: tuple[str, ...]
    peers: dict[str, Engine] = field(default_factory=dict)
    options: dict[str, Any] = field(default_factory=dict)

    def ours(self, folder: Path, cache: bool = False) -> pl.DataFrame:
        job = self.job(folder) if callable(self.job) else self.job
        return pipelines.compute(job, folder, cache=cache, **self.options).table.select(self.shown)


def _polars(source: Data, schema: dict[str, Any], query: Callable[[pl.LazyFrame], pl.LazyFrame]) -> Engine:
    form: Any = {"separator": source.separator, "has_header": source.header, "schema": schema}
    quote = '"' if source.quoted else None
    return lambda folder: query(pl.scan_csv(folder / "*", quote_char=quote, **form)).collect(engine="streaming")


def _duckdb(source: Data, schema: dict[str, Any], query: str) -> Engine:
    columns = {name: {pl.String: "VARCHAR", pl.Float64: "DOUBLE"}.get(kind, "BIGINT") for name, kind in schema.items()}
    quote = '"' if source.quoted else ""
    form = f"delim='{source.separator}', header={source.header}, quote='{quote}', auto_detect=false, columns={columns}"
    return lambda folder: duckdb.sql(f"WITH t AS (FROM read_csv('{folder}/*', {form})) {query}").pl()


def _workload(source: Data, job: Any, shown: str, schema: dict[str, Any], query: Any, sql: str) -> Workload:
    peers = {"Polars": _polars(source, schema, query), "DuckDB": _duckdb(source, schema, sql)}
    return Workload(source, job, tuple(shown.split()), peers)


def cricket(source: Data) -> Workload:
    runs = pl.col("runs")
    totals = [runs.is_between(50, 99).sum(), pl.sum("fours"), (runs >= 100).sum().alias("hundreds"), pl.sum("sixes")]
    schema = {"id": pl.String, "player": pl.String, "runs": pl.Int64, "fours": pl.Int64, "sixes": pl.Int64}
    sql = "SELECT unnest([count_if(runs BETWEEN 50 AND 99), sum(fours), count_if(runs >= 100), sum(sixes)]) FROM t"
    return _workload(source, "cricket", "value", schema, lambda t: t.select(totals).unpivot().select("value"), sql)


def average(source: Data, kind: Any = pl.Int64) -> Workload:
    score = pl.col("score")
    measures = {"mean": score.mean(), "count": score.count(), "lowest": score.min(), "highest": score.max()}
    sql = "SELECT name, avg(score), count(score), min(score), max(score) FROM t GROUP BY name ORDER BY name"
    shown, schema = "name mean count lowest highest", {"name": pl.String, "score": kind}
    return _workload(source, "average", shown, schema, lambda t: t.group_by("name").agg(**measures).sort("name"), sql)


def even_odd(source: Data) -> Workload:
    def query(table: pl.LazyFrame) -> pl.LazyFrame:
        return table.group_by(odd=pl.col("number") & 1).agg(pl.sum("number"), pl.len()).sort("odd").drop("odd")

    sql = "SELECT sum(number), count(*) FROM t GROUP BY number & 1 ORDER BY number & 1"
    return _workload(source, "even_odd", "sum count", {"number": pl.Int64}, query, sql)


def stations(source: Data, *measures: str) -> Workload:
    """`tallyflow group`. Its look at the first records, for the column's type, is timed too."""
    options = {"columns": "station,t"}

    def job(folder: Path) -> Job:
        asked = [(measure, "t") for measure in measures]
        return group_job([str(folder)], by=["station"], measures=asked, options=Options().updated(options))

    def query(table: pl.LazyFrame) -> pl.LazyFrame:
        return (
            table.group_by("station").agg(**{name: getattr(pl.col("t"), name)() for name in measures}).sort("station")
        )

    sql = f"SELECT station, {', '.join(f'{name}(t)' for name in measures)} FROM t GROUP BY station ORDER BY station"
    shown = " ".join(["station", *(f"t_{name}" for name in measures)])
    return replace(_workload(source, job, shown, {"station": pl.String, "t": pl.Float64}, query, sql), options=options)


def two_keys(source: Data) -> Workload:
    keys, large = ["shop", "item"], pl.col("units") >= 5
    columns = {"shop": Text(), "item": Text(), "units": Whole(), "price": Number()}
    job = Job(name="sales", columns=columns, where=large, key=keys, measures={"n": Count(), "price": Sum("price")})
    schema = {"order": pl.Int64, "shop": pl.String, "item": pl.String, "units": pl.Int64, "price": pl.Float64}
    sql = "SELECT shop, item, count(*), sum(price) FROM t WHERE units >= 5 GROUP BY ALL ORDER BY ALL"

    def query(table: pl.LazyFrame) -> pl.LazyFrame:
        return table.filter(large).group_by(keys).agg(pl.len(), pl.sum("price")).sort(keys)

    return _workload(source, job, "shop item n price", schema, query, sql)


def _words(line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def _bag(folder: Path, mapper: Callable[[str], Any]) -> pl.DataFrame:
    """A plain Dask bag on worker processes, with a Python call for each line and pair."""
    pairs = db.read_text(str(folder / "*"), blocksize="16MB").map(mapper).flatten()
    sums = pairs.foldby(0, lambda total, pair: total + pair[1], 0, lambda a, b: a + b, 0)
    return pl.DataFrame(sorted(sums.compute(scheduler=_processes())), orient="row")


@functools.cache
def _processes() -> Any:
    from distributed import Client

    network = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    client = Client(threads_per_worker=1, silence_logs=logging.ERROR, set_as_default=False, **network)
    atexit.register(logging.disable, logging.INFO)
    return client


def word_count(source: Data) -> Workload:
    job = Job(name="words", mapper=_words, measures={"count": Sum("value")})
    return Workload(source, job, ("key", "count"), {"Dask bag": functools.partial(_bag, mapper=_words)})


def line_by_line(source: Data) -> Workload:
    def mapper(line: str) -> list[tuple[str, int]]:
        name, score = line.split()
        return [(name, int(score))]

    return Workload(source, "average", ("name", "total"), {"Dask bag": functools.partial(_bag, mapper=mapper)})


INNINGS = Data("cricket", data.innings, GB, ",")
SCORES = Data("average", data.scores, GB)
TEMPERATURES = Data("1BRC shape", data.temperatures, GB, ";")
QUOTED = Data("quoted decimals", data.decimal_scores, GB, ",", header=True, quoted=True)

JOBS = [cricket(INNINGS), average(SCORES), even_odd(Data("even_odd", data.numbers, GB))]
SHAPES = [
    average(Data("1.5M names", functools.partial(data.scores, names=1_500_000), GB)),
    average(QUOTED, pl.Float64),
    average(Data("gzip", data.scores, GB, files=8, suffix=".txt.gz")),
    average(Data("5,000 small files", data.scores, GB / 4, files=5000)),
    stations(TEMPERATURES, "min", "mean", "max"),
]
OTHERS = [
    two_keys(Data("two keys, filter", data.sales, GB / 2, ",", header=True)),
    stations(replace(TEMPERATURES, name="median", megabytes=GB / 2), "median"),
    word_count(Data("mapper word count", data.prose, GB / 10)),
    average(Data("5,000 tiny files", data.scores, GB / 100, files=5000)),
    line_by_line(replace(SCORES, name="average, line by line", megabytes=GB / 10)),
]
# Each untidy input, beside its job's clean one of the same size.
UNTIDY = [
    (JOBS[1], QUOTED),
    (JOBS[1], Data("CRLF", data.scores, GB, line_end="\r\n")),
    (JOBS[1], Data("runs of blanks", data.padded_scores, GB)),
    (JOBS[0], Data("10% * and DNB", data.scorecard, GB, ",")),
]
