"""The options of a run. Flags, DAG parameters, stored settings and API arguments all come from here."""

from __future__ import annotations

import codecs
import difflib
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from typing import Any

from pipelines import limits
from pipelines.errors import UsageError

BLANKS = " "
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "blanks": BLANKS}
TOTALS_RULES = ("skip", "keep", "stop")
DATE_ORDERS = ("dmy", "mdy")


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def suggestion(word: str, known: list[str]) -> str:
    close = difflib.get_close_matches(word, known, n=1)
    return f" (did you mean '{close[0]}'?)" if close else ""


def _size(value: object) -> int:
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMG]?)I?B?", str(value).strip().upper())
    size = int(Fraction(match[1]) * 1024 ** " KMG".index(match[2] or " ")) if match else 0
    if size < 1:
        raise ValueError("a size such as 64MB")
    return size


def _budget(value: object) -> str:
    text = str(value).replace(" ", "")
    if not re.fullmatch(r"[0-9]+|(100|[0-9]{1,2}(\.[0-9]+)?)%", text):
        raise ValueError("a count such as 10, or a share such as 0.5%")
    if text.isdigit() and int(text) > limits.REJECTS:
        raise ValueError(f"at most {limits.REJECTS}")
    return text


def _separator(value: object) -> str:
    spellings = {**SEPARATORS, "\\t": "\t", "space": BLANKS, "pipe": "|"}
    text = spellings.get(str(value).lower(), str(value))
    if len(text) != 1 or not text.isascii() or text.isalnum() or text in '"\r\n\0':
        raise ValueError(f"one ASCII punctuation mark, or one of {', '.join(SEPARATORS)}")
    return text


def _encoding(value: object) -> str:
    try:
        "a".encode(str(value))
    except (LookupError, UnicodeError):
        raise ValueError("a text encoding such as utf-16, cp1252 or gbk") from None
    return codecs.lookup(str(value)).name.removesuffix("-sig")  # a BOM is always allowed


def _names(value: object) -> tuple[str, ...]:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    names = tuple(str(part).strip() for part in parts)
    if not names or not all(names):
        raise ValueError("names with commas between, such as _,name,score")
    return names


def _count(value: object) -> int:
    if not re.fullmatch("[0-9]+", str(value)):
        raise ValueError("a whole number, 0 or more")
    return int(str(value))


def _switch(value: object) -> bool:
    if not isinstance(value, bool):
        raise ValueError("true or false")
    return value


def _option(default: Any, parse: Callable[[Any], Any], metavar: str, description: str) -> Any:
    return field(default=default, metadata={"parse": parse, "metavar": metavar, "help": description})


def _choice(choices: tuple[str, ...], description: str) -> Any:
    def parse(value: object) -> str:
        if value not in choices:
            raise ValueError(" or ".join(choices))
        return str(value)

    metadata = {"parse": parse, "metavar": "|".join(choices), "help": description, "choices": choices}
    return field(default=None, metadata=metadata)


@dataclass(frozen=True)
class Options:
    max_rejects: str = _option("0", _budget, "N|P%", "How many bad records to allow. Default: none.")
    separator: str | None = _option(
        None, _separator, "SEP", "A character, or tab, semicolon, bar, comma or blanks. Default: per file."
    )
    encoding: str = _option("utf-8", _encoding, "NAME", "The files' text encoding. Default: utf-8.")
    columns: tuple[str, ...] | None = _option(
        None, _names, "A,B,C", "A file's fields in order; _ skips one, and a name twice in a row joins two."
    )
    skip_rows: int = _option(
        0, _count, "N", "Skip up to N first lines that are not records or that stand above a header."
    )
    totals: str | None = _choice(TOTALS_RULES, "What to do with a Total row. Default: the job's rule.")
    decimal: str | None = _choice(("point", "comma"), "The decimal mark. Default: per file.")
    date_order: str | None = _choice(DATE_ORDERS, "How to read a date such as 03/04/2025.")
    sheet: str | None = _option(None, str, "NAME|all", "Which sheet of a workbook to read.")
    block_size: int | None = _option(
        None, _size, "SIZE", "Bytes that one Dask task reads, such as 64MB. Default: to suit the input."
    )
    cache: bool = _option(True, _switch, "", "Reuse what earlier runs computed from unchanged files.")
    scheduler: str | None = _option(
        None, str, "ADDRESS", "A Dask scheduler to use. Default: DASK_SCHEDULER_ADDRESS, or a local cluster."
    )

    def updated(self, changes: Mapping[str, object]) -> Options:
        """These options with `changes` checked and applied. None leaves an option as it is."""
        parsers = {option.name: option.metadata["parse"] for option in fields(self)}
        parsed = {}
        for name, value in changes.items():
            if name not in parsers:
                known = list(parsers)
                raise UsageError(f"no option '{name}'{suggestion(name, known)}; there are {', '.join(known)}")
            try:
                if value is not None:
                    parsed[name] = parsers[name](value)
            except ValueError as wanted:
                raise UsageError(f"{flag(name)} must be {wanted}, not {value!r}") from None
        return replace(self, **parsed)

    def allowed_rejects(self, records: int | None = None) -> int:
        """The budget for `records` read. Before that number is known, the most it could come to."""
        if not self.max_rejects.endswith("%"):
            return int(self.max_rejects)
        share = Fraction(self.max_rejects[:-1]) / 100
        if records is None:
            return limits.REJECTS if share else 0
        return min(limits.REJECTS, int(share * records))
