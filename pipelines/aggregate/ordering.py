"""`--sort`, for tables of any size."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

import polars as pl

from pipelines.aggregate.spool import Spool, Spooled
from pipelines.errors import UsageError, excerpt
from pipelines.model.options import suggestion

# The position of each column to sort by, and whether it descends.
Order = list[tuple[int, bool]]
_SAMPLE_STEP = 256


def order_of(terms: Sequence[str], names: list[str]) -> Order:
    order = []
    for term in terms:
        match = None if term in names else re.fullmatch(r"(?is)\s*(.*?)(?:\s+(?:asc|(desc)))?\s*", term)
        name = match[1] if match else term
        alike = [known for known in names if known.casefold() == name.strip('"').casefold()]
        if name not in names and len(alike) != 1:
            known = f"{suggestion(name, names)}; there are {', '.join(names)}"
            raise UsageError(f"--sort: the result has no column {excerpt(name)}{known}")
        order.append((names.index(name if name in names else alike[0]), bool(match and match[2])))
    return order


def in_order(frame: pl.DataFrame, order: Order) -> pl.DataFrame:
    """Ties stay as they are, and null is last. In text, numbers come first, by their value."""
    terms: list[tuple[pl.Expr, bool]] = []
    for at, descends in order:
        if frame.dtypes[at] == pl.String:
            terms.append((pl.nth(at).cast(pl.Float64, strict=False).fill_nan(None), descends))
        terms.append((pl.nth(at), descends))
    if not terms:
        return frame
    by = [term.alias(str(at)) for at, (term, _) in enumerate(terms)]
    rows = pl.arg_sort_by(by, descending=[descends for _, descends in terms], nulls_last=True, maintain_order=True)
    return frame[frame.select(rows).to_series()]


def sorted_frames(parts: Sequence[Spooled], order: Order, spool: Spool) -> Iterator[pl.DataFrame]:
    """The rows of some parts in `spool`, in order. Too many for memory are first dealt into ranges."""
    if not spool.has_overflowed:
        yield in_order(pl.concat(part() for part in parts), order)
        return

    def numbered() -> Iterator[pl.DataFrame]:
        done = 0
        for frame in (part() for part in parts):
            yield frame.with_columns(row=pl.int_range(done, done + len(frame)), is_bound=False)
            done += len(frame)

    order = [*order, (parts[0]().width, False)]  # so that ties can be dealt out too
    sample = in_order(pl.concat(frame[::_SAMPLE_STEP] for frame in numbered()), order)
    bounds = sample[:: max(1, len(sample) * spool.room // (2 * spool.nbytes))].with_columns(is_bound=True)
    ranges: list[list[Spooled]] = [[] for _ in range(len(bounds) + 1)]
    dealt = spool.fresh()
    for frame in numbered():
        mixed = in_order(pl.concat([frame, bounds]), order)
        cuts = [-1, *mixed["is_bound"].arg_true(), len(mixed)]
        for shares, before, after in zip(ranges, cuts, cuts[1:], strict=False):
            shares.append(dealt.put(mixed[before + 1 : after]))
    for shares in ranges:
        yield in_order(pl.concat(share() for share in shares), order).drop("row", "is_bound")
