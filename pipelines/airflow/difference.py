"""How one run's result differs from another's, for the Results page."""

from __future__ import annotations

from typing import Any

import polars as pl

from pipelines.report.text import shortened, shown_rows

_SHOWN_ROWS = 10


def change(before: pl.DataFrame, after: pl.DataFrame, keys: list[str]) -> dict[str, Any] | None:
    """The rows that were added, removed or changed. None if the two results have different columns."""
    if before.columns != after.columns or any(before.schema[key] != after.schema[key] for key in keys):
        return None
    try:  # one run's decimals may have more places than another's
        both = pl.concat([before, after], how="vertical_relaxed")
    except pl.exceptions.PolarsError:
        return None
    # Columns go by position, so none can clash with a user's. Rows that share a key pair up in order.
    both.columns = [str(at) for at in range(both.width)]
    key_columns = [str(after.columns.index(key)) for key in keys]
    nth = pl.int_range(pl.len()).over(key_columns) if keys else pl.int_range(pl.len())
    old, new = (side.with_columns(nth=nth) for side in (both.head(len(before)), both.slice(len(before))))
    on = [*key_columns, "nth"]
    added, removed = (
        a.join(b, on, "anti", nulls_equal=True, maintain_order="left") for a, b in ((new, old), (old, new))
    )
    differing = new.join(old, new.columns, "anti", nulls_equal=True, maintain_order="left")
    changed = differing.join(old, on, "semi", nulls_equal=True, maintain_order="left")
    were = changed.head(_SHOWN_ROWS).select(on).join(old, on, nulls_equal=True, maintain_order="left")

    def cells(rows: pl.DataFrame) -> list[list[str]]:
        return shown_rows(shortened(rows.head(_SHOWN_ROWS).select(both.columns)))

    rows = [
        ("changed", [now if now == was else f"{was} → {now}" for was, now in zip(*pair, strict=True)])
        for pair in zip(cells(were), cells(changed), strict=True)
    ]
    rows += [(kind, row) for kind, found in (("added", added), ("removed", removed)) for row in cells(found)]
    return {"added": len(added), "removed": len(removed), "changed": len(changed), "rows": rows}
