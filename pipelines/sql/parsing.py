"""The X of a flag -> its name in the result, and an expression over headings."""

from __future__ import annotations

import re
from typing import NamedTuple

import polars as pl

from pipelines.errors import UsageError
from pipelines.expressions.trees import Node, tree, walk
from pipelines.model.columns import FILE, plain_heading
from pipelines.sql.sample import Sample

# Stands for the file's name, so that a quoted "file" can be a column.
FILE_NAME = "\0file"

_WORD = re.compile(r"\w+")
_QUOTED = r"""'[^']*'|"[^"]*"|`[^`]*`"""
_ALIASED = re.compile(r"""(.+)\s+AS\s+(?:"([^"]+)"|'([^']+)'|`([^`]+)`|([^'"`()]+))""", re.IGNORECASE | re.DOTALL)
_LIKE_A_NAME = re.compile(r"[\w .#$°?]+( \([^()]*\))?")
_OPERATOR_WORD = re.compile(r"\b(and|or|not|is|in|like|ilike|between|case|as)\b", re.IGNORECASE)
_TRUNCATION = re.compile(r"\bdate_trunc\s*\(\s*('\w+')", re.IGNORECASE)


class Parsed(NamedTuple):
    name: str
    node: Node

    @property
    def headings(self) -> list[str]:
        return [part["Column"] for part in walk(self.node) if "Column" in part and part["Column"] != FILE_NAME]


def parse(text: str, sample: Sample) -> Parsed:
    """A heading goes before any other reading: where a file has the column `km/h`, that is no division."""
    text = text.strip()
    if (aliased := _ALIASED.fullmatch(text)) and not _is_heading(text, sample):
        return parse(aliased[1], sample)._replace(name=aliased[aliased.lastindex or 0])
    if text == FILE and FILE not in (sample.options.columns or ()):
        return Parsed(FILE, {"Column": FILE_NAME})
    if _WORD.fullmatch(text) or _is_heading(text, sample):
        return Parsed(text, {"Column": text})
    try:
        node = _expression(text, sample)
    except UsageError:
        if not _LIKE_A_NAME.fullmatch(text) or _OPERATOR_WORD.search(text):
            raise
        node = {"Column": text}  # the run will say which columns there are
    parsed = Parsed(text if node.get("Column", FILE_NAME) == FILE_NAME else node["Column"], node)
    _refuse_lost_quotes(re.sub(_QUOTED, "", text), parsed, sample)
    return parsed


def _refuse_lost_quotes(unquoted: str, parsed: Parsed, sample: Sample) -> None:
    """Some slips are valid SQL, with another meaning."""
    if "Column" in parsed.node:
        return
    if day := re.search(r"(?<![\w.-])\d{4}-\d\d-\d\d\b", unquoted):
        raise UsageError(f"{day[0]} would be a subtraction. Put a date in single quotes: '{day[0]}'")
    if not any("Column" in part for part in walk(parsed.node)):
        raise UsageError("it names no column. Put a heading in \"double quotes\", and a text value in 'single' ones")
    named = set(map(plain_heading, parsed.headings))
    header = next((row for row in sample.rows if named and named <= set(map(plain_heading, row))), [])
    for number in re.findall(r"(?<![\w.])\d+(?![\w.])", unquoted):
        if number in header:
            raise UsageError(
                f'{number} is also a heading. Write "{number}" for the column, or {number}.0 for the number'
            )


def _is_heading(text: str, sample: Sample) -> bool:
    return text.casefold() in map(str.casefold, sample.headings)


def _expression(text: str, sample: Sample) -> Node:
    """Headings such as `Unit Price` or `4s` need no quotes, nor does `order` where it cannot be a keyword."""
    named = [cell for cell in sample.headings if cell.casefold() in text.casefold()]
    odd = [cell for cell in named if not cell.isidentifier() and re.match(r"(?=[\w%#$€£]).*[^\W\d_]", cell)]
    keywords = [cell for cell in named if cell.isidentifier() and not _is_identifier(cell)]
    try:
        return _sql(_with_quotes(text, odd, sample))
    except UsageError:
        if not keywords:
            raise
        return _sql(_with_quotes(text, odd + keywords, sample))


def _is_identifier(word: str) -> bool:
    try:
        return "Column" in _sql(word)
    except UsageError:
        return False


def _with_quotes(text: str, headings: list[str], sample: Sample) -> str:
    def quoted(match: re.Match[str]) -> str:
        if match[1] == FILE and FILE not in (sample.options.columns or ()):
            return f'"{FILE_NAME}"'
        return '"' + match[1].replace('"', '""') + '"' if match[1] else match[0]

    words = "|".join(map(re.escape, sorted([*headings, FILE], key=len, reverse=True)))
    return re.sub(rf"(?<!\w)({words})(?!\w)|{_QUOTED}", quoted, text, flags=re.IGNORECASE)


def _sql(text: str) -> Node:
    try:
        # Polars truncates only what it knows to be a date. So it is given a constant, and the column put in after.
        node = tree(pl.sql_expr(_TRUNCATION.sub(r"coalesce(date_trunc(\1, DATE '1970-01-01')", text)))
    except pl.exceptions.PolarsError as problem:
        cause = str(problem).splitlines()[0].replace(FILE_NAME, FILE)
        cause = re.sub(r"\w+\(Ident \{ value: (\"[^\"]*\").*", r"\1", cause)  # not the parser's own view of a name
        remedy = ". Give each column a flag of its own" if "token ','" in cause else ""
        raise UsageError(f"it is neither a column nor an SQL expression: {cause}{remedy}") from None
    if not isinstance(node, dict) or "Alias" in node or any("StructExpr" in part for part in walk(node)):
        raise UsageError('it is neither a column nor an SQL expression. Put a heading in "double quotes"')
    for part in walk(node):
        match part:
            case {"input": [{"Function": {"input": [constant, unit], "function": function}}, value]}:
                if function == {"TemporalExpr": "Truncate"} and "'Date': 0}" in str(constant):
                    part.update(input=[value, unit], function=function)
    return node
