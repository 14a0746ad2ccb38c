"""Cells as text, and typed values as the text that a key shows."""

from __future__ import annotations

import polars as pl

from pipelines.expressions.decimals import decimal_text

_CELL = pl.col("cell")
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_PADDING = "".join(map(chr, range(33))) + "\x85\xa0\u2002\u2003\u2007\u2009\u202f\u3000" + _INVISIBLE
TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1"), True) | dict.fromkeys(("false", "f", "no", "n", "0"), False)


def quoted(cell: pl.Expr) -> pl.Expr:
    """A cell as a reason quotes it."""
    shown = pl.when(cell.str.len_chars() > 60).then(cell.str.head(60) + "…").otherwise(cell)
    return pl.format("'{}'", shown)


def clean_text(cells: pl.Series, quoting: bool) -> pl.Series:
    """Without padding and quotes, and in NFC."""
    cells = cells.str.strip_chars(_PADDING)
    if quoting:
        inner = _CELL.str.slice(1).str.strip_suffix('"').str.replace_all('""', '"', literal=True)
        is_quoted = _CELL.str.starts_with('"') & _CELL.str.slice(1).str.ends_with('"')
        unquoted = pl.when(is_quoted).then(inner.str.strip_chars(_PADDING)).otherwise(_CELL)
        cells = cells.to_frame("cell").select(unquoted).to_series()
    return cells.str.normalize("NFC")


def utf8(raw: pl.Series) -> tuple[pl.Series, pl.Series]:
    """Bytes as strings, and whether each was valid."""
    try:
        return raw.cast(pl.String), pl.repeat(True, len(raw), eager=True)
    except pl.exceptions.ComputeError:  # Polars does not say which
        strings = pl.Series([cell.decode(errors="replace") for cell in raw])
        return strings, strings.cast(pl.Binary) == raw


def as_text(series: pl.Series) -> pl.Series:
    """Equal values give equal text, whatever their scale, unit or zone."""
    dtype = series.dtype
    if dtype == pl.Binary:
        strings, valid = utf8(series.fill_null(b""))
        return strings.zip_with(valid, strings + "\0?")  # a NUL marks a cell as undecodable
    if dtype.is_decimal():
        return pl.select(decimal_text(pl.lit(series))).to_series()
    if isinstance(dtype, pl.Datetime):
        in_utc = series.dt.convert_time_zone("UTC") if dtype.time_zone else series
        return in_utc.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + "Z" * bool(dtype.time_zone))
    if dtype == pl.Duration:
        length = series.abs()
        rest = (length.dt.total_microseconds() % 3_600_000_000 * 1000).cast(pl.Time).dt.to_string(":%M:%S%.f")
        sign = (series.to_physical() < 0).replace_strict({True: "-", False: ""}, return_dtype=pl.String)
        return sign + length.dt.total_hours().cast(pl.String) + rest
    return series.dt.to_string("%H:%M:%S%.f") if dtype == pl.Time else series.cast(pl.String)
