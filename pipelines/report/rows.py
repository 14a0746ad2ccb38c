"""A page of a result's rows with a search of its keys, for a server to give out. It needs no scripts."""

from __future__ import annotations

from urllib.parse import urlencode

import polars as pl
from markupsafe import Markup

from pipelines.model.result import Result
from pipelines.report.order import reading_order
from pipelines.report.rendering import ShownTable, render
from pipelines.report.text import text_of

PAGE_ROWS = 100
_FIND_CHARACTERS = 200


def render_rows(result: Result, find: str = "", page: int = 1) -> str:
    """Its form and links lead to `?find=...&page=...` on the page's own address."""
    account, rows, find = result.account, reading_order(result), " ".join(find[:_FIND_CHARACTERS].split())
    count = account.rows
    if find and account.keys:
        rows, count = _matches(rows, account.keys, find.lower())
    pages = max(1, -(-count // PAGE_ROWS))
    page = min(max(page, 1), pages)
    steps = {"First": 1, "Previous": page - 1, "Next": page + 1, "Last": pages}
    links = {
        name: Markup("?{}").format(urlencode({"find": find, "page": to})) if to != page and 0 < to <= pages else None
        for name, to in steps.items()
    }
    first = (page - 1) * PAGE_ROWS
    table = ShownTable.of(rows.slice(first, PAGE_ROWS).collect(), account.keys)
    return render(
        "rows.html",
        summary=account,
        table=table,
        find=find,
        count=count,
        first=first,
        page=page,
        pages=pages,
        links=links,
    )


def _matches(rows: pl.LazyFrame, keys: list[str], find: str) -> tuple[pl.LazyFrame, int]:
    """The rows whose keys hold every word, and their number. Those whose key is the very text come first."""
    columns = enumerate(rows.collect_schema().items())
    texts = [text_of(pl.nth(at), dtype).str.to_lowercase() for at, (name, dtype) in columns if name in keys]
    whole = pl.concat_str(texts, separator=" ", ignore_nulls=True)
    found = rows.filter(whole.str.contains(word, literal=True) for word in find.split())
    exact = pl.any_horizontal(text.eq_missing(find) for text in (whole, *texts))
    return pl.concat([found.filter(exact), found.filter(~exact)]), found.select(pl.len()).collect().item()
