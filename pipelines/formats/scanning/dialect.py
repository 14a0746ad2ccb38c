"""A dialect is all that the scanner must know about a file's form. Files that share one share batches."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipelines.kernels.cuts import CR, ENDS_CELL, ENDS_RECORD, LF, NO_SEPARATOR, QUOTE, SPACE, TAB, find_cuts
from pipelines.model.options import BLANKS, SEPARATORS

# Chinese sheets space a word of two characters out to the width of a name.
_CHINESE_TOTALS = [f"{first}{gap}计" for first in "合总" for gap in ("", " ", "  ", "\u3000")]
TOTALS_WORDS = tuple(
    word + ending
    for word in ("total", "totals", "subtotal", "sub-total", "grand total", *_CHINESE_TOTALS)
    for ending in ("", ":", "：", "\xa0")
)
GRAND = "grand"  # all that is left of Grand Total where each word is a record


class Splitting(NamedTuple):
    """How text falls into cells."""

    separator: str = ""
    blanks: bool = False  # runs of spaces and tabs separate
    quoting: bool = True
    many: bool = False  # every cell is a record

    @classmethod
    def on(cls, separator: str, quoting: bool = True) -> Splitting:
        return cls("", True, quoting) if separator == BLANKS else cls(separator, False, quoting)

    def __str__(self) -> str:
        names = {separator: name for name, separator in SEPARATORS.items()}
        used = [names.get(self.separator, f"'{self.separator}'")] if self.separator else []
        return " or ".join([*used, "blanks"] if self.blanks else used) or "lines"

    def find_cuts(
        self, text: np.ndarray, start: int, end: int, cuts: np.ndarray, first: int = 0
    ) -> tuple[int, int, int, bool]:
        separator = ord(self.separator) if self.separator else NO_SEPARATOR
        return find_cuts(text, start, end, byte_kinds(self), separator, self.blanks, self.quoting, cuts, first)


LINES = Splitting(quoting=False)


@functools.cache
def byte_kinds(splitting: Splitting) -> np.ndarray:
    kinds = np.zeros(256, np.uint8)
    separators = [*splitting.separator.encode(), *((SPACE, TAB) if splitting.blanks else ())]
    kinds[separators] = ENDS_CELL | (ENDS_RECORD if splitting.many else 0)
    kinds[[LF, CR]] = ENDS_CELL | ENDS_RECORD
    return kinds


@dataclass(frozen=True)
class Dialect:
    splitting: Splitting
    fields: tuple[tuple[str, tuple[int, ...]], ...] = ()  # each used column's field, or the fields it joins
    narrowest: int = 1
    widest: int = 1
    header: tuple[bytes, ...] = ()
    labels: tuple[int, ...] = ()  # the fields where a totals word counts; none if such rows are kept
    decimal: str | None = None  # the decimal mark, or EITHER_MARK, or None where only commas are in doubt


class Watch(NamedTuple):
    """What `find_records` looks out for, as its arguments."""

    labels: np.ndarray
    starters: np.ndarray
    words: np.ndarray
    bounds: np.ndarray
    totals_words: int


@functools.lru_cache(64)
def watch_for(dialect: Dialect) -> Watch:
    totals = [word.encode() for word in TOTALS_WORDS + (GRAND,) * dialect.splitting.many] if dialect.labels else []
    words = [*totals, *(cell.lower() for cell in dialect.header)]
    starters = np.zeros((2, 256, 256), np.uint8)  # [pair, its second byte, its first byte]
    if dialect.splitting != LINES:
        starters[0, :, [*range(SPACE + 1), QUOTE, *dialect.splitting.separator.encode()]] = 1
        starters[0, 0xBB, 0xEF] = starters[1] = 1  # a BOM
    for number, word in enumerate(dict.fromkeys(word[:4] for word in words[: len(totals) + 1] if word)):
        # Any byte may follow a short word.
        cases = [list(byte + byte.upper()) or range(256) for byte in (word[at : at + 1] for at in range(4))]
        for pair in (0, 1):
            starters[pair][np.ix_(cases[2 * pair + 1], cases[2 * pair])] |= 2 << number % 7
    first_pairs = starters[0].copy()
    first_pairs[:, QUOTE] = starters[0].any(axis=0)
    return Watch(
        np.array(dialect.labels, np.int32),
        np.append(first_pairs, starters),
        np.frombuffer(b"".join(words), np.uint8),
        np.cumsum([0, *map(len, words)], dtype=np.int32),
        len(totals),
    )
