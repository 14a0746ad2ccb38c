"""Keys that differ only in spelling: merged where a column ignores case, and otherwise named in a note."""

from __future__ import annotations

import polars as pl

from pipelines.aggregate.partial import ROWS, TOTALS, Partial, key_column
from pipelines.errors import excerpt
from pipelines.model.job import Job

_NOTED = 5
_LISTED = 1000


def settle_spellings(job: Job, partial: Partial) -> tuple[Partial, list[str], dict[str, list[list[str]]]]:
    """The partial with spellings merged, notes, and each column's merged spellings, the shown one first."""
    notes, merged = [], {}
    for index, (name, key) in enumerate(job.keys.items()):
        column = key_column(index)
        if not partial.tables or partial.tables[TOTALS][0][column].dtype != pl.String or job.mapper:
            continue
        alike = _alike(partial.tables[TOTALS][0], column, only_key=len(job.keys) == 1)
        if job.ignores_case(key) and len(groups := _groups(alike, pl.col("key").str.to_lowercase())):
            renames = pl.DataFrame({"shown": groups.list.first(), "key": groups}).explode("key")
            partial = _renamed(partial, column, renames)
            alike = alike.join(renames.filter(pl.col("key") != pl.col("shown")), on="key", how="anti")
            merged[name] = groups.head(_LISTED).to_list()
            notes.append(f"{name}: merged spellings that differ only in letter case: {_listed(groups)}")
        if len(groups := _groups(alike, pl.col("loose"))):
            notes.append(
                f"{name}: kept apart, though they differ only in case, width or a last . or .0: {_listed(groups)}"
            )
    return partial, notes, merged


def _alike(totals: pl.DataFrame, column: str, only_key: bool) -> pl.DataFrame:
    """The `key`, `rows` and `loose` form of each key that may look like another."""
    keys = totals.select(key=column, rows=ROWS)
    keys = keys if only_key else keys.group_by("key").sum()
    key = pl.col("key")
    all_ascii = keys.select((key.str.len_bytes() == key.str.len_chars()).all()).item()
    loose = (key if all_ascii else key.str.normalize("NFKC")).str.to_lowercase()
    loose = loose.str.strip_suffix(".0").str.strip_suffix(".")  # pandas writes the id 7 as 7.0 beside a gap
    keys, digest = keys.with_columns(loose=loose), pl.col("loose").hash()
    digests = keys.select(digest.sort()).to_series()
    return keys.filter(digest.is_in(digests.filter(digests == digests.shift()).implode()))


def _groups(keys: pl.DataFrame, form: pl.Expr) -> pl.Series:
    """The lists of keys that share a form, each with the commonest first."""
    ranked = keys.sort("rows", "key", descending=[True, False])
    groups = ranked.group_by(form.alias("form"), maintain_order=True).agg("key")
    return groups.filter(pl.col("key").list.len() > 1).sort("form")["key"]


def _renamed(partial: Partial, column: str, renames: pl.DataFrame) -> Partial:
    renamed = pl.col(column).replace(renames["key"], renames["shown"])
    tables = {name: [frame.with_columns(renamed) for frame in frames] for name, frames in partial.tables.items()}
    return Partial(tables).compacted()


def _listed(groups: pl.Series) -> str:
    shown = "; ".join(" / ".join(map(excerpt, group[:_NOTED])) for group in groups.head(_NOTED).to_list())
    return shown + (f"; and {len(groups) - _NOTED:,} more" if len(groups) > _NOTED else "")
