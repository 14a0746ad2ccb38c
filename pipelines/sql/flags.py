"""The X of each flag -> its name in the result, and a heading or a tree of SQL."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import polars as pl

from pipelines.errors import UsageError, excerpt
from pipelines.model.columns import FILE, PATH, plain_heading
from pipelines.sql.sample import Sample

_WORD = re.compile(r"\w+")


class Flag(NamedTuple):
    flag: str
    text: str

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except UsageError as mistake:
            raise UsageError(f"--{self.flag} {excerpt(self.text)}: {mistake}") from None
        except pl.exceptions.PolarsError as problem:
            raise UsageError(f"--{self.flag} {excerpt(self.text)}: {str(problem).splitlines()[0]}") from None


class Parsed(NamedTuple):
    """Without a `tree`, it is the one column in `headings` or else the built-in `name`."""

    name: str
    headings: tuple[str, ...]
    tree: Any = None


def parse_all(flags: Sequence[Flag], sample: Sample) -> dict[Flag, Parsed]:
    """As the header has them read: the first row that holds all the columns that they then name."""
    if all(_WORD.fullmatch(text := flag.text.strip()) and text != PATH for flag in flags):
        return _parse_under([], flags, sample)
    closest: tuple[float, dict[Flag, Parsed] | UsageError] | None = None
    for row in sample.rows:
        header = [*row, *sample.options.optional]
        try:
            parsed = _parse_under(header, flags, sample)
        except UsageError as mistake:
            mentioned = sum(bool(cell) and any(cell in flag.text for flag in flags) for cell in row)
            closest = max(closest or (-1, mistake), (mentioned - 0.5, mistake), key=lambda one: one[0])
            continue
        named = {plain_heading(heading) for one in parsed.values() for heading in one.headings}
        present = named.intersection(map(plain_heading, header))
        if present == named:
            return parsed
        closest = max(closest or (-1, parsed), (len(present), parsed), key=lambda one: one[0])
    assert closest
    if isinstance(closest[1], UsageError):
        raise closest[1]
    return closest[1]  # the run will say which columns there are


def _parse_under(header: list[str], flags: Sequence[Flag], sample: Sample) -> dict[Flag, Parsed]:
    # A column may be called path; one called file needs its quotes, unless --columns gave the name.
    built_in = {FILE} - set(sample.options.columns or ()) | {PATH} - set(map(plain_heading, header))
    parsed = {}
    for flag in flags:
        text = flag.text.strip()
        if text in built_in:
            parsed[flag] = Parsed(text, ())
        elif _WORD.fullmatch(text) or text.casefold() in map(str.casefold, header):
            parsed[flag] = Parsed(text, (text,))  # where a file has the column km/h, that is no division
        else:
            from pipelines.sql import parsing  # sqlglot takes longer to load than a small run

            with flag.blamed():
                parsed[flag] = Parsed(*parsing.parse(text, header, built_in))
    return parsed
