"""`report.html`: one page with no scripts and no network, which stays small whatever the run's size."""

from __future__ import annotations

import functools
import re
from collections import Counter
from datetime import datetime
from typing import Any

import jinja2
import polars as pl

from pipelines.errors import printable
from pipelines.model.result import Result
from pipelines.report import wording
from pipelines.report.chart import charts, leading_measure
from pipelines.report.text import shortened, shown_rows

SHOWN_ROWS = 200
_SHOWN_COLUMNS = 100
_SHOWN_FILES = 50
_SHOWN_REJECTS = 50
_SHOWN_CHARACTERS = 500
_HEADLINES = 8
_HEADLINE_CHARACTERS = 60


def render_report(result: Result) -> str:
    table, summary = result.table, result.summary
    head = table[:SHOWN_ROWS, :_SHOWN_COLUMNS]
    labels = pl.DataFrame([table.get_column(key) for key in summary["keys"]])
    measure = leading_measure(table, summary["keys"], summary["part"])
    # Files with something to say come first, since only some are shown.
    files = sorted(summary["files"], key=lambda file: (not file["rejected"], not file["notes"]))
    return _template().render(
        summary=summary,
        started=datetime.fromisoformat(summary["started"]),
        headlines=_headlines(table, labels, measure),
        charts=charts(labels, measure) if labels.width and measure is not None else [],
        table=table,
        columns=[(name, dtype.is_numeric(), name in summary["keys"]) for name, dtype in head.schema.items()],
        rows=shown_rows(short := shortened(head)),
        rounded=not short.equals(head),
        files=files[:_SHOWN_FILES],
        layouts=Counter(file["layout"] for file in files).most_common(_SHOWN_FILES),
        rejects=result.rejects.head(_SHOWN_REJECTS).to_dicts(),
        wording=wording,
    )


def _headlines(table: pl.DataFrame, labels: pl.DataFrame, measure: pl.Series | None) -> list[tuple[str, str, str]]:
    """Each figure's name, value and key. A tiny result is its own headline; a larger one has its extremes."""
    if len(table) == 1 and not labels.width:
        return [(column.name, _figure(column, 0), "") for column in table[:, :_HEADLINES]]
    figures = [("Result rows", f"{len(table):,}", "")]
    if measure is None or not labels.width or measure.null_count() == len(measure):
        return figures
    if len(table) <= _HEADLINES // 2 and table.width == labels.width + 1:
        return [(wording.key_text(key), _figure(measure, row), "") for row, key in enumerate(shown_rows(labels))]
    for word, extreme in (("Highest", measure.max()), ("Lowest", measure.min())):
        rows = (measure == pl.Series([extreme], dtype=measure.dtype)).arg_true()
        key = wording.key_text(shown_rows(labels[rows[0]])[0])[:_HEADLINE_CHARACTERS]
        ties = f" and {len(rows) - 1:,} more" * (len(rows) > 1)
        figures.append((f"{word} {measure.name}", _figure(measure, rows[0]), key + ties))
    return figures


def _figure(column: pl.Series, row: int) -> str:
    text = shown_rows(shortened(column.slice(row, 1).to_frame()))[0][0]
    return (_grouped(text) if column.dtype.is_numeric() else text) or "none"


def _grouped(number: str | int) -> str:
    """Thousands separated, with every digit kept."""
    return re.sub(r"^(-?)([0-9]{4,})", lambda match: f"{match[1]}{int(match[2]):,}", str(number))


def _plain(value: Any) -> Any:
    """Every value on its way into the page, before Jinja escapes it."""
    if type(value) is not str:
        return "" if value is None else value
    return printable(value[:_SHOWN_CHARACTERS]) + "…" * (len(value) > _SHOWN_CHARACTERS)


@functools.cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["grouped"] = _grouped
    return environment.get_template("report.html")
