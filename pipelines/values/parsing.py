"""What the cells that the kernels do not convert mean: text, odd numbers and dates.

Each function reads distinct cells with Polars, and gives a `reason` for those that are no value.
"""

from __future__ import annotations

import functools

import polars as pl

from pipelines.limits import DIGITS
from pipelines.model.columns import Date, Number, Whole
from pipelines.values.decimal_marks import EITHER_MARK, MARK_OR_SEPARATOR

_CELL = pl.col("cell")
_INVISIBLE = "\ufeff\u200b\u200e\u200f\u2060"
_PADDING = "".join(map(chr, range(33))) + "\x85\xa0\u2002\u2003\u2007\u2009\u202f\u3000" + _INVISIBLE
_LOOK_ALIKES = dict(zip("０１２３４５６７８９＋－−．，\xa0\u2009\u202f’'", "0123456789+--.,     ", strict=True))
_SIGN = "^[+-]?"
_TWO_WAYS = _SIGN + "[1-9][0-9]{0,2}%s[0-9]{3}$"
_COMMA_GROUPS = _SIGN + r"[1-9]([0-9]{0,2}(,[0-9]{3})+|[0-9]?(,[0-9]{2})+,[0-9]{3})(\.[0-9]*)?$"
_POINT_GROUPS = _SIGN + r"[1-9][0-9]{0,2}(\.[0-9]{3})+(,[0-9]*)?$"
_SPACE_GROUPS = _SIGN + "[1-9][0-9]{0,2}( [0-9]{3})+([.,][0-9]*)?$"
_PARTS = r"^(?<sign>[+-]?)(?<whole>[0-9]*)(?:\.(?<fraction>[0-9]*))?(?:e(?<exponent>[+-]?[0-9]+))?$"
_TIME = r"(?:t|:|,? +)[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)? ?(?:[ap]m)? ?(?:z|utc|gmt|[+-][0-9:]{2,5})?$"
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH_NAME = r"\b(jan)uary|\b(feb)ruary|\b(mar)ch|\b(apr)il|\b(jun)e|\b(jul)y|\b(aug)ust|\b(sep)t(?:ember)?|\b(oct)ober|\b(nov)ember|\b(dec)ember"  # noqa: E501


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


def read_numbers(cells: pl.Series, column: Number, mark: str | None) -> pl.DataFrame:
    """Each cell as `digits` / 10**`places`. `mark` is the file's `Dialect.decimal`."""
    frame = cells.to_frame("cell").lazy()
    for step in _number_steps(column, mark):
        frame = frame.with_columns_seq(**step)
    return frame.collect(engine="in-memory", optimizations=pl.QueryOptFlags.none())["reason", "digits", "places"]


@functools.lru_cache(64)
def _number_steps(column: Number, mark: str | None) -> list[dict[str, pl.Expr]]:
    """Each step names what later ones share. A batch has few new cells, so planning is most of the cost."""
    bare, text, point_groups, missing, significant = map(pl.col, ("bare", "text", "points", "missing", "significant"))
    parts = pl.col("parts").struct
    stripped = _CELL.str.replace_all(column.symbol_pattern, "${1}").str.strip_chars() if column.symbols else _CELL
    points = text.str.contains(_POINT_GROUPS) & (pl.lit(mark == ",") | ~text.str.contains(_TWO_WAYS % r"\."))
    comma_groups = text.str.contains(_COMMA_GROUPS) & (pl.lit(mark == ".") | ~text.str.contains(_TWO_WAYS % ","))
    ungrouped = (
        pl.when(comma_groups).then(text.str.replace_all(",", "", literal=True))
        .when(point_groups).then(text.str.replace_all(".", "", literal=True).str.replace(",", "."))
        .when(text.str.contains(_SPACE_GROUPS)).then(text.str.replace_all(" ", "").str.replace(",", "."))
        .otherwise(text if mark == "." else text.str.replace(",", "."))
    )  # fmt: skip
    fraction = parts["fraction"].fill_null("")
    figures = parts["whole"] + fraction
    trailing_zeros = figures.str.len_bytes() - figures.str.strip_chars_end("0").str.len_bytes()
    exponent = parts["exponent"].fill_null("0").cast(pl.Float64).clip(-1e9, 1e9).cast(pl.Int64)
    power = pl.when(significant != "").then(exponent + trailing_zeros - fraction.str.len_bytes()).otherwise(0)
    length = significant.str.len_bytes() + pl.col("power").clip(0)
    in_doubt = {None: ",", EITHER_MARK: "[.,]", MARK_OR_SEPARATOR: "[.,]"}.get(mark)
    reason = (
        pl.when(missing).then(None)
        .when(pl.lit(mark == MARK_OR_SEPARATOR) & text.str.contains(_SIGN + "[0-9]+(,[0-9]+)+$"))
        .then(pl.lit("could be one number or several; pass --separator comma for several, or --decimal point for one"))
        .when(text.str.contains(_TWO_WAYS % in_doubt) if in_doubt else False)
        .then(pl.lit("could hold thousands or decimals; pass --decimal point or --decimal comma"))
        .when(pl.lit(mark == ".") & point_groups)
        .then(pl.lit("has thousands points in a file that uses decimal points; correct it, or pass --decimal comma"))
        .when(significant.is_null() & text.str.contains(_SIGN + "[0-9]+,[0-9]+$"))
        .then(pl.lit("has a decimal comma in a file that uses points; correct it, or pass --decimal comma"))
        .when(significant.is_null()).then(pl.lit("is not a number"))
        .when(pl.lit(isinstance(column, Whole)) & (pl.col("power") < 0)).then(pl.lit("is not a whole number"))
        .when((length > DIGITS) | (pl.col("power") < -DIGITS))
        .then(pl.lit(f"has more than the limit of {DIGITS} digits"))
    )  # fmt: skip
    is_value = pl.col("reason").is_null() & ~missing
    digits = pl.concat_str(parts["sign"], pl.lit("0"), significant.str.pad_end(length.clip(0, DIGITS), "0"))
    return [
        {"bare": stripped.str.to_lowercase()},
        {
            "text": bare.str.replace_many(_LOOK_ALIKES).str.strip_chars_end(),
            "missing": bare.is_in(column.missing_words),
        },
        {"points": points},
        {"parts": ungrouped.str.extract_groups(_PARTS)},
        {"significant": pl.when(figures != "").then(figures.str.strip_chars("0"))},
        {"power": power},
        {"reason": quoted(_CELL) + " " + reason},
        {
            "digits": pl.when(is_value).then(digits).cast(pl.Int128),
            "places": pl.when(is_value).then(-pl.col("power")).fill_null(0).clip(0).cast(pl.UInt8),
        },
    ]


