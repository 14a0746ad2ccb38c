"""Fills the templates, so that whatever a user wrote stays text."""

from __future__ import annotations

import functools
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import jinja2
import polars as pl

from pipelines.errors import printable
from pipelines.report import wording
from pipelines.report.text import is_quantity, shortened, shown_rows

_SHOWN_COLUMNS = 100
_SHOWN_CHARACTERS = 500


class ShownTable(NamedTuple):
    """What `table.html` draws."""

    columns: list[tuple[str, bool, bool]]  # each one's name, whether it is flush right, and whether it is a key
    rows: list[list[str]]
    width: int
    rounded: bool

    @classmethod
    def of(cls, table: pl.DataFrame, keys: Collection[str]) -> ShownTable:
        shown = table[:, :_SHOWN_COLUMNS]
        short = shortened(shown, keys)
        columns = [(name, is_quantity(dtype), name in keys) for name, dtype in shown.schema.items()]
        return cls(columns, shown_rows(short), table.width, not short.equals(shown))


def render(name: str, **values: Any) -> str:
    return environment().get_template(name).render(wording=wording, **values)


def grouped(number: str | int) -> str:
    """Thousands separated, with every digit kept."""
    return re.sub(r"^(-?)([0-9]{4,})", lambda match: f"{match[1]}{int(match[2]):,}", str(number))


@functools.cache
def environment() -> jinja2.Environment:
    made = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        finalize=_plain,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.filters["grouped"] = grouped
    return made


def _plain(value: Any) -> Any:
    """Every value on its way into the page, before Jinja escapes it."""
    if type(value) is not str:
        return "" if value is None else value
    return printable(value[:_SHOWN_CHARACTERS]) + "…" * (len(value) > _SHOWN_CHARACTERS)
