"""Keys that differ only in spelling: merged where a column ignores case, and otherwise named in a note.

Such keys may lie in different buckets. So each bucket gives a hash of its keys' loose forms, and is then asked only
for the keys whose hash came twice.
"""

from __future__ import annotations

import functools
from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl

from pipelines.aggregate.buckets import Buckets
from pipelines.aggregate.partial import Partial
from pipelines.aggregate.spool import Spool, Spooled
from pipelines.errors import excerpt
from pipelines.model.job import Job
from pipelines.model.measures.vectors import Vector

_NOTED = 5
_LISTED = 1000
_HASHES_AT_ONCE = 2**22
# Frames about some key columns, by their position.
ByColumn = dict[int, pl.DataFrame]


def settle_spellings(job: Job, buckets: Buckets, spool: Spool) -> tuple[Buckets, list[str], dict[str, list[list[str]]]]:
    """The buckets with spellings merged, notes, and each column's merged spellings, the shown one first."""
    notes: list[str] = []
    merged, renames = {}, {}
    if job.mapper or pl.String not in job.key_dtypes or not (suspects := _repeated_hashes(buckets, spool)):
        return buckets, notes, {}
    found = list(buckets.each(functools.partial(_keys_with, hashes=suspects)))
    for at, (name, key) in enumerate(job.keys.items()):
        if at not in suspects:
            continue
        alike = pl.concat(keys[at] for keys in found if at in keys).group_by("key", "loose").sum()
        if job.ignores_case(key) and len(groups := _groups(alike, pl.col("key").str.to_lowercase())):
            spellings = pl.DataFrame({"shown": groups.list.first(), "key": groups}).explode("key")
            renames[at] = spellings.filter(pl.col("key") != pl.col("shown"))
            alike = alike.join(renames[at], on="key", how="anti")
            merged[name] = groups.head(_LISTED).to_list()
            notes.append(f"{name}: merged spellings that differ only in letter case: {_listed(groups)}")
        if len(groups := _groups(alike, pl.col("loose"))):
            notes.append(
                f"{name}: kept apart, though they differ only in case, width or a last . or .0: {_listed(groups)}"
            )
    return buckets.changed(functools.partial(_renamed, renames=renames)) if renames else buckets, notes, merged


def _spellings(partial: Partial) -> ByColumn:
    """Each text `key` of a compacted partial once, with its `rows` and its `loose` form."""
    found = {}
    for piece in partial.pieces:
        for at, column in enumerate(piece.keys):
            if column.values.dtype != pl.String or column.codes is None:
                continue
            rows = np.bincount(column.codes, piece.records, len(column.values))
            keys = pl.DataFrame({"key": column.values, "rows": rows}).filter(rows > 0)
            key = keys["key"]
            loose = key if key.str.len_bytes().sum() == key.str.len_chars().sum() else key.str.normalize("NFKC")
            # pandas writes the id 7 as 7.0 beside a gap.
            found[at] = keys.with_columns(loose=loose.str.to_lowercase().str.strip_suffix(".0").str.strip_suffix("."))
    return found


def _hashes(partial: Partial) -> ByColumn:
    """Beside other key columns, one key may stand in several buckets, so its own hash comes too."""
    columns = ["loose", "key"] if any(len(piece.keys) > 1 for piece in partial.pieces) else ["loose"]
    return {at: keys.select_seq(pl.col(columns).hash()).sort("loose") for at, keys in _spellings(partial).items()}


def _repeated_hashes(buckets: Buckets, spool: Spool) -> dict[int, pl.Series]:
    count = 1 + buckets.rows // _HASHES_AT_ONCE
    bounds = pl.Series([2**64 * part // count for part in range(count)], dtype=pl.UInt64)
    shares: dict[tuple[int, int], list[Spooled]] = defaultdict(list)
    for found in buckets.each(_hashes):
        for at, hashes in found.items():
            cuts = [*hashes["loose"].search_sorted(bounds, side="left"), len(hashes)]
            for part in range(count):
                shares[at, part].append(spool.put(hashes[cuts[part] : cuts[part + 1]]))
    repeated = defaultdict(list)
    for (at, _), spooled in shares.items():
        hashes = pl.concat(share() for share in spooled)
        loose = (hashes.unique() if hashes.width > 1 and len(spooled) > 1 else hashes)["loose"].sort().to_numpy()
        if len(twice := loose[1:][loose[1:] == loose[:-1]]):
            repeated[at].append(twice)
    return {at: pl.Series(np.concatenate(parts)) for at, parts in repeated.items()}


def _keys_with(partial: Partial, hashes: dict[int, pl.Series]) -> ByColumn:
    spellings = _spellings(partial).items()
    return {at: k.filter(pl.col("loose").hash().is_in(hashes[at].implode())) for at, k in spellings if at in hashes}


def _groups(keys: pl.DataFrame, form: pl.Expr) -> pl.Series:
    """The lists of keys that share a form, each with the commonest first."""
    ranked = keys.sort("rows", "key", descending=[True, False])
    groups = ranked.group_by(form.alias("form"), maintain_order=True).agg("key")
    return groups.filter(pl.col("key").list.len() > 1).sort("form")["key"]


def _renamed(partial: Partial, renames: ByColumn) -> Partial:
    def renamed(at: int, key: Vector) -> Vector:
        return Vector(key.values.replace(renames[at]["key"], renames[at]["shown"]), key.codes) if at in renames else key

    return Partial([replace(piece, keys=[renamed(*key) for key in enumerate(piece.keys)]) for piece in partial.pieces])


def _listed(groups: pl.Series) -> str:
    shown = "; ".join(" / ".join(map(excerpt, group[:_NOTED])) for group in groups.head(_NOTED).to_list())
    return shown + (f"; and {len(groups) - _NOTED:,} more" if len(groups) > _NOTED else "")
