"""A dialect is all that the scanner must know about a file's form. Files that share one share batches."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipelines.errors import excerpt
from pipelines.formats import totals
from pipelines.kernels import cuts as kernels
from pipelines.kernels.cuts import CR, ENDS_CELL, ENDS_RECORD, LF, NO_QUOTE, NO_SEPARATOR, QUOTE, SPACE, TAB
from pipelines.kernels.quoting import STAND_IN, write_plain_cells
from pipelines.model.options import BLANKS, NONE, SEPARATORS, Options

# A record that starts so may well be one that somebody has commented out.
LIKE_A_COMMENT = "# "


class Splitting(NamedTuple):
    """How text falls into cells."""

    separator: str = ""
    blanks: bool = False  # runs of spaces and tabs separate
    quote: str = '"'
    many: bool = False  # every cell is a record
    escapes: bool = False
    comment: str = ""

    @classmethod
    def on(cls, separator: str, options: Options) -> Splitting:
        quote, comment = ("" if mark == NONE else mark for mark in (options.quote or '"', options.comment or ""))
        blanks = separator == BLANKS
        return cls("" if blanks else separator, blanks, quote, False, options.escape is not None, comment)

    def __str__(self) -> str:
        names = {separator: name for name, separator in SEPARATORS.items()}
        used = [names.get(self.separator) or excerpt(self.separator)] if self.separator else []
        return " or ".join([*used, "blanks"] if self.blanks else used) or "lines"

    @property
    def is_standard(self) -> bool:
        """Whether cells can be converted where they stand. Others are first written out by `plain_text`."""
        return self.quote in '"' and not self.escapes and not _compiled(self).stand_in

    def marked(self, data: bytes) -> bytes:
        """`data` with a stand-in for each separator of several bytes, as `find_cuts` needs it."""
        stand_in = _compiled(self).stand_in
        return data.replace(self.separator.encode(), stand_in) if stand_in else data

    @property
    def stand_in(self) -> str:
        return _compiled(self).stand_in.decode()

    def find_cuts(
        self, text: np.ndarray, start: int, end: int, cuts: np.ndarray, first: int = 0
    ) -> tuple[int, int, int, bool, bool]:
        kinds, separator, quote, comment, _ = _compiled(self)
        return kernels.find_cuts(
            text, start, end, kinds, separator, self.blanks, quote, self.escapes, comment, cuts, first
        )

    def plain_text(self, text: np.ndarray, cuts: np.ndarray, records: np.ndarray, fields: set[int]) -> np.ndarray:
        """A copy in which these fields of each record have lost their quotes and escapes."""
        plain, separator = text[: cuts[-1] + 1 + kernels.MARGIN].copy(), _array(self.separator)
        for field in fields:
            write_plain_cells(text, cuts, records, field, _compiled(self).quote, self.escapes, separator, plain)
        return plain


LINES = Splitting(quote="")


class _Compiled(NamedTuple):
    kinds: np.ndarray
    separator: int
    quote: int
    comment: np.ndarray
    stand_in: bytes


def _array(text: str) -> np.ndarray:
    return np.frombuffer(text.encode(), np.uint8)


@functools.cache
def _compiled(splitting: Splitting) -> _Compiled:
    separator = splitting.separator.encode()
    stand_in = bytes([STAND_IN]).rjust(len(separator), bytes([STAND_IN - 1])) if len(separator) > 1 else b""
    separator = stand_in[-1:] or separator
    kinds = np.zeros(256, np.uint8)
    kinds[[*separator, *((SPACE, TAB) if splitting.blanks else ())]] = ENDS_CELL | ENDS_RECORD * splitting.many
    kinds[[LF, CR]] = ENDS_CELL | ENDS_RECORD
    quote = ord(splitting.quote) if splitting.quote else NO_QUOTE
    return _Compiled(kinds, separator[0] if separator else NO_SEPARATOR, quote, _array(splitting.comment), stand_in)


def byte_kinds(splitting: Splitting) -> np.ndarray:
    return _compiled(splitting).kinds


@dataclass(frozen=True)
class Dialect:
    splitting: Splitting
    fields: tuple[tuple[str, tuple[int, ...]], ...] = ()  # each used column's field, or the fields it joins
    narrowest: int = 1
    widest: int = 1
    longest: int = 0  # how many fields records have with the empty ones at their end, where that matters
    header: tuple[bytes, ...] = ()
    labels: tuple[int, ...] = ()  # the fields where a totals word counts; none if such rows are kept
    comment: str = ""  # how the rows start that are listed as comments
    decimal: str | None = None  # the decimal mark, or EITHER_MARK, or None where only commas are in doubt
    date_order: str | None = None


class Watch(NamedTuple):
    """What `find_records` looks out for, as its arguments."""

    narrowest: int
    widest: int
    longest: int
    many: bool
    comment: np.ndarray
    labels: np.ndarray
    pairs: np.ndarray
    words: np.ndarray
    bounds: np.ndarray
    stems: int
    sure_stems: int


@functools.lru_cache(64)
def watch_for(dialect: Dialect) -> Watch:
    stems = [stem.encode() for stem in totals.STEMS] if dialect.labels else []
    words = [*stems, *(cell.lower() for cell in dialect.header)]
    starts = _starting_pairs(dialect.splitting, words[: len(stems) + 1], dialect.comment.lower().encode())
    return Watch(
        dialect.narrowest,
        dialect.widest,
        dialect.longest,
        dialect.splitting.many,
        _array(dialect.comment),
        np.array(dialect.labels, np.int32),
        np.concatenate([starts, _ending_pairs()], axis=None),
        np.frombuffer(b"".join(words), np.uint8),
        np.cumsum([0, *map(len, words)], dtype=np.int32),
        len(stems),
        len(totals.SURE_STEMS) if stems else 0,
    )


def _starting_pairs(splitting: Splitting, words: list[bytes], comment: bytes) -> np.ndarray:
    pairs = np.zeros((3, 256, 256), np.uint8)  # [table, a pair's second byte, its first byte]
    if splitting != LINES:
        pairs[1, :, [*range(SPACE + 1), QUOTE, *(splitting.separator + splitting.quote).encode()]] = 1
        pairs[1, 0xBB, 0xEF] = pairs[1, 0xA0, 0xC2] = pairs[2] = 1  # a BOM, and a no-break space
    # Words that start alike share a bit. Any byte may follow a comment's mark, but no letter a short word.
    bits = {first: 2 << number % 7 for number, first in enumerate(sorted({word[:2] for word in (*words, comment)}))}
    not_letters = [byte for byte in range(256) if not bytes([byte]).isalpha() or chr(byte) in splitting.separator]
    for word, follower in [*((word, not_letters) for word in words), (comment, list(range(256)))]:
        cases = [*(list(byte + byte.upper()) for byte in (word[at : at + 1] for at in range(len(word)))), follower]
        cases += [list(range(256))] * 3
        for pair in (0, 1) if word else ():
            pairs[1 + pair][np.ix_(cases[2 * pair + 1], cases[2 * pair])] |= bits[word[:2]]
    pairs[0] = pairs[1]
    pairs[0, :, QUOTE] = pairs[1].any(axis=0)
    return pairs


@functools.cache
def _ending_pairs() -> np.ndarray:
    """The last two bytes of `total`, `totals` and `计`, also before a quote, a colon or padding."""
    pairs, marks = np.zeros((256, 256), np.uint8), list(b"\"': ")
    for last, before in ((b"lL", b"aA"), (b"sS", b"lL"), (b"\xa1", b"\xae")):
        pairs[np.ix_(list(last), list(before))] = pairs[np.ix_(marks, [*last, *marks])] = 1
    return pairs
