"""Seeded inputs. Each is written once, and kept until its folder is deleted."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shutil
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from isal import igzip

HOME = Path(__file__).parent.parent / ".tallyflow" / "bench"
# Another seed gives other names, name lengths and ranges, to show that nothing is tuned to one input.
SEED = int(os.environ.get("BENCH_SEED", "1"))
SCALE = float(os.environ.get("BENCH_SCALE", "1"))
MB = 10**6
KEY_ROW_BYTES = 17
_CHUNK_ROWS = 500_000
_SYLLABLES = [
    c + v for c in [*"bdfghjklmnprstvwz", "ch", "sh", "zh", ""] for v in ("a", "e", "i", "o", "u", "an", "ing")
]

Rows = Callable[[np.random.Generator, int], pl.DataFrame]


@functools.cache
def words(count: int, parts: int = 1) -> pl.Series:
    """Distinct made-up names of `parts` words each, which differ in more than their letter case."""
    random, syllables = np.random.default_rng([SEED, count]), pl.Series(_SYLLABLES)

    def word() -> pl.Expr:
        lengths = pl.Series(random.integers(2, 4 + (count > 10**5) + SEED % 2, 3 * count))
        picks = [syllables.gather(random.integers(0, len(syllables), 3 * count)) for _ in range(5)]
        chosen = (pl.when(lengths > at).then(pick) for at, pick in enumerate(picks))
        return pl.concat_str(chosen, ignore_nulls=True).str.to_titlecase()

    names = pl.select(pl.concat_str([word() for _ in range(parts)], separator=" ")).to_series()
    return names.filter(~names.is_in(["Nan", "Na"])).unique(maintain_order=True).head(count)


def _pick(random: np.random.Generator, rows: int, values: pl.Series) -> pl.Series:
    return values.gather(random.integers(0, len(values), rows))


def _decimals(digits: np.ndarray, places: int) -> pl.Series:
    return pl.Series(digits / 10**places).cast(pl.Decimal(18, places))


def innings(random: np.random.Generator, rows: int) -> pl.DataFrame:
    runs = random.exponential(30 + SEED % 7, rows).astype(int)
    ids, players = random.integers(1, 10 ** (6 + SEED % 2), rows), _pick(random, rows, words(3000, 2))
    return pl.DataFrame(
        [ids, players, runs, runs // random.integers(8, 14, rows), runs // random.integers(20, 60, rows)]
    )


def scorecard(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """Innings of which 7% are not out and 3% were not played."""
    table, luck = innings(random, rows).cast(pl.String), pl.Series(random.random(rows))
    runs, *boundaries = (pl.nth(at) for at in (2, 3, 4))
    return table.with_columns(
        pl.when(luck >= 0.1).then(runs).when(luck >= 0.03).then(runs + "*").otherwise(pl.lit("DNB")),
        *(pl.when(luck >= 0.03).then(count).otherwise(pl.lit("-")) for count in boundaries),
    )


def scores(random: np.random.Generator, rows: int, names: int = 10_000) -> pl.DataFrame:
    return pl.DataFrame({"name": _pick(random, rows, words(names)), "score": random.integers(0, 101, rows)})


def distinct_keys(random: np.random.Generator, rows: int) -> pl.DataFrame:
    """Nearly every row has a key of its own."""
    keys = "k" + pl.Series(random.integers(10**11, 10**12, rows)).cast(pl.String)
    return pl.DataFrame({"name": keys, "score": random.integers(10, 100, rows)})


def padded_scores(random: np.random.Generator, rows: int) -> pl.DataFrame:
    return scores(random, rows).with_columns(pl.col("name").str.pad_end(12))


def decimal_scores(random: np.random.Generator, rows: int) -> pl.DataFrame:
    names = _pick(random, rows, words(10_000, 2).str.replace(" ", ", "))
    return pl.DataFrame({"name": names, "score": _decimals(random.integers(0, 10_001, rows), 2)})


def numbers(random: np.random.Generator, rows: int) -> pl.DataFrame:
    bound = 10 ** (6 + SEED % 2 * 3)
    return pl.DataFrame({"number": random.integers(-bound // 10, bound, rows)})


def temperatures(random: np.random.Generator, rows: int) -> pl.DataFrame:
    stations = pl.concat([words(330), words(83, 2)])
    degrees = _decimals(random.normal(150, 140, rows).astype(int).clip(-999, 999), 1)
    return pl.DataFrame({"station": _pick(random, rows, stations), "temperature": degrees})


def sales(random: np.random.Generator, rows: int) -> pl.DataFrame:
    keys = {"shop": _pick(random, rows, words(200)), "item": _pick(random, rows, words(50, 2))}
    amounts = {"units": random.integers(1, 20, rows), "price": _decimals(random.integers(50, 20_000, rows), 2)}
    return pl.DataFrame({"order": random.integers(1, 10**8, rows), **keys, **amounts})


def prose(random: np.random.Generator, rows: int) -> pl.DataFrame:
    vocabulary = words(30_000)
    return pl.DataFrame(
        [vocabulary.gather(random.zipf(1.2, rows) % len(vocabulary)).alias(str(at)) for at in range(10)]
    )


@dataclass(frozen=True)
class Data:
    """`megabytes` of text in `files` files, before any compression."""

    name: str
    rows: Rows
    megabytes: float
    separator: str = " "
    files: int = 1
    suffix: str = ".txt"
    header: bool = False
    quoted: bool = False
    line_end: str = "\n"

    def folder(self) -> Path:
        folder = HOME / f"seed-{SEED}" / re.sub(r"\W+", "-", f"{self.name} {self.megabytes:g}")
        if not folder.exists():
            unfinished = folder.with_name(f"_{folder.name}")
            shutil.rmtree(unfinished, ignore_errors=True)
            unfinished.mkdir(parents=True)
            random = np.random.default_rng([SEED, *self.name.encode()])
            row_bytes = len(self._text(self.rows(random, 10_000), False)) / 10_000
            rows = int(self.megabytes * MB / self.files / row_bytes)
            for number in range(self.files):
                self._write(unfinished / f"{number:06}{self.suffix}", random, rows)
            unfinished.rename(folder)
        return folder

    def _write(self, path: Path, random: np.random.Generator, rows: int) -> None:
        opener: Any = igzip.open if self.suffix.endswith(".gz") else open
        with opener(path, "wb") as file:
            for done in range(0, rows, _CHUNK_ROWS):
                file.write(self._text(self.rows(random, min(_CHUNK_ROWS, rows - done)), self.header and not done))

    def _text(self, table: pl.DataFrame, header: bool) -> bytes:
        style: Any = "non_numeric" if self.quoted else "never"
        form: Any = {"separator": self.separator, "line_terminator": self.line_end}
        return table.write_csv(include_header=header, quote_style=style, **form).encode()


@contextlib.contextmanager
def just_landed(original: Path) -> Iterator[Path]:
    """A new copy of a file or folder. Every engine is slower on what the page cache has had to fetch again."""
    with tempfile.TemporaryDirectory(dir=HOME) as folder:
        for path in original.iterdir() if original.is_dir() else [original]:
            with path.open("rb") as old, Path(folder, path.name).open("wb") as new:
                shutil.copyfileobj(old, new, 2**24)
        os.sync()
        yield Path(folder) if original.is_dir() else Path(folder, original.name)
