"""Step 2 of the scanner: group cuts into rows, and set aside the rows that are not records."""

from __future__ import annotations

import numpy as np

from pipelines.compiled.compiler import BYTES, INDEXES, INDEXES_OUT, INT, inline, kernel, rare
from pipelines.compiled.cuts import CR, ENDS_RECORD, LF, starts_with_bom, unwrap
from pipelines.compiled.intrinsics import load_word, u

RECORD, BLANK, WRONG_WIDTH, TOTALS, HEADER = range(5)
# A row that is set aside takes three numbers: its kind, and the indexes of its first and last cut.
ASIDE_SIZE = 3


@inline
def _cell(text: np.ndarray, cuts: np.ndarray, cut: int) -> tuple[int, int]:
    start, end = cuts[u(cut)] + 1, cuts[u(cut + 1)] + 0
    if end - start >= 3 and starts_with_bom(text, start):
        start += 3
    return unwrap(text, start, end)


@inline
def _may_be_odd(text: np.ndarray, starters: np.ndarray, start: int) -> bool:
    return starters[u(load_word(text, start) & 0xFFFF)] != 0


@inline
def _is_word(text: np.ndarray, start: int, end: int, words: np.ndarray, bounds: np.ndarray, word: int) -> bool:
    """Whether a cell is that lower-case word, in any ASCII letter case."""
    at = bounds[u(word)] + 0
    if end - start != bounds[u(word + 1)] - at:
        return False
    for offset in range(end - start):
        byte = text[u(start + offset)] + 0
        if (byte + 32 if 65 <= byte <= 90 else byte) != words[u(at + offset)]:
            return False
    return True


@rare
def _classify(
    text: np.ndarray,
    cuts: np.ndarray,
    first: int,
    width: int,
    narrowest: int,
    widest: int,
    labels: np.ndarray,
    starters: np.ndarray,
    words: np.ndarray,
    bounds: np.ndarray,
    totals_words: int,
) -> int:
    filled = width
    while filled:
        start, end = _cell(text, cuts, first + filled - 1)
        if start < end:
            break
        filled -= 1
    if not filled:
        return BLANK
    for label in labels:
        if label < filled:
            start, end = _cell(text, cuts, first + label)
            if _may_be_odd(text, starters, start):
                for word in range(totals_words):
                    if _is_word(text, start, end, words, bounds, word):
                        return TOTALS
    if filled == len(bounds) - 1 - totals_words:
        for field in range(filled):
            start, end = _cell(text, cuts, first + field)
            if not _is_word(text, start, end, words, bounds, totals_words + field):
                break
        else:
            return HEADER
    return RECORD if width >= narrowest and filled <= widest else WRONG_WIDTH


@kernel(BYTES, BYTES, INDEXES, INT, INT, INT, INT, INT, INDEXES, BYTES, BYTES, INDEXES, INT,
        INDEXES_OUT, INT, INDEXES_OUT, INT)  # fmt: skip
def find_records(
    text: np.ndarray,
    kinds: np.ndarray,
    cuts: np.ndarray,
    cut: int,
    last: int,
    stop: int,
    narrowest: int,
    widest: int,
    labels: np.ndarray,
    starters: np.ndarray,
    words: np.ndarray,
    bounds: np.ndarray,
    totals_words: int,
    records: np.ndarray,
    count: int,
    aside: np.ndarray,
    aside_count: int,
) -> tuple[int, int, int]:
    """Append the first cut of each record that starts before `stop`, from `cut` on.

    `labels` are the fields in which a totals word counts, field 0 first. `words` holds the totals
    words and then the header's cells, between `bounds`. `starters` marks each pair of bytes with which
    a blank cell or such a word can begin. Returns the first cut not consumed, and the two new counts.
    """
    while last > cut and not kinds[text[u(cuts[u(last)])]] & ENDS_RECORD:
        last -= 1
    while cut < last and cuts[u(cut)] + 1 < stop:
        end = cut + 1
        while not kinds[text[u(cuts[u(end)])]] & ENDS_RECORD:
            end += 1
        width = end - cut
        odd = width != widest or _may_be_odd(text, starters, cuts[u(cut)] + 1)
        for label in range(1, len(labels)):
            odd = odd or _may_be_odd(text, starters, cuts[u(cut + labels[u(label)])] + 1)
        kind = RECORD
        if odd:
            kind = _classify(text, cuts, cut, width, narrowest, widest, labels, starters, words, bounds, totals_words)
        if kind == RECORD:
            records[u(count)] = cut
            count += 1
        elif kind != BLANK:
            # Where each cell is a record, the rest of the line belongs to the word Total.
            while kind == TOTALS and text[u(cuts[u(end)])] != LF and text[u(cuts[u(end)])] != CR:
                if end == last:
                    return cut, count, aside_count
                end += 1
            at = aside_count * ASIDE_SIZE
            aside[at], aside[at + 1], aside[at + 2] = kind, cut, end
            aside_count += 1
        cut = end
    return cut, count, aside_count
