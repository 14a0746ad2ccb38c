"""Seeded tables in the shapes of public benchmarks, as CSV, Parquet, JSON Lines or a web server's log."""

from __future__ import annotations

import functools
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.data import HOME, SCALE, SEED, Rows, words

LOG_LINE = '{} - - [{} +0000] "GET {} HTTP/1.1" {} {} "-" "Mozilla/5.0 (X11; Linux x86_64) {}"'


def _labels(random: np.random.Generator, rows: int, count: int, digits: int) -> pl.Series:
    return "id" + pl.Series(random.integers(1, count + 1, rows)).cast(pl.String).str.zfill(digits)


def _cents(values: np.ndarray) -> pl.Series:
    return pl.Series(values / 100).cast(pl.Decimal(15, 2))


def groups(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """db-benchmark's group-by table, with 100 values in each of its small keys."""
    many = max(1, rows // 100)
    return pl.DataFrame(
        {
            "id1": _labels(random, rows, 100, 3),
            "id2": _labels(random, rows, 100, 3),
            "id3": _labels(random, rows, many, 10),
            **{name: random.integers(1, 101, rows, np.int32) for name in ("id4", "id5")},
            "id6": random.integers(1, many + 1, rows, np.int32),
            "v1": random.integers(1, 6, rows, np.int32),
            "v2": random.integers(1, 16, rows, np.int32),
            "v3": random.uniform(0, 100, rows).round(6),
        }
    )


def line_items(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """TPC-H's lineitem."""
    quantity, days = random.integers(1, 51, rows), pl.Series(random.integers(0, 2526, rows))
    shipped, is_old = pl.select(pl.lit(date(1992, 1, 2)) + pl.duration(days=days)).to_series(), days < 1262

    def one_of(*choices: str) -> pl.Series:
        return pl.Series(choices).gather(random.integers(0, len(choices), rows))

    return pl.DataFrame(
        {
            "l_orderkey": np.arange(rows),
            "l_partkey": random.integers(1, 200_000, rows),
            "l_suppkey": random.integers(1, 10_000, rows),
            "l_linenumber": random.integers(1, 8, rows),
            "l_quantity": _cents(100 * quantity),
            "l_extendedprice": _cents(quantity * random.integers(90_000, 210_000, rows)),
            "l_discount": _cents(random.integers(0, 11, rows)),
            "l_tax": _cents(random.integers(0, 9, rows)),
            "l_returnflag": one_of("R", "A").zip_with(is_old, one_of("N")),
            "l_linestatus": one_of("F").zip_with(days < 1280, one_of("O")),
            **dict.fromkeys(("l_shipdate", "l_commitdate", "l_receiptdate"), shipped),
            "l_shipinstruct": one_of("DELIVER IN PERSON", "COLLECT COD", "NONE", "TAKE BACK RETURN"),
            "l_shipmode": one_of("AIR", "RAIL", "SHIP", "TRUCK", "MAIL", "FOB", "REG AIR"),
            "l_comment": words(5000, 3).gather(random.integers(0, 5000, rows)),
        }
    )


def events(random: np.random.Generator, rows: int) -> pl.DataFrame:
    seconds = pl.Series(np.sort(random.integers(0, 90 * 86_400, rows)))
    return pl.DataFrame(
        {
            "time": pl.select(pl.lit(datetime(2026, 1, 1)) + pl.duration(seconds=seconds)).to_series(),
            "visitor": _labels(random, rows, max(1, rows // 10), 7),
            "page": "/" + words(500).gather(random.zipf(1.3, rows) % 500),
            "status": random.choice([200, 304, 404, 500], rows, p=[0.9, 0.06, 0.03, 0.01]),
            "ms": random.lognormal(4, 1, rows).astype(int) + 1,
        }
    )


def readings(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """Doubles with all their digits, as a program prints them."""
    return pl.DataFrame({"sensor": _labels(random, rows, 1000, 4), "value": random.lognormal(0, 2, rows)})


def _write_log(table: pl.DataFrame, path: Path) -> None:
    time = pl.col("time").dt.strftime("%d/%b/%Y:%H:%M:%S")
    lines = table.select(pl.format(LOG_LINE, "visitor", time, "page", "status", "ms", "visitor"))
    lines.write_csv(path, include_header=False, quote_style="never")


WRITERS: dict[str, Callable[[pl.DataFrame, Path], object]] = {
    "csv": functools.partial(pl.DataFrame.write_csv, datetime_format="%Y-%m-%d %H:%M:%S"),
    "parquet": lambda table, path: table.write_parquet(
        path, use_pyarrow=True, compression="snappy", row_group_size=2**19
    ),
    "jsonl": pl.DataFrame.write_ndjson,
    "log": _write_log,
}


@dataclass(frozen=True)
class Table:
    make: Rows
    rows: int

    @property
    def schema(self) -> pl.Schema:
        return self.make(np.random.default_rng(0), 10).schema

    def file(self, ending: str) -> Path:
        rows = int(self.rows * SCALE)
        path = HOME / f"seed-{SEED}" / f"{self.make.__name__}-{rows}.{ending}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            WRITERS[ending](self.make(np.random.default_rng(SEED), rows), unfinished := path.with_suffix(".tmp"))
            shutil.move(unfinished, path)
        return path
