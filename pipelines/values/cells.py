"""Cells -> typed values. Kernels convert plain numbers; all else goes through a dictionary of distinct cells."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from pipelines.errors import TooManyDigitsError
from pipelines.expressions.decimals import decimal_text
from pipelines.kernels.code_table import CellTable
from pipelines.kernels.cuts import MARGIN, QUOTE, SPACE
from pipelines.kernels.plain_numbers import NumberConverter, PlainNumbers
from pipelines.limits import DIGITS
from pipelines.model.columns import Column, Date, Number, Whole
from pipelines.model.options import Options
from pipelines.values import parsing
from pipelines.values.batch import DecimalColumn, DictionaryColumn, Values, magnitude, narrowed

# Cells may all differ, as timestamps do. Past either bound a dictionary starts afresh.
DICTIONARY_ENTRIES = 2**21
_DICTIONARY_BYTES = 2**27
_POWERS = pl.Series([10**power for power in range(DIGITS + 1)], dtype=pl.Int128)


class Cells(NamedTuple):
    """One field of some records: cell i lies between cuts[records[i] + field] and the next cut."""

    text: np.ndarray
    cuts: np.ndarray
    records: np.ndarray
    field: int
    quoting: bool = False

    @classmethod
    def of(cls, series: pl.Series) -> Cells:
        strings = series.cast(pl.String).fill_null("")
        joined = strings.str.join("\n").cast(pl.Binary).item()
        cuts = np.full(len(strings) + 1, MARGIN - 1, np.int32)
        cuts[1:] += (strings.str.len_bytes() + 1).cum_sum().to_numpy().view(np.int32)
        text = np.frombuffer(bytes(MARGIN) + joined + bytes(MARGIN), np.uint8)
        return cls(text, cuts, np.arange(len(strings), dtype=np.int32), 0)


def decoded(text: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> tuple[pl.Series, pl.Series]:
    """Each text[start:end] as a string, and whether it was valid UTF-8."""
    first, last = (int(starts.min()), int(ends.max())) if len(starts) else (0, 0)
    spans = pl.DataFrame({"start": starts - first, "length": ends - starts})
    raw = spans.select(pl.lit(text[first:last].tobytes()).bin.slice("start", "length")).to_series()
    raw = raw.head(len(starts))
    try:
        return raw.cast(pl.String), pl.repeat(True, len(raw), eager=True)
    except pl.exceptions.ComputeError:  # Polars does not say which
        strings = pl.Series([cell.decode(errors="replace") for cell in raw])
        return strings, strings.cast(pl.Binary) == raw


class Dictionary:
    """The distinct cells of a column, each read once by `read` into a row of `entries`."""

    def __init__(self, read: Callable[[pl.Series], pl.DataFrame], quoting: bool, encoding: str) -> None:
        self._read, self._quoting, self._encoding = read, quoting, encoding
        self._table = CellTable()
        self._entries: list[pl.DataFrame] = []
        self._any_bad = False

    @property
    def is_full(self) -> bool:
        return self._table.count > DICTIONARY_ENTRIES or self._table.stored_bytes > _DICTIONARY_BYTES

    @property
    def entries(self) -> pl.DataFrame:
        if len(self._entries) > 1:
            self._entries = [pl.concat(self._entries, rechunk=True)]
        return self._entries[0]

    @property
    def values(self) -> pl.Series:
        return self.entries["value"]

    @property
    def size(self) -> int:
        return self._table.count

    def code(self, cells: Cells) -> np.ndarray:
        table, known = self._table, self._table.count
        codes = table.code_cells(cells.text, cells.cuts, cells.records, cells.field)
        if table.count > known or not self._entries:
            self._entries.append(self._read_new(table.offsets[known : table.count + 1]))
            self._any_bad |= self._entries[-1]["reason"].count() > 0
        return codes

    def reasons(self, codes: np.ndarray) -> pl.Series | None:
        """Why each cell is bad, where any can be."""
        return self.entries["reason"].gather(codes.view(np.uint32)) if self._any_bad else None

    def _read_new(self, offsets: np.ndarray) -> pl.DataFrame:
        strings, valid = decoded(self._table.store, offsets[:-1], offsets[1:])
        stored = self._table.store[offsets[0] : offsets[-1]]
        quoting = self._quoting and bool((stored == QUOTE).any())
        if quoting or stored.view(np.int8).min(initial=127) <= SPACE:  # bare ASCII words are clean
            strings = parsing.clean_text(strings, quoting)
        entries = self._read(strings)
        if not stored.all():
            valid &= ~strings.str.contains("\0", literal=True)
        if not valid.all():
            remedy = f" is not {self._encoding} text; name the file's encoding with --encoding"
            reason = pl.when(valid).then("reason").otherwise(parsing.quoted(pl.lit(strings)) + remedy)
            entries = entries.with_columns(reason=reason)
        return entries


class Converted(NamedTuple):
    values: Values
    reasons: pl.Series | None  # null for each good cell
    missing: pl.Series | None  # true for each cell that says "no value"


class ColumnReader:
    """Converts one of a job's columns, batch after batch."""

    def __init__(self, column: Column, options: Options) -> None:
        self._column, self._options = column, options
        self._dictionaries: dict[tuple[bool, str | None], Dictionary] = {}
        self._converter = NumberConverter()
        self._places = 0  # never shrinks, so that a column's type seldom changes

    def read(self, cells: Cells, mark: str | None = None, plain: PlainNumbers | None = None) -> Converted:
        """`plain` is given where the cells were converted together with other columns'."""
        if isinstance(self._column, Number):
            plain = plain or self._converter.convert(*cells[:3], [cells.field], mark)[0]
            return self._read_numbers(self._column, cells, mark, plain)
        dictionary = self._dictionary(cells.quoting, None)
        coded = DictionaryColumn(dictionary.code(cells), dictionary)
        if isinstance(self._column, Date):
            days = coded.series()
            return Converted(days, dictionary.reasons(coded.codes), days.is_null() if days.has_nulls() else None)
        return Converted(coded, dictionary.reasons(coded.codes), None)

    def read_series(self, series: pl.Series, mark: str | None = None) -> Converted:
        """Values that a library or a mapper has made."""
        if isinstance(self._column, Number) and series.dtype.is_integer():
            return self._scaled(self._column, narrowed(series), np.zeros(len(series), np.uint8), None)
        if isinstance(self._column, Date) and series.dtype == pl.Datetime:
            series = series.dt.date()
        return self.read(Cells.of(series), mark)

    def _dictionary(self, quoting: bool, mark: str | None) -> Dictionary:
        dictionary = self._dictionaries.get((quoting, mark))
        if dictionary is None or dictionary.is_full:
            column, read = self._column, _read_text
            if isinstance(column, Number):
                read = functools.partial(parsing.read_numbers, column=column, mark=mark)
            elif isinstance(column, Date):
                order = self._options.date_order or column.order
                read = functools.partial(parsing.read_dates, column=column, order=order)
            dictionary = self._dictionaries[quoting, mark] = Dictionary(read, quoting, self._options.encoding)
        return dictionary

    def _read_numbers(self, column: Number, cells: Cells, mark: str | None, plain: PlainNumbers) -> Converted:
        digits, places, others = pl.Series(plain.digits), plain.places, plain.others
        if not len(others):
            return self._scaled(column, digits, places, None, plain.signed)
        dictionary = self._dictionary(cells.quoting, mark)
        codes = dictionary.code(cells._replace(records=cells.records.take(others)))
        known = dictionary.entries
        places.put(others, known["places"].to_numpy().take(codes))
        spelt = narrowed(narrowed(known["digits"]).gather(codes.view(np.uint32)))
        reasons = dictionary.reasons(codes)
        if reasons is not None:
            reasons = pl.repeat(None, len(digits), dtype=pl.String, eager=True).scatter(others, reasons)
        signed = plain.signed or bool((known["digits"] < 0).any())
        return self._scaled(column, digits.cast(spelt.dtype).scatter(others, spelt), places, reasons, signed)

    def _scaled(
        self, column: Number, digits: pl.Series, places: np.ndarray, reasons: pl.Series | None, signed: bool = True
    ) -> Converted:
        """Bring numbers with different places to one scale, and hold them to the column's rules."""
        missing = digits.is_null() if digits.has_nulls() else None
        self._places = max(self._places, int(places.max(initial=0)))
        number = DecimalColumn(_shifted(digits, self._places, places) if self._places else digits, self._places)
        if isinstance(column, Whole) and self._places:
            unit = _POWERS.slice(self._places, 1)
            reasons = _with_complaint(reasons, number, number.digits % narrowed(unit) != 0, "is not a whole number")
        if column.minimum is not None and (column.minimum > 0 or (signed and (digits.min() or 0) < 0)):  # type: ignore[operator]
            too_low = number.series().to_frame("value").select(pl.col("value") < column.minimum).to_series()
            reasons = _with_complaint(reasons, number, too_low, f"is less than {column.minimum}")
        if isinstance(column, Whole):
            self._places = 0
            number = DecimalColumn(narrowed(number.digits // narrowed(unit)) if number.places else number.digits, None)
        return Converted(number, reasons, missing)


def _with_complaint(
    reasons: pl.Series | None, number: DecimalColumn, broken: pl.Series, complaint: str
) -> pl.Series | None:
    if not broken.any():
        return reasons
    texts = pl.select(parsing.quoted(decimal_text(pl.lit(number.filter(broken).series()))) + f" {complaint}")
    found = pl.repeat(None, len(broken), dtype=pl.String, eager=True).scatter(broken.arg_true(), texts.to_series())
    return found if reasons is None else reasons.fill_null(found)


def _read_text(strings: pl.Series) -> pl.DataFrame:
    return pl.DataFrame({"value": strings, "reason": pl.repeat(None, len(strings), dtype=pl.String, eager=True)})


def _shifted(digits: pl.Series, scale: int, places: np.ndarray) -> pl.Series:
    """digits * 10**(scale - places)"""
    furthest = scale - int(places.min(initial=scale))
    if not furthest:
        return digits
    shifts = pl.Series(scale - places)
    bound = max(1, magnitude(digits)) * 10**furthest
    if bound >= 10**DIGITS and (digits.abs() >= _POWERS.gather(DIGITS - shifts)).any():
        raise TooManyDigitsError
    width = pl.Int64 if bound < 2**63 else pl.Int128
    return narrowed(digits.cast(width) * _POWERS.head(furthest + 1).cast(width).gather(shifts))
