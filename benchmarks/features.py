"""Every measure, type, format and sink on one table. One that is far slower than its neighbours is a fault."""

from __future__ import annotations

import bz2
import contextlib
import functools
import lzma
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import xlsxwriter
from isal import igzip

import pipelines
from benchmarks import tables
from benchmarks.data import HOME, SCALE, SEED, words
from benchmarks.timing import cold, header, race, row
from pipelines.model.options import flag

Writer = Callable[[pl.DataFrame, Path], object]
ROWS, FEW_ROWS = int(4_000_000 * SCALE), 1000
_SHEET_SHARE = 4  # a sheet holds only a million rows
_MEASURES = ("sum", "mean", "stdev", "min", "median", "distinct")
_TYPES = {
    "whole": _MEASURES,
    "decimal": _MEASURES,
    "float": _MEASURES,
    "money": _MEASURES,
    "duration": ("sum", "mean", "min", "median", "distinct"),
    "day": ("min", "distinct"),
    "day_first": ("min", "distinct"),
    "time": ("min", "distinct"),
    "zoned": ("min", "distinct"),
    "text": ("min", "distinct"),
    "id": ("distinct",),
}
_EXPRESSIONS = [
    "whole * decimal",
    "decimal / (whole + 1)",
    "round(decimal * 1.19, 2)",
    "CASE WHEN whole > 50 THEN decimal ELSE 0 END",
    "CASE WHEN text LIKE 'Ba%' THEN 1 END",
    "length(upper(text))",
    "hour(time)",
]
_KEYS = ["upper(shop)", "substr(text, 1, 2)", "whole // 10", "month(day)", "date_trunc('hour', time)"]
_FILTERS = ["decimal > 100", "text = 'Baba'", "shop IN ('Baba', 'Dodo', 'Kiki')", "time >= '2026-02-01'"]


def _orders(random: np.random.Generator, rows: int) -> pl.DataFrame:
    events, cents = tables.events(random, rows), random.integers(1, 500_000, rows)
    time, amount = events["time"].shuffle(SEED), pl.Series(cents / 100).cast(pl.Decimal(12, 2))
    return pl.DataFrame(
        {
            "shop": words(1000).gather(random.integers(0, 1000, rows)),
            "whole": random.integers(0, 100, rows),
            "decimal": amount,
            "float": random.lognormal(0, 2, rows),
            "money": "$" + amount.cast(pl.String).str.replace(r"(\d)(\d{3})\.", "${1},${2}."),
            "duration": time.dt.to_string("%H:%M:%S"),
            "day": time.dt.date(),
            "day_first": time.dt.to_string("%d/%m/%Y"),
            "time": time,
            "zoned": time.dt.to_string("%Y-%m-%dT%H:%M:%S+02:00"),
            "text": words(5000).gather(random.integers(0, 5000, rows)),
            "id": events["visitor"],
        }
    )


def _narrow(rows: int) -> pl.DataFrame:
    return _orders(np.random.default_rng(SEED), rows).select("shop", "whole", "decimal", "day", "text", "id")


def _text(table: pl.DataFrame, **form: Any) -> bytes:
    return table.write_csv(**form).encode()


def _write_sheet(table: pl.DataFrame, path: Path) -> None:
    with xlsxwriter.Workbook(path, {"default_date_format": "yyyy-mm-dd"}) as workbook:
        sheet = workbook.add_worksheet()
        for number, cells in enumerate([table.columns, *table.iter_rows()]):
            sheet.write_row(number, 0, cells)


def _with_bad_cells(table: pl.DataFrame) -> pl.DataFrame:
    is_bad = pl.int_range(pl.len()) % 100 == 50
    return table.with_columns(decimal=pl.when(is_bad).then(pl.lit("soon")).otherwise(pl.col("decimal").cast(str)))


def _as_log(table: pl.DataFrame, path: Path) -> None:
    lines = table.select(pl.format("{} [{}] sold {} for {} to {}", "day", "shop", "whole", "decimal", "id"))
    lines.write_csv(path, include_header=False, quote_style="never")


def _bytes_of(encode: Callable[[pl.DataFrame], bytes]) -> Writer:
    return lambda table, path: path.write_bytes(encode(table))


def _zstd(table: pl.DataFrame, path: Path) -> None:
    table.write_csv(path, compression="zstd", check_extension=False)


_WRITERS: dict[str, Writer] = {
    "csv": pl.DataFrame.write_csv,
    "quoted.csv": functools.partial(pl.DataFrame.write_csv, quote_style="always", line_terminator="\r\n"),
    "comma.csv": functools.partial(pl.DataFrame.write_csv, separator=";", decimal_comma=True),
    "bad.csv": lambda table, path: _with_bad_cells(table).write_csv(path),
    "utf16.csv": _bytes_of(lambda table: table.write_csv().encode("utf-16")),
    "csv.gz": _bytes_of(lambda table: igzip.compress(_text(table))),
    "csv.zst": _zstd,
    "csv.bz2": _bytes_of(lambda table: bz2.compress(_text(table))),
    "csv.xz": _bytes_of(lambda table: lzma.compress(_text(table), preset=0)),
    "parquet": pl.DataFrame.write_parquet,
    "jsonl": pl.DataFrame.write_ndjson,
    "json": pl.DataFrame.write_json,
    "log": _as_log,
    "xlsx": _write_sheet,
}


