"""`report.html`: one page that stays small whatever the run's size.

It gets saved and forwarded, so it has no scripts, needs no other file, and does not tell where the inputs lie.
"""

from __future__ import annotations

import base64
import os
import re
from collections import Counter
from collections.abc import Callable
from datetime import datetime

import polars as pl
from markupsafe import Markup

from pipelines.model.result import Result
from pipelines.model.summary import Summary
from pipelines.report import wording
from pipelines.report.chart import VALUE, charts, leading_measure, plotted
from pipelines.report.order import reading_order
from pipelines.report.rendering import ShownTable, grouped, render
from pipelines.report.text import shortened, shown_rows

SHOWN_ROWS = 200
EMBEDDED_BYTES = 2**20
_SHOWN_FILES = 50
_SHOWN_REJECTS = 50
_HEADLINES = 8
_HEADLINE_CHARACTERS = 60


def render_report(result: Result, csv: bytes | None = None) -> str:
    """`csv` is the whole table, for the page to carry as a download."""
    account, rows = result.account, reading_order(result)
    head = rows.head(SHOWN_ROWS).collect()
    measure = leading_measure(head.schema, account.keys, account.part)
    series = plotted(rows, account.keys, measure) if account.keys and measure is not None else None
    # Files with something to say come first, since only some are shown.
    files = sorted(account.files, key=lambda file: (not file.rejected, not file.notes))
    return render(
        "report.html",
        summary=account,
        started=datetime.fromisoformat(account.started),
        headlines=_headlines(head, account, series, str(measure)),
        charts=[] if series is None else charts(series, str(measure), ", ".join(account.keys)),
        table=ShownTable.of(head, account.keys),
        csv=csv and Markup(base64.b64encode(csv).decode()),
        files=files[:_SHOWN_FILES],
        layouts=Counter(file.layout for file in files).most_common(_SHOWN_FILES),
        rejects=result.rejects.head(_SHOWN_REJECTS).to_dicts(),
        relative=_without_folders(account),
    )


def _headlines(
    head: pl.DataFrame, account: Summary, series: pl.LazyFrame | None, measure: str
) -> list[tuple[str, str, str]]:
    """Each figure's name, value and key. A tiny result is its own headline; a larger one has its extremes."""
    if len(head) == 1 and not account.keys:
        return [(column.name, _figure(column), "") for column in head[:, :_HEADLINES]]
    figures = [("Result rows", f"{account.rows:,}", "")]
    if series is None:
        return figures
    value = pl.col(VALUE)
    extremes = series.select(Highest=value.max(), Lowest=value.min()).collect()
    if not extremes["Highest"].count():
        return figures
    if len(head) <= _HEADLINES // 2 and head.width == len(account.keys) + 1:
        return [(_key(row), _figure(row[VALUE]), "") for row in series.collect().iter_slices(1)]
    for extreme in extremes:
        tied = series.filter(value == pl.lit(extreme).first())
        first = tied.select(pl.all().first(), ties=pl.len()).collect()
        more = f" and {first['ties'][0] - 1:,} more" * (first["ties"][0] > 1)
        key = _key(first.drop("ties"))[:_HEADLINE_CHARACTERS]
        figures.append((f"{extreme.name} {measure}", _figure(extreme), key + more))
    return figures


def _key(row: pl.DataFrame) -> str:
    return wording.key_text(shown_rows(row.drop(VALUE))[0])


def _figure(column: pl.Series) -> str:
    text = shown_rows(shortened(column.to_frame()))[0][0]
    return (grouped(text) if column.dtype.is_numeric() else text) or "none"


def _without_folders(account: Summary) -> Callable[[str], str]:
    """Makes a function that cuts each absolute path in a text down to the input that it is in, or to its last name."""
    inputs = (re.split(r"[*?[]", location.removeprefix("file://"))[0] for location in account.inputs)
    folders = {os.path.dirname(location.rstrip("/")) for location in inputs if os.path.isabs(location)}
    others = (file.path for file in account.files if not file.path.startswith(tuple(f"{f}/" for f in folders)))
    if paths := [path for path in others if os.path.isabs(path)]:
        folders.add(os.path.dirname(os.path.commonpath(paths)))
    known = [re.escape(folder.rstrip("/") + "/") for folder in sorted(folders, key=len, reverse=True)]
    start = re.compile(rf"""(?<![^\s'"(=,])(?:{"|".join([*known, "/(?:[^/,;:]+/)+"])})""")
    return lambda text: start.sub("", text)
