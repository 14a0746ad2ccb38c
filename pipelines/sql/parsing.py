"""SQL text -> sqlglot's tree, in which each column is one identifier. Headings need no quotes."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence

from sqlglot import exp
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.tokens import Token, TokenType

from pipelines.errors import UsageError

BUILT_IN = "built_in"  # in the `meta` of the columns file and path

_DIALECT = DuckDB()
_QUOTES = "'\"`"
_ODD_HEADING = re.compile(r"(?=[\w%#$€£]).*[^\W\d_]")
_LIKE_A_NAME = re.compile(r"[\w .#$°?]+( \([^()]*\))?")
_OPERATOR_WORD = re.compile(r"\b(and|or|not|is|in|like|ilike|between|case|as)\b", re.IGNORECASE)
_DAY = re.compile(r"\d{4} - \d\d - \d\d")
_NO_SQL = "it is neither a column nor an SQL expression"


def parse(text: str, header: Sequence[str], built_in: Collection[str]) -> tuple[str, tuple[str, ...], exp.Expr]:
    """An expression's name, the headings that it reads, and its tree."""
    body, alias = _without_alias(text, header)
    if body.casefold() in map(str.casefold, header) and body not in built_in:
        return alias or body, (body,), exp.column(body, quoted=True)
    try:
        tree = _tree(body, header)
        if isinstance(tree, exp.Anonymous) and body.startswith(f"{tree.name} ("):  # such as Cost (USD)
            raise UsageError(_NO_SQL)
    except UsageError:
        if not _LIKE_A_NAME.fullmatch(body) or _OPERATOR_WORD.search(body):
            raise
        tree = exp.column(body, quoted=True)
    tree = tree.transform(lambda node: _as_one_name(node, built_in))
    columns = list(tree.find_all(exp.Column))
    _refuse_lost_quotes(tree, bool(columns), header)
    headings = tuple(column.name for column in columns if not column.meta.get(BUILT_IN))
    return alias or (tree.name if isinstance(tree, exp.Column) else body), headings, tree


def _pieces(text: str, headings: Sequence[str]) -> Iterator[tuple[int, int, bool]]:
    """The start and end of each character, quotation or heading, and whether it is a name for no tokenizer."""
    at, longest_first = 0, sorted(headings, key=len, reverse=True)
    while at < len(text):
        ends = (at + len(one) for one in longest_first if text[at : at + len(one)].casefold() == one.casefold())
        end = next((end for end in ends if _is_edge(text, at - 1) and _is_edge(text, end)), None)
        is_name = end is not None or text[at] == "`"
        if end is None:
            end = text.find(text[at], at + 1) + 1 or len(text) if text[at] in _QUOTES else at + 1
        yield at, end, is_name
        at = end


def _is_edge(text: str, at: int) -> bool:
    return not 0 <= at < len(text) or not (text[at].isalnum() or text[at] == "_")


def _odd(header: Sequence[str]) -> list[str]:
    """Those such as `Unit Price` or `4s`."""
    return [cell for cell in header if not cell.isidentifier() and _ODD_HEADING.match(cell)]


def _without_alias(text: str, header: Sequence[str]) -> tuple[str, str | None]:
    """What follows AS may be several words."""
    depth = 0
    for start, end, _ in _pieces(text, _odd(header)):
        depth += {"(": 1, ")": -1}.get(text[start:end], 0)
        if (
            not depth
            and text[start].isspace()
            and (rest := text[end:].split(maxsplit=1))[1:]
            and rest[0].upper() == "AS"
        ):
            is_quoted = rest[1][0] in _QUOTES and rest[1][0] == rest[1][-1]
            return text[:start], rest[1][1:-1] if is_quoted else rest[1]
    return text, None


def _tree(text: str, header: Sequence[str]) -> exp.Expr:
    """A heading such as `desc` is taken for a keyword, unless that makes no sense."""
    try:
        return _parsed(text, _odd(header))
    except UsageError:
        keywords = [cell for cell in header if cell.upper() in _DIALECT.tokenizer_class.KEYWORDS]
        if not keywords:
            raise
        return _parsed(text, [*_odd(header), *keywords])


def _parsed(text: str, names: Sequence[str]) -> exp.Expr:
    try:
        tokens, done = [], 0
        for start, end, is_name in _pieces(text, names):
            if is_name:
                name = text[start:end].strip("`")
                tokens += [*_DIALECT.tokenize(text[done:start]), Token(TokenType.IDENTIFIER, name)]
                done = end
        tokens += _DIALECT.tokenize(text[done:])
        trees = _DIALECT.parser().parse(tokens, text)
    except ParseError as problem:
        if any(token.token_type == TokenType.COMMA for token in tokens) and "(" not in text:
            raise UsageError(f"{_NO_SQL}. Give each column a flag of its own") from None
        cause = str(problem.errors[0]["description"] if problem.errors else "")
        raise UsageError(f"{_NO_SQL}: {'a part is lacking' if '<' in cause else cause}") from None
    except (SqlglotError, RecursionError):
        raise UsageError(f"{_NO_SQL}: a quote or a bracket is never closed") from None
    if len(trees) != 1 or trees[0] is None or isinstance(trees[0], exp.Alias | exp.Aliases | exp.Command):
        raise UsageError(f'{_NO_SQL}. Put a heading in "double quotes"')
    return trees[0]


def _as_one_name(node: exp.Expr, built_in: Collection[str]) -> exp.Expr:
    """user.plan is a column's name, not a table's column."""
    if not isinstance(node, exp.Column | exp.Dot):
        return node
    parts = list(node.dfs())
    if not all(isinstance(part, exp.Column | exp.Dot | exp.Identifier) for part in parts):
        return node
    names = [one for part in node.parts for one in ([part] if isinstance(part, exp.Identifier) else part.parts)]  # type: ignore[attr-defined]
    column = exp.column(".".join(name.name for name in names), quoted=True)
    column.meta[BUILT_IN] = column.name in built_in and not names[0].quoted
    return column


def _refuse_lost_quotes(tree: exp.Expr, has_columns: bool, header: Sequence[str]) -> None:
    """Some slips are valid SQL, with another meaning."""
    for subtraction in tree.find_all(exp.Sub):
        if _DAY.fullmatch(written := subtraction.sql()):
            day = "".join(written.split())
            raise UsageError(f"{day} would be a subtraction. Put a date in single quotes: '{day}'")
    if not has_columns:
        raise UsageError("it names no column. Put a heading in \"double quotes\", and a text value in 'single' ones")
    for number in (literal.name for literal in tree.find_all(exp.Literal) if literal.is_int):
        if number in header:
            raise UsageError(
                f'{number} is also a heading. Write "{number}" for the column, or {number}.0 for the number'
            )
