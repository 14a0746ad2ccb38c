"""The options of a run. Flags, DAG parameters, stored settings and API arguments all come from here."""

from __future__ import annotations

import codecs
import difflib
import re
import zoneinfo
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import date
from enum import Enum, auto
from fractions import Fraction
from typing import Any

from pipelines import limits
from pipelines.errors import UsageError

BLANKS = " "
SEPARATORS = {"tab": "\t", "semicolon": ";", "bar": "|", "comma": ",", "blanks": BLANKS}
TOTALS_RULES = ("skip", "keep", "stop")
DATE_ORDERS = ("dmy", "mdy")
NONE = "none"


class Scope(Enum):
    """What an option has a say in."""

    RECORDS = auto()  # so cached partials depend on it
    RESULT = auto()
    SERVERS = auto()  # it may hold a secret, so it is never shown or saved


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def suggestion(word: str, known: list[str]) -> str:
    """Only a name that a slip of the finger would explain."""
    by_case = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_case, n=1, cutoff=0.74 if len(word) > 3 else 0.66)
    return f" (did you mean '{by_case[close[0]]}'?)" if close else ""


def lookup_parts(text: str) -> tuple[str, str]:
    """The file and the key of "FILE ON KEY"."""
    if not (match := re.fullmatch(r"\s*(.*\S)\s+ON\s+(\S.*?)\s*", text, re.IGNORECASE)):
        raise ValueError('a file and a key, such as "stores.csv ON shop"')
    return match[1], match[2]


def _lookups(value: object) -> tuple[str, ...]:
    return tuple(" ON ".join(lookup_parts(text)) for text in _texts(value))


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
    text = re.sub(r"\\x([01][0-9a-fA-F])|\\u?00([01][0-9a-fA-F]|[0-7])", _control_character, text)
    if not 0 < len(text) <= 8 or re.search('["\r\n\0]', text) or text.isalnum():
        raise ValueError(f"up to 8 marks such as :: or \\x01, or one of {', '.join(SEPARATORS)}")
    return text


def _control_character(escape: re.Match[str]) -> str:
    return chr(int(escape[1] or escape[2], 16))


def _quote(value: object) -> str:
    if value != NONE and not re.fullmatch(r"[!-/:-@[-`{-~]", str(value)):
        raise ValueError("one ASCII punctuation mark, or none")
    return str(value)


