"""Chooses the charts that suit a result, and lays them out. `templates/charts.html` draws them.

Positions are percentages, so that a chart stretches to the page while its text keeps its size.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from pipelines.report.text import as_text, shortened, shown_rows
from pipelines.report.wording import key_text

VALUE = "value"
MOST_BARS = 30
TOP = 20
_BINS = 30
_POINTS = 400
_MOST_DATES = 500_000  # a line's rows are loaded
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


def leading_measure(schema: pl.Schema, keys: list[str], part: list[str]) -> str | None:
    """The first column of numbers. A count leads only where the job is about nothing else."""
    measures = [name for name, dtype in schema.items() if name not in keys and dtype.is_numeric()]
    return min(measures, key=lambda name: name == "count" and part != [*keys, "count"], default=None)


def plotted(rows: pl.LazyFrame, keys: list[str], measure: str) -> pl.LazyFrame:
    """The keys under numbers for names, and then the measure as VALUE."""
    names = rows.collect_schema().names()
    labels = (pl.nth(names.index(key)).alias(str(at)) for at, key in enumerate(keys))
    return rows.select(*labels, pl.nth(names.index(measure)).alias(VALUE))


def charts(series: pl.LazyFrame, subject: str, by: str) -> list[Chart]:
    """A line over time, bars for few keys, and the top and the spread of many."""
    value = pl.col(VALUE).cast(pl.Float64)
    series = series.filter(value.abs() < 1e200)  # neither missing, nor past drawing
    spread = series.select(pl.len(), low=value.min(), high=value.max(), whole=(value == value.floor()).all())
    count, low, high, whole = spread.collect().row(0)
    if count < 2:
        return []
    if len(series.collect_schema()) == 2 and 2 < count <= _MOST_DATES:
        labels, values = series.collect()
        if (days := _days(labels)) is not None:
            return [_line(f"{subject} by {by}", labels, days, values.cast(pl.Float64))]
    if count <= MOST_BARS:
        return [_bars(f"{subject} by {by}", series.collect())]
    top = series.with_row_index("row").sort(VALUE, "row", descending=[True, False]).head(TOP).drop("row")
    return [
        _bars(f"Highest {subject}: {TOP} of {count:,} rows", top.collect()),
        _histogram(f"Number of rows by {subject}", series.select(value), _Axis(low, high + whole, _BINS, whole)),
    ]


def _bars(title: str, series: pl.DataFrame) -> Chart:
    labels, measure = series.drop(VALUE), series[VALUE]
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
    """The keys as numbers, if all but an empty one are times, dates, months or years."""
    if key.dtype == pl.String or key.dtype.is_integer():
        text = key.cast(pl.String).replace("", None)
        form = next((form for form in _DATE_FORMS if text.head(9).str.contains(form).all()), None)
        if form is None or not text.str.contains(form).all():
            return None
        key = (text + _DATE_FORMS[form]).str.to_date("%Y-%m-%d", strict=False)
        if key.null_count() > text.null_count() or not key.dt.year().is_between(1700, 2200).all():
            return None
    is_series = key.dtype in (pl.Date, pl.Datetime) and key.n_unique() == len(key)
    return key.to_physical() if is_series else None


def _line(title: str, labels: pl.Series, days: pl.Series, values: pl.Series) -> Chart:
    texts = as_text(labels.to_frame()).to_series().str.replace(r"( \d\d:\d\d):00(?:[-+].*)?$", "$1")
    series = pl.DataFrame({"label": texts, "day": days, "value": values}).drop_nulls().sort("day")
    day, value = pl.col("day"), pl.col("value")
    series = series.with_columns(x=100 * ((day - day.min()).cast(pl.Float64) / (day.max() - day.min())))
    axis = _Axis(*series.select(low=value.min().clip(upper_bound=0), high=value.max().clip(0)).row(0))
    # Of the points that would share a pixel, the lowest and highest keep the line's shape.
    place = (pl.col("x") * _POINTS / 100).floor()
    drawn = series.filter((day == day.get(value.arg_min()).over(place)) | (day == day.get(value.arg_max()).over(place)))
    ticks: list[tuple[float, str]] = []
    gap = max(18, 1.8 * len(series["label"][0]))  # room for a label
    for x, label in series.select("x", "label").gather_every(max(1, len(series) // 100)).rows():
        if not ticks or (x - ticks[-1][0] >= gap and x <= 100 - 1.2 * gap):
            ticks.append((round(x, 2), label))
    points = [(round(x, 2), axis.at(y)) for x, y in drawn.select("x", "value").rows()]
    return Chart("line", title, points=points, x_ticks=[*ticks, (100, series["label"][-1])], y_ticks=axis.ticks())


def _histogram(title: str, values: pl.LazyFrame, across: _Axis) -> Chart:
    # The nudge keeps 0.3 out of the column that ends at 0.3.
    places = ((pl.col(VALUE) - across.low) / across.step + 1e-9).cast(pl.Int32).clip(0, across.count - 1)
    counts = dict(values.group_by(places).len().collect().rows())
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
