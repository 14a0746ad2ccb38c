"""What a file's first rows prove about the order of day and month."""

from __future__ import annotations

import itertools
import re

from pipelines.formats.binding import Binding
from pipelines.formats.delimited.first_lines import Head
from pipelines.formats.scanning.dialect import Splitting
from pipelines.model.columns import Dated
from pipelines.values.times import proven_date_order

# A date that could start with the day or with the month, in which one of the two is above 12.
_TELLING = re.compile(rb"(?<![\d/-])(?:(?:1[3-9]|[23]\d)[-/ ]\d\d?|\d\d?[-/ ](?:1[3-9]|[23]\d))[-/ ]\d\d")
_ANY = re.compile(rb"(?<![\d/-])\d\d?[-/ ]\d\d?[-/ ]\d\d")
_ROWS_AT_ONCE = 50


def date_order(head: Head, body: int, splitting: Splitting, binding: Binding) -> str | None:
    dated = {name for name, column in binding.binder.typed.items() if isinstance(column, Dated)}
    if not dated or head.options.date_order or not _ANY.search(head.top) or not _TELLING.search(head.data, body):
        return None
    rows = head.rows_from(splitting, body)
    while some := list(itertools.islice(rows, _ROWS_AT_ONCE)):
        cells = [cell for row in some for name, _, cell in binding.typed_cells(row) if name in dated]
        if order := proven_date_order(cells):
            return order
    return None
