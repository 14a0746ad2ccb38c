"""Cells -> typed values. Kernels read numbers and times; text and all odd cells go through a dictionary."""

from __future__ import annotations

import functools
from decimal import Decimal
from typing import Any

import numpy as np
import polars as pl

from pipelines.kernels import spelt_numbers
from pipelines.kernels import times as time_kernel
from pipelines.kernels.plain_numbers import NumberConverter, PlainNumbers
from pipelines.model.columns import EPOCH_FORMATS, Boolean, Column, Dated, Duration, Number, Typed
from pipelines.model.options import Options
from pipelines.values import numbers, times
from pipelines.values.batch import Converted, DecimalColumn, DictionaryColumn, Found, as_series, nulled
from pipelines.values.cells import Cells
from pipelines.values.decimal_marks import POINT_ASSUMED
from pipelines.values.dictionary import Dictionary
from pipelines.values.text import TRUTHS, quoted

_FEW_ENTRIES = 2**14


class ColumnReader:
    """Converts one of a job's columns, batch after batch. `currencies` are the signs that it has met."""

    def __init__(self, column: Column, options: Options) -> None:
        self._column = column.with_options(options) if isinstance(column, Typed) else column
        self._encoding, self._stated_mark = options.encoding, options.decimal_mark
        self.currencies: set[str] = set()
        self._dictionaries: dict[tuple[bool, int], Dictionary] = {}
        self._converter = NumberConverter()
        self._places = 0  # seldom shrinks, so that a column's type seldom changes
        self._all_odd = False  # as 12* and DNB are, which spares the kernel's first try
        self._last_entries: tuple[Any, Converted] | None = None
        is_epoch = isinstance(column, Dated) and column.format in EPOCH_FORMATS
        self._no_values = [] if is_epoch else _no_values(self._column)
        self._epochs = ColumnReader(Number(missing=column.missing), options) if is_epoch else None  # type: ignore[attr-defined]

    def read(
        self, cells: Cells, mark: str | None = None, plain: PlainNumbers | None = None, order: str | None = None
    ) -> Converted:
        """`mark` and `order` are the file's decimal mark and date order. `plain` is given if already converted."""
        column = self._column
        if isinstance(column, Number):
            plain_mark = "." if mark == POINT_ASSUMED else mark
            plain = plain or self._converter.convert(*cells[:3], [cells.field], plain_mark)[0]
            return self._read_numbers(column, cells, ord(mark or "\0"), plain)
        if self._epochs:
            return self._from_epochs(self._epochs.read(cells, "."))
        if isinstance(column, Dated | Duration):
            style = times.ORDERS[column.order or order] if isinstance(column, Dated) else time_kernel.DURATIONS
            found, reasons = self._parse_all(cells, style)
            return self._as_times(*times.written(found), reasons)
        dictionary = self._dictionary(cells.quoting, 0)
        coded = DictionaryColumn(dictionary.code(cells), dictionary)
        if isinstance(column, Boolean):
            truths = coded.series()
            return Converted.of(truths, dictionary.reasons(coded.codes), truths)
        return Converted(coded, dictionary.reasons(coded.codes), None)

    def read_series(self, series: Any, mark: str | None = None, order: str | None = None) -> Converted:
        """A Polars or Arrow column. Only text, and values of another type than the column's, are read as cells."""
        if not isinstance(series, pl.Series):
            from pipelines.values import arrow  # a run on text never loads pyarrow

            if coded := arrow.entries_and_codes(series):
                return self._read_entries(coded[0], mark, order).gather(coded[1])
            if cells := arrow.as_cells(series):
                return self.read(cells, mark or self._stated_mark or POINT_ASSUMED, order=order)
            mark, series = "." if arrow.is_decimal(series) else mark, arrow.as_series(series)
        column, dtype = self._column, series.dtype
        if isinstance(column, Number) and (dtype.is_numeric() or dtype == pl.Boolean):
            return numbers.checked(column, numbers.typed(series), None, self._no_values)
        if self._epochs and not dtype.is_temporal():
            return self._from_epochs(self._epochs.read_series(series, "."))
        if dtype == column.dtype and dtype in (pl.Boolean, pl.Date) and not self._no_values:
            return Converted.of(series, None, series)
        if isinstance(column, Dated) and dtype in (pl.Date, pl.Datetime):
            return self._as_times(*times.typed(series), None)
        if isinstance(column, Duration) and dtype in (pl.Time, pl.Duration):
            return self._as_times(series.cast(column.dtype).to_physical(), None, None)
        return self.read(Cells.of(series), mark or self._stated_mark or POINT_ASSUMED, order=order)

    def absent(self, rows: int) -> Converted:
        """The column in a file that lacks it."""
        return self.read_series(pl.Series([""])).gather(np.zeros(rows, np.int32))

    def _read_entries(self, entries: Any, mark: str | None, order: str | None) -> Converted:
        """The batches of a row group share a dictionary."""
        if self._last_entries is None or not self._last_entries[0].equals(entries):
            converted = self.read_series(entries, mark, order)
            self._last_entries = entries, converted.gather(np.arange(len(entries)))  # out of the kernel's buffers
        return self._last_entries[1]

    def _read_numbers(self, column: Number, cells: Cells, mark: int, plain: PlainNumbers) -> Converted:
        digits, places, others, reasons = pl.Series(plain.digits), plain.places, plain.others, None
        if len(others):
            found, reasons = self._parse_all(cells._replace(records=cells.records.take(others)), mark)
            self.currencies |= numbers.currencies_in(found).difference(column.symbols)
            spelt, places = numbers.digits_of(found), places.astype(np.int16)
            # A cell with no value must not make the others change their scale.
            places[others] = np.where(found[spelt_numbers.FAULT], self._places, -found[spelt_numbers.EXPONENT])
            reasons = _spread(reasons, others, len(digits))
            digits = spelt if len(others) == len(digits) else digits.cast(spelt.dtype).scatter(others, spelt)
        values = numbers.at_one_scale(digits, places, self._places)
        if isinstance(values, DecimalColumn) and not column.dtype.is_integer():
            self._places = values.places or 0
        return numbers.checked(column, values, reasons, self._no_values, plain.signed or len(others) > 0)

    def _from_epochs(self, read: Converted) -> Converted:
        column: Any = self._column
        shift, values = EPOCH_FORMATS[column.format], read.values
        if isinstance(values, DecimalColumn) and (places := values.places or 0) <= shift:
            counts, unit = values.digits, 10 ** (shift - places)
        else:
            counts, unit = (as_series(values).cast(pl.Float64) * 10.0**shift).round(), 1
        outside = (counts < times.YEARS[0] // unit) | (counts >= times.YEARS[1] // unit)
        read = read.refusing(outside, f"is no time since 1970 in the unit of '{column.format}'")
        wall = nulled(counts, outside.arg_true()).cast(pl.Int64) * unit
        return self._as_times(wall, wall * 0, read.reasons)

    def _as_times(self, wall: pl.Series, offsets: pl.Series | None, reasons: pl.Series | None) -> Converted:
        if self._no_values:
            wall = nulled(wall, wall.is_in(self._no_values).arg_true())
        zone = self._column.zone if isinstance(self._column, Dated) else None
        return Converted.of(times.as_column(self._column.dtype, wall, offsets, zone), reasons, wall)

    def _parse_all(self, cells: Cells, style: int) -> tuple[Found, pl.Series | None]:
        """`_parse`, with a second try at each distinct cell that fails, and the reasons of those that fail again."""
        dictionary, count = self._dictionary(cells.quoting, style), len(cells.records)
        if not self._all_odd:
            found = _parse(self._column, cells, style)
            odd = np.flatnonzero(found[0] != 0)
            if not len(odd):
                return found, None
            if len(odd) < count:
                codes = dictionary.code(cells._replace(records=cells.records.take(odd)))
                for row, entries in zip(found, dictionary.entries, strict=False):
                    row[odd] = entries.to_numpy().take(codes)
                return found, _spread(dictionary.reasons(codes), odd, count)
        codes = dictionary.code(cells)
        self._all_odd = dictionary.size < _FEW_ENTRIES
        findings = dictionary.entries.get_columns()[:-1]
        return [entries.to_numpy().take(codes) for entries in findings], dictionary.reasons(codes)

    def _dictionary(self, quoting: bool, style: int) -> Dictionary:
        dictionary = self._dictionaries.get((quoting, style))
        if dictionary is None or dictionary.is_full:
            read = functools.partial(
                _read_distinct, self._column, style
            )  # a method would make a cycle, and hold memory
            dictionary = self._dictionaries[quoting, style] = Dictionary(read, quoting, self._encoding)
        return dictionary


def _spread(reasons: pl.Series | None, rows: np.ndarray, count: int) -> pl.Series | None:
    """The reasons for some rows, among `count`."""
    return None if reasons is None else pl.repeat(None, count, dtype=pl.String, eager=True).scatter(rows, reasons)


@functools.lru_cache(256)
def _no_values(column: Column) -> list[Any]:
    """The words for "no value" that would read as values, such as -999 or 9999-12-31."""
    if not isinstance(column, Number | Dated | Duration) or not column.missing:
        return []
    words = Cells.of(pl.Series(list(column.missing)))
    if isinstance(column, Number):
        found = _parse(column, words, ord("."))
        pairs = zip(numbers.digits_of(found), found[spelt_numbers.EXPONENT], strict=True)
        return [Decimal(f"{Decimal(f'{digits}e{power}'):f}") for digits, power in pairs if digits is not None]
    style = times.ORDERS[column.order] if isinstance(column, Dated) else time_kernel.DURATIONS
    return times.written(_parse(column, words, style))[0].drop_nulls().to_list()


def _parse(column: Column, cells: Cells, style: int) -> np.ndarray:
    """What a kernel finds in each cell, a row for each finding. The first row is 0 for a value."""
    if isinstance(column, Dated) and column.format:
        return times.by_pattern(cells.strings(), column.format)
    is_number = isinstance(column, Number)
    found = np.empty((spelt_numbers.ROWS if is_number else time_kernel.ROWS, len(cells.records)), np.int64)
    (spelt_numbers.read_spelt_numbers if is_number else time_kernel.read_times)(*cells[:4], style, found.ravel())
    return found


def _read_distinct(column: Column, style: int, cells: pl.Series) -> pl.DataFrame:
    if not isinstance(column, Typed):
        return pl.DataFrame({"value": cells, "reason": cells.clear(len(cells))})
    tidy = cells.to_frame("cell").select_seq(_tidied(column)).to_series()
    if isinstance(column, Boolean):
        truths = tidy.str.to_lowercase().str.strip_suffix(".0").replace_strict(TRUTHS, default=None)
        entries, faults = pl.DataFrame({"value": truths}), truths.is_null().cast(pl.Int64)
    else:
        entries = pl.DataFrame(_parse(column, Cells.of(tidy), style), orient="col")
        faults = entries.to_series()
    reasons = cells.clear(len(cells)).alias("reason")
    if (bad := (faults != 0) & tidy.is_not_null()).any():
        of_times = {time_kernel.NOT_A_TIME: f"is not {column.noun}", time_kernel.NEEDS_ORDER: times.NEEDS_ORDER}
        complaint = faults.replace_strict(numbers.COMPLAINTS if isinstance(column, Number) else of_times, default="")
        reasons = pl.select(reason=pl.when(bad).then(quoted(pl.lit(cells)) + " " + complaint)).to_series()
    return entries.hstack([reasons])


@functools.lru_cache(256)
def _tidied(column: Typed) -> pl.Expr:
    """A `cell` for a second try, or null if it says "no value"."""
    cell = pl.col("cell")
    tidy = numbers.tidied(cell, column) if isinstance(column, Number) else cell
    missing = (one.str.to_lowercase().is_in(column.missing_words) for one in (cell, tidy))
    return pl.when(~pl.any_horizontal(missing)).then(tidy)
