"""Whether a cell looks like a column's values. Loose on purpose: this tells records from titles and headers."""

from __future__ import annotations

import functools
import re

from pipelines.model.columns import EPOCH_FORMATS, Boolean, Dated, Duration, Number, Typed
from pipelines.model.options import Options
from pipelines.values.text import TRUTHS

_NUMBER = re.compile(r"[-+−－＋]?[.,．]?\d[\d.,．，'’\s]*([eE][-+]?\d+)?")
_DATE = re.compile(
    r"(\w{3,9}\W+)?(\d+\w*\W+\w+\W+\d+|\d+\w*\W+\d{4}|\d{8}|\d{4}年\d+月\d+日|\d+[A-Za-z]{3}\d+)(\W.*|T.*)?"
)
_DURATION = re.compile(r"-?\d+:\d\d[\d:.,]* ?([aApP][mM])?")
_CURRENCY = r"(?:[A-Z]{0,2}\$|[£¥฿₠-₿＄￥￡])"
_DRESS = re.compile(rf"^[-+−(\s]*{_CURRENCY}[(\s]*|^\(\s*|(?<=\d)[-)\s]*{_CURRENCY}?[-)\s]*$")


@functools.lru_cache(256)
def _with_options(column: Typed, options: Options) -> Typed:
    return column.with_options(options)


def bare_number(column: Typed, cell: str, options: Options) -> str:
    """A number's cell without its symbols, currency sign and brackets."""
    column = _with_options(column, options)
    if not isinstance(column, Number):
        return cell.strip()
    return _DRESS.sub("", re.sub(column.symbol_pattern, r"\1", cell).strip() if column.symbols else cell.strip())


def is_missing(column: Typed, cell: str, options: Options) -> bool:
    words = _with_options(column, options).missing_words
    return cell.strip().lower() in words or bare_number(column, cell, options).lower() in words


def resembles(column: Typed, cell: str, options: Options) -> bool:
    if isinstance(column, Boolean):
        return cell.strip().lower() in TRUTHS
    if isinstance(column, Dated) and column.format not in EPOCH_FORMATS:
        return any(map(str.isdigit, cell)) if column.format else bool(_DATE.fullmatch(cell.strip()))
    return bool((_DURATION if isinstance(column, Duration) else _NUMBER).fullmatch(bare_number(column, cell, options)))