def read_dates(cells: pl.Series, column: Date, order: str | None) -> pl.DataFrame:
    """Each cell's day as `value`. A time of day is dropped. `order` is "dmy" or "mdy", where it is stated."""
    text = pl.col("text")
    without_time = _CELL.str.to_lowercase().str.replace(_TIME, "")
    words = (
        without_time.str.replace(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", "")
        .str.replace(_MONTH_NAME, "".join(f"${{{group}}}" for group in range(1, 12)))
        .str.replace("([0-9])(st|nd|rd|th)", "${1}")
        .str.replace_all("[-/., 年月日]+", " ")
        .str.strip_chars()
    )
    numeric = {"dmy": "%d %m", "mdy": "%m %d", None: "%d %m"}[order]
    month = f"({'|'.join(_MONTHS)})"
    forms = {
        "^[0-9]{4} [0-9]{1,2} [0-9]{1,2}$": "%Y %m %d",
        "^[0-9]{8}$": "%Y%m%d",
        f"^[0-9]{{4}} {month} [0-9]{{1,2}}$": "%Y %b %d",
    }
    for year, digits in (("%Y", "[0-9]{4}$"), ("%y", "[0-9]{2}$")):
        forms[f"^[0-9]{{1,2}} {month} {digits}"] = f"%d %b {year}"
        forms[f"^{month} [0-9]{{1,2}} {digits}"] = f"%b %d {year}"
        forms[f"^[0-9]{{1,2}} [0-9]{{1,2}} {digits}"] = f"{numeric} {year}"
    day = pl.coalesce(
        pl.when(text.str.contains(shape)).then(text).str.to_date(form, strict=False) for shape, form in forms.items()
    )
    # A year of two digits lies between 1950 and 2049, as in Excel.
    value = pl.col("value")
    too_late = (value.dt.year() >= 2050) & ~text.str.contains("[0-9]{4}")
    # With dots, the day comes first everywhere.
    needs_order = pl.lit(order is None) & _CELL.str.contains("^[0-9]{1,2}[-/ ][0-9]{1,2}[-/ ][0-9]{2}")
    reason = (
        pl.when(_CELL.str.to_lowercase().is_in(column.missing_words)).then(None)
        .when(needs_order)
        .then(pl.lit("needs the order of day and month: pass --date-order dmy or mdy, or use Date(order=...)"))
        .when(value.is_null()).then(pl.lit("is not a date"))
    )  # fmt: skip
    return (
        cells.to_frame("cell")
        .with_columns(text=words)
        .with_columns(value=day)
        .select(
            value=pl.when(too_late).then(value.dt.offset_by("-100y")).otherwise(value),
            reason=quoted(_CELL) + " " + reason,
        )
    )