def _text(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError("some text")
    return value


def _texts(value: object) -> tuple[str, ...]:
    return tuple(map(_text, value if isinstance(value, list | tuple) else [value]))


def _zone(value: object) -> str:
    try:
        return zoneinfo.ZoneInfo(str(value)).key
    except (LookupError, ValueError, OSError):
        raise ValueError("a time zone such as UTC or Europe/Berlin") from None


def _day(value: object) -> str:
    try:
        return date.fromisoformat(str(value)).isoformat()
    except ValueError:
        raise ValueError("a day such as 2026-03-01") from None


def _positive(value: object) -> int:
    if not re.fullmatch("0*[1-9][0-9]*", str(value)):
        raise ValueError("a whole number, 1 or more")
    return int(str(value))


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


def _option(
    default: Any, parse: Callable[[Any], Any], metavar: str, description: str, scope: Scope = Scope.RECORDS
) -> Any:
    """One whose default is () may be given several times."""
    metadata = {"parse": parse, "metavar": metavar, "help": description, "scope": scope}
    return field(default=default, metadata=metadata, repr=scope is not Scope.SERVERS)


def _choice(choices: tuple[str, ...], description: str) -> Any:
    def parse(value: object) -> str:
        if value not in choices:
            raise ValueError(" or ".join(choices))
        return str(value)

    return field(
        default=None, metadata=_option(None, parse, "|".join(choices), description).metadata | {"choices": choices}
    )


@dataclass(frozen=True)
class Options:
    max_rejects: str = _option("0", _budget, "N|P%", "How many bad records to allow. Default: none.")
    separator: str | None = _option(
        None,
        _separator,
        "SEP",
        "Such as :: or \\x01, or tab, semicolon, bar, comma or blanks. Default: per file.",
    )
    quote: str | None = _option(None, _quote, "CHAR|none", 'The mark around a cell. Default: ".')
    escape: str | None = _choice(("backslash",), "How a mark in a cell is escaped, as MySQL and Spark write it.")
    comment: str | None = _option(None, _text, "TEXT|none", "Skip the lines that start with this.")
    pattern: str | None = _option(
        None, _text, "REGEX", "Read log lines: named groups are the columns. Or common or combined, for web servers."
    )
    encoding: str = _option("utf-8", _encoding, "NAME", "The files' text encoding. Default: utf-8.")
    columns: tuple[str, ...] | None = _option(
        None, _names, "A,B,C", "A file's fields in order; _ skips one, and a name twice in a row joins two."
    )
    skip_rows: int = _option(
        0, _count, "N", "Skip up to N first lines that are not records or that stand above a header."
    )
    skip_footer: int = _option(0, _count, "N", "Skip up to N last lines that are not records.")
    totals: str | None = _choice(TOTALS_RULES, "What to do with a Total row. Default: the job's rule.")
    decimal: str | None = _choice(("point", "comma"), "The decimal mark. Default: per file.")
    date_order: str | None = _choice(DATE_ORDERS, "How to read a date such as 03/04/2025.")
    timezone: str | None = _option(None, _zone, "ZONE", "The zone of days and hours. Default: times as written.")
    missing: tuple[str, ...] = _option((), _texts, "WORD", "Another word for no value, among numbers and times.")
    symbols: tuple[str, ...] = _option((), _texts, "X", "A symbol that may stand beside a number, such as % or kg.")
    optional: tuple[str, ...] = _option((), _texts, "COLUMN", "A column that some files may lack.")
    lookup: tuple[str, ...] = _option((), _lookups, '"FILE ON KEY"', "A small table whose columns are added by key.")
    sheet: str | None = _option(None, str, "NAME|all", "Which sheet of a workbook to read.")
    block_size: int | None = _option(
        None, _size, "SIZE", "Bytes that one Dask task reads, such as 64MB. Default: to suit the input."
    )
    cache: bool = _option(True, _switch, "", "Reuse what earlier runs computed from unchanged files.", Scope.RESULT)
    sort: tuple[str, ...] = _option((), _texts, '"COLUMN [DESC]"', "Order the result. Default: by key.", Scope.RESULT)
    top: int | None = _option(None, _positive, "N", "Keep only the result's first N rows.", Scope.RESULT)
    parts: int = _option(1, _positive, "N", "Write N part files, as N Hadoop reducers would.", Scope.RESULT)
    day: str | None = _option(None, _day, "YYYY-MM-DD", "The day to run, for a daily job.", Scope.RESULT)
    checks: bool = _option(True, _switch, "", "Hold back a result that fails the job's `expect`.", Scope.RESULT)
    table: str | None = _option(None, _text, "NAME", "The PostgreSQL table whose rows --load replaces.", Scope.RESULT)
    load: str | None = _option(None, _text, "URL", "A PostgreSQL database to load the result into.", Scope.SERVERS)
    memory: int | None = _option(
        None, _size, "SIZE", "The local cluster's memory, such as 4GB. Default: a share of the machine's.", Scope.RESULT
    )
    scheduler: str | None = _option(
        None,
        str,
        "ADDRESS",
        "A Dask scheduler to use. Default: DASK_SCHEDULER_ADDRESS, or a local cluster.",
        Scope.SERVERS,
    )

    def changed(self, *scopes: Scope) -> dict[str, Any]:
        """The options of these scopes that differ from their defaults."""
        values = ((option, getattr(self, option.name)) for option in fields(self))
        return {o.name: value for o, value in values if o.metadata["scope"] in scopes and value != o.default}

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

    @property
    def decimal_mark(self) -> str | None:
        return {"point": ".", "comma": ",", None: None}[self.decimal]

    def allowed_rejects(self, records: int | None = None) -> int:
        """The budget for `records` read. Before that number is known, the most it could come to."""
        if not self.max_rejects.endswith("%"):
            return int(self.max_rejects)
        share = Fraction(self.max_rejects[:-1]) / 100
        if records is None:
            return limits.REJECTS if share else 0
        return min(limits.REJECTS, int(share * records))