def _file(name: str, rows: int, make: Callable[[], pl.DataFrame], write: Writer) -> Path:
    path = HOME / f"seed-{SEED}" / f"orders-{rows}" / name
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        write(make(), unfinished := path.with_name("unfinished"))
        shutil.move(unfinished, path)
    return path


@dataclass(frozen=True)
class Feature:
    """The sum of `decimal` by `by`, from a file with this ending."""

    name: str
    ending: str = "csv"
    options: dict[str, Any] = field(default_factory=dict)
    by: str = "shop"

    def file(self, rows: int) -> Path:
        rows //= _SHEET_SHARE if self.ending == "xlsx" else 1
        return _file(f"orders.{self.ending}", rows, lambda: _narrow(rows), _WRITERS[self.ending])

    def all_options(self) -> dict[str, Any]:
        return {"lookup": f"{shops_file()} ON shop"} if self.by == "region" else self.options


def shops_file() -> Path:
    shops = pl.DataFrame({"shop": words(1000), "region": words(10).gather(np.arange(1000) % 10)})
    return _file("shops.csv", 1000, lambda: shops, pl.DataFrame.write_csv)


READING = [
    Feature("CSV"),
    Feature("all quoted, CRLF", "quoted.csv"),
    Feature("decimal commas", "comma.csv"),
    Feature("UTF-16", "utf16.csv", {"encoding": "utf-16"}),
    Feature("1% rejects", "bad.csv", {"max_rejects": "2%"}),
    Feature("a lookup", by="region"),
    *(Feature(f"one {ending} file", f"csv.{ending}") for ending in ("gz", "zst", "bz2", "xz")),
    Feature("Parquet", "parquet"),
    Feature("JSON Lines", "jsonl"),
    Feature("a JSON array", "json"),
    Feature("a log", "log", {"pattern": r"\[(?P<shop>\w+)\] sold \d+ for (?P<decimal>\S+)"}),
    Feature("a workbook (a quarter of the rows)", "xlsx"),
]
_SINKS = {"a folder with a report": "out", **{f"a .{e} file": f"out.{e}" for e in ("csv", "parquet", "jsonl", "xlsx")}}


def _seconds(run: Callable[[], object]) -> float:
    run()
    return race({"": run})[""]


def measures() -> None:
    """Through the API, by 1,000 shops. A type's last column has it as the key of a count."""
    for ending in ("csv", "parquet"):
        path = _file(f"wide.{ending}", ROWS, lambda: _orders(np.random.default_rng(SEED), ROWS), tables.WRITERS[ending])

        def seconds(path: Path = path, by: str = "shop", **asked: Any) -> float:
            return _seconds(functools.partial(pipelines.group, path, by=by, cache=False, date_order="dmy", **asked))

        header(f"Column ({ending})", *_MEASURES, "as the key")
        for column, taken in _TYPES.items():
            row(column, *(seconds(**{name: column}) if name in taken else "" for name in _MEASURES), seconds(by=column))
        header(f"SQL ({ending})", "Seconds")
        for name, texts in {"sum": _EXPRESSIONS, "by": _KEYS, "where": _FILTERS}.items():
            for text in texts:
                row(f"`--{name} {text}`", seconds(**{name: text}))


def _row(name: str, files: list[Path], by: str, options: dict[str, Any]) -> None:
    large, small = files
    ask = functools.partial(pipelines.group, large, by=by, sum="decimal", cache=False, **options)
    warm = "" if large.suffix == ".xlsx" else _seconds(ask)  # a process remembers its last sheet
    flags = [word for option, value in options.items() for word in (flag(option), value)]
    command = [Path(sys.executable).with_name("tallyflow"), "group", "--by", by, "--sum", "decimal", "--no-cache"]
    (took, peak), (small_took, _) = (cold([*command, path, *flags], 1) for path in (large, small))
    row(name, round(large.stat().st_size / 10**6), warm, took, round(peak), small_took)


def formats() -> None:
    header("Input", "MB", "API", "Command", "Its peak MB", f"Command on {FEW_ROWS:,} rows")
    for feature in READING:
        _row(feature.name, [feature.file(ROWS), feature.file(FEW_ROWS)], feature.by, feature.all_options())


def sinks() -> None:
    """A result with a row for every ten records."""
    from tests.sinks.postgres import running_server

    files = [READING[0].file(rows) for rows in (ROWS, FEW_ROWS)]
    header("Output", "MB read", "API", "Command", "Its peak MB", f"Command on {FEW_ROWS:,} rows")
    with contextlib.ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory())
        _row("standard output", files, "id", {})
        for name, output in _SINKS.items():
            _row(name, files, "id", {"output": f"{scratch}/{output}"})
        _row("8 part files", files, "id", {"output": f"{scratch}/parts", "parts": 8})
        load = {"load": stack.enter_context(running_server()).url, "table": "orders"}
        _row("a folder and PostgreSQL", files, "id", {"output": f"{scratch}/out", **load})
