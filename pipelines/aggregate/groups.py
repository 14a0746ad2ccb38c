"""Key columns -> one group number for each record, and in the end back to the keys."""

from __future__ import annotations

import numpy as np
import polars as pl

from pipelines.aggregate.wide_integers import from_words, to_words
from pipelines.expressions.decimals import as_decimal
from pipelines.kernels.code_table import CodeTable
from pipelines.values.batch import CodeBook, DecimalColumn, DictionaryColumn, FixedBook, Values, narrowed

NO_GROUPS = np.zeros(0, np.int32)
# Keys of these types are their own codes.
_SMALL = {
    pl.Boolean: FixedBook(pl.Series([False, True, None])),
    pl.Int8: FixedBook(pl.Series([*range(128), *range(-128, 0), None])),
}
_NULL_WORD = -(2**63)  # as a high word, it is beyond any 38 digits


class _TextBook:
    """Codes for text that an expression or a mapper has made."""

    def __init__(self) -> None:
        self.size = 0
        self._categories = pl.Categories.random()
        self._coded = pl.Series(dtype=pl.Categorical(self._categories))  # Polars forgets unused categories

    @property
    def values(self) -> pl.Series:
        return self._categories.to_series()

    def code(self, series: pl.Series) -> np.ndarray:
        self._coded = series.cast(pl.String).fill_null("").cast(self._coded.dtype)
        codes = self._coded.to_physical().to_numpy().view(np.int32)
        self.size = max(self.size, int(codes.max()) + 1)
        return codes


class _NumberBook:
    """Codes for whole numbers, decimals, floats, dates and times."""

    def __init__(self, dtype: pl.DataType) -> None:
        self._dtype, self._table = dtype, CodeTable()

    @property
    def size(self) -> int:
        return self._table.count

    @property
    def values(self) -> pl.Series:
        lows, highs = self._table.pairs()
        null = highs == _NULL_WORD
        digits = from_words(lows, np.where(null, 0, highs))
        if isinstance(self._dtype, pl.Decimal):
            values = as_decimal(digits, self._dtype.scale)
        elif self._dtype.is_float():
            values = pl.Series(digits.to_numpy().view(np.float64))
        else:
            values = digits if self._dtype.is_integer() else digits.cast(self._dtype)
        return values.scatter(np.flatnonzero(null), None)

    def code(self, series: pl.Series) -> np.ndarray:
        if series.dtype.is_float():
            series = series.cast(pl.Float64).fill_nan(None)
            lows = (series.fill_null(0).to_numpy() + 0.0).view(np.int64)  # -0.0 + 0.0 is 0.0
            highs = lows >> 63
        else:
            lows, highs = to_words(narrowed(series.to_physical()))
            highs = highs if len(highs) else lows >> 63
        if series.has_nulls():
            highs = np.where(series.is_null().to_numpy(), _NULL_WORD, highs)
        return self._table.code_pairs(lows, highs)


def form_of(values: Values) -> object:
    """Keys of one form can share codes."""
    if isinstance(values, DictionaryColumn):
        return values.book
    if isinstance(values, DecimalColumn):
        return pl.Int64() if values.places is None else pl.Decimal(38, values.places)
    return pl.Int64() if values.dtype.is_integer() and values.dtype != pl.Int8 else values.dtype


class Groups:
    """Numbers the distinct combinations of key columns that have the given forms."""

    def __init__(self, forms: list[object]) -> None:
        self.forms = forms
        self._books = [self._book_for(form) for form in forms]
        self._pairings = [CodeTable() for _ in forms[1:]]

    @property
    def count(self) -> int:
        """More than any group's number so far."""
        return self._pairings[-1].count if self._pairings else self._books[0].size if self._books else 1

    @staticmethod
    def _book_for(form: object) -> CodeBook:
        if not isinstance(form, pl.DataType):
            return form  # type: ignore[return-value]
        if type(form) in _SMALL:
            return _SMALL[type(form)]
        return _NumberBook(form) if form.is_numeric() or form.is_temporal() else _TextBook()

    def number(self, keys: list[Values]) -> np.ndarray:
        """Each record's group. With no keys there is one group, which the kernel takes as no array."""
        codes = [self._code(values, book) for values, book in zip(keys, self._books, strict=True)]
        groups = codes[0] if codes else NO_GROUPS
        for pairing, more in zip(self._pairings, codes[1:], strict=True):
            groups = pairing.code_pairs(groups.astype(np.int64), more.astype(np.int64))
        return groups

    @staticmethod
    def _code(values: Values, book: CodeBook) -> np.ndarray:
        if isinstance(values, DictionaryColumn):
            return values.codes
        series = values.digits if isinstance(values, DecimalColumn) else values
        if isinstance(book, _TextBook | _NumberBook):
            return book.code(series)
        codes = series.cast(pl.UInt8, wrap_numerical=True)
        return (codes.cast(pl.Int32).fill_null(book.size - 1) if codes.has_nulls() else codes).to_numpy()

    def keys_of(self, groups: np.ndarray) -> list[pl.Series]:
        codes = []
        for pairing in reversed(self._pairings):
            firsts, seconds = pairing.pairs()
            groups, last = firsts[groups], seconds[groups]
            codes.append(last)
        return [book.values.gather(code) for book, code in zip(self._books, [groups, *codes[::-1]], strict=False)]
