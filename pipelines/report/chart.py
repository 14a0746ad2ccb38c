"""Chooses the charts that suit a result, and lays them out. `templates/charts.html` draws them.

Positions are percentages, so that a chart stretches to the page while its text keeps its size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from pipelines.report.text import shortened, shown_rows
from pipelines.report.wording import key_text

MOST_BARS = 30
TOP = 20
_BINS = 30
_POINTS = 400
_DATE_FORMS = {r"^\d{4}-\d\d-\d\d$": "", r"^\d{4}-\d\d$": "-01", r"^[12]\d{3}$": "-01-01"}


class Mark(NamedTuple):
    """A bar from `start` to `end`, or a histogram's column of that width."""

    label: str
    value: str
    start: float
    end: float
    height: float = 0


@dataclass
class Chart:
    kind: str
    title: str
    marks: list[Mark] = field(default_factory=list)
    points: list[tuple[float, float]] = field(default_factory=list)
    x_ticks: list[tuple[float, str]] = field(default_factory=list)
    y_ticks: list[tuple[float, str]] = field(default_factory=list)


class _Axis:
    """A range that ends on round numbers."""

    def __init__(self, low: float, high: float, steps: int = 4, whole: bool = False) -> None:
        span = high - low if high - low > 1e-9 * max(abs(low), abs(high), 1e-200) else abs(high) + 1
        unit = 10.0 ** math.floor(math.log10(span / steps))
        self.step = max(float(whole), next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= span / steps))
        first = math.floor(low / self.step)
        self.count = max(1, math.ceil(high / self.step) - first)
        self.low = first * self.step

    def at(self, value: float) -> float:
        return round(100 * (value - self.low) / (self.count * self.step), 2)

    def label(self, step: int) -> str:
        return _short(round(self.low / self.step + step) * self.step)

    def ticks(self, every: int = 1) -> list[tuple[float, str]]:
        return [(round(100 * step / self.count, 2), self.label(step)) for step in range(0, self.count + 1, every)]


def leading_measure(table: pl.DataFrame, keys: list[str], part: list[str]) -> pl.Series | None:
    """The first column of numbers. A count leads only where the job is about nothing else."""
    measures = [column for column in table if column.name not in keys and column.dtype.is_numeric()]
    return min(measures, key=lambda column: column.name == "count" and part != [*keys, "count"], default=None)


def charts(labels: pl.DataFrame, measure: pl.Series) -> list[Chart]:
    """A line over dates, bars for few keys, and the top and the spread of many."""
    values = measure.cast(pl.Float64)
    rows = (values.abs() < 1e200).arg_true()  # neither missing, nor past drawing
    if len(rows) < 2:
        return []
    values, subject, by = values.gather(rows), measure.name, ", ".join(labels.columns)

    def bars(title: str, chosen: pl.Series) -> Chart:
        return _bars(title, labels[rows.gather(chosen)], measure.gather(rows.gather(chosen)))

    if labels.width == 1 and len(rows) > 2 and (days := _days(labels.to_series().gather(rows))) is not None:
        return [_line(f"{subject} by {by}", labels.to_series().gather(rows), days, values)]
    if len(rows) <= MOST_BARS:
        return [bars(f"{subject} by {by}", pl.arange(len(rows), eager=True))]
    top = (values >= values.top_k(TOP).min()).arg_true()
    top = top.gather(values.gather(top).rank("min", descending=True).arg_sort().head(TOP))
    return [
        bars(f"Highest {subject}: {TOP} of {len(rows):,} rows", top),
        _histogram(f"Number of rows by {subject}", values),
    ]


def _bars(title: str, labels: pl.DataFrame, measure: pl.Series) -> Chart:
    values = measure.cast(pl.Float64).to_list()
    low, high = min(0, *values), max(0, *values)
    marks = []
    for names, (text,), value in zip(
        shown_rows(labels), shown_rows(shortened(measure.to_frame())), values, strict=True
    ):
        start, end = sorted(round(100 * (edge - low) / (high - low or 1), 2) for edge in (0, value))
        marks.append(Mark(key_text(names), text, start, end))
    return Chart("bars", title, marks)


def _days(key: pl.Series) -> pl.Series | None:
    """The keys as day numbers, if all but an empty one are dates, months or years."""
    if key.dtype == pl.String or key.dtype.is_integer():
        text = key.cast(pl.String).replace("", None)
        form = next((form for form in _DATE_FORMS if text.head(9).str.contains(form).all()), None)
        if form is None or not text.str.contains(form).all():
            return None
        key = (text + _DATE_FORMS[form]).str.to_date("%Y-%m-%d", strict=False)
        if key.null_count() > text.null_count() or not key.dt.year().is_between(1700, 2200).all():
            return None
    return key.to_physical() if key.dtype == pl.Date and key.n_unique() == len(key) else None


def _line(title: str, labels: pl.Series, days: pl.Series, values: pl.Series) -> Chart:
    series = pl.DataFrame({"label": labels.cast(pl.String), "day": days, "value": values}).drop_nulls().sort("day")
    day, value = pl.col("day"), pl.col("value")
    series = series.with_columns(x=100 * (day - day.min()).cast(pl.Float64) / (day.max() - day.min()))
    axis = _Axis(*series.select(low=value.min().clip(upper_bound=0), high=value.max().clip(0)).row(0))
    # Of the points that would share a pixel, the lowest and highest keep the line's shape.
    place = (pl.col("x") * _POINTS / 100).floor()
    drawn = series.filter((day == day.get(value.arg_min()).over(place)) | (day == day.get(value.arg_max()).over(place)))
    ticks: list[tuple[float, str]] = []
    for x, label in series.select("x", "label").gather_every(max(1, len(series) // 100)).rows():
        if not ticks or (x - ticks[-1][0] >= 18 and x <= 82):
            ticks.append((round(x, 2), label))
    points = [(round(x, 2), axis.at(y)) for x, y in drawn.select("x", "value").rows()]
    return Chart("line", title, points=points, x_ticks=[*ticks, (100, series["label"][-1])], y_ticks=axis.ticks())


def _histogram(title: str, values: pl.Series) -> Chart:
    low, high = values.to_frame("v").select(low=pl.min("v"), high=pl.max("v")).row(0)
    whole = bool((values == values.floor()).all())
    across = _Axis(low, high + whole, _BINS, whole)
    # The nudge keeps 0.3 out of the column that ends at 0.3.
    places = ((values - across.low) / across.step + 1e-9).cast(pl.Int32).clip(0, across.count - 1)
    counts = dict(places.alias("place").value_counts().rows())
    up, width = _Axis(0, max(counts.values()), whole=True), 100 / across.count
    marks = [
        Mark(
            f"{across.label(place)} to {across.label(place + 1)}",
            f"{count:,}",
            round(place * width, 2),
            round((place + 1) * width, 2),
            up.at(count),
        )
        for place, count in sorted(counts.items())
    ]
    return Chart("histogram", title, marks, x_ticks=across.ticks(-(-across.count // 6)), y_ticks=up.ticks())


def _short(number: float) -> str:
    for size, suffix in ((1e15, ""), (1e12, "T"), (1e9, "G"), (1e6, "M")):
        if abs(number) >= size:
            return f"{number / size:.10g}{suffix}" if suffix else f"{number:.10g}"
    return f"{number:,.10g}"
