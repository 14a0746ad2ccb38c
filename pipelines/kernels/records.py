"""Step 2 of the scanner: group cuts into rows, and set aside the rows that are not records."""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, INDEXES, INDEXES_OUT, INT, apart, inline, kernel
from pipelines.kernels.cuts import CR, ENDS_CELL, ENDS_RECORD, LF, QUOTE, starts_with_bom, unwrap
from pipelines.kernels.intrinsics import load_word, u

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
    word = load_word(text, start)
    if not starters[u(word & 0xFFFF)]:
        return False
    word >>= 8 * (word & 0xFF == QUOTE)
    return starters[u(0x10000 + (word & 0xFFFF))] & starters[u(0x20000 + (word >> 16 & 0xFFFF))] != 0


@inline
def _has_even_rows(text: np.ndarray, kinds: np.ndarray, cuts: np.ndarray, cut: int, last: int, width: int) -> bool:
    ends, has_separators = ENDS_RECORD, False
    for byte in range(256):
        has_separators |= kinds[byte] == ENDS_CELL
    for row in range(1, (last - cut) // width + 1 if has_separators else 0):
        ends &= kinds[text[u(cuts[u(cut + row * width)])]]
    return ends != 0


@inline
def _take_ordinary(
    text: np.ndarray,
    cuts: np.ndarray,
    cut: int,
    rows: int,
    width: int,
    labels: np.ndarray,
    starters: np.ndarray,
    records: np.ndarray,
) -> int:
    """Of some rows that all have this width, how many in a row are plainly records. Those are appended."""
    label = labels[len(labels) - 1] + 0 if len(labels) else 0
    for row in range(rows):
        if _may_be_odd(text, starters, cuts[u(cut)] + 1) or (
            label and _may_be_odd(text, starters, cuts[u(cut + label)] + 1)
        ):
            return row
        for other in range(1, len(labels) - 1):
            if _may_be_odd(text, starters, cuts[u(cut + labels[u(other)])] + 1):
                return row
        records[u(row)] = cut
        cut += width
    return rows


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


@apart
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


@kernel(BYTES, BYTES, INDEXES, INT, INT, INT, INT, INT, INT, INDEXES, BYTES, BYTES, INDEXES, INT,
        INDEXES_OUT, INT, INDEXES_OUT, INT)  # fmt: skip
def find_records(
    text: np.ndarray,
    kinds: np.ndarray,
    cuts: np.ndarray,
    cut: int,
    last: int,
    lines: int,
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

    The text has `lines` line ends. `labels` are the fields in which a totals word counts, field 0 first.
    `words` holds the totals words and then the header's cells, between `bounds`. `starters` is three tables by
    pairs of bytes. The first marks how a blank cell or such a word may start. The others have bits for a cell's
    first and second pair, past any quote, and share one only for such a cell.
    Returns the first cut not consumed, and the two new counts.
    """
    while last > cut and not kinds[text[u(cuts[u(last)])]] & ENDS_RECORD:
        last -= 1
    # If each line end stands where a full row would end, no row needs measuring.
    even = (
        cuts[u(last)] < stop
        and (widest == 1 or last - cut == lines * widest)
        and _has_even_rows(text, kinds, cuts, cut, last, widest)
    )
    while cut < last and cuts[u(cut)] + 1 < stop:
        end = cut + 1
        while not kinds[text[u(cuts[u(end)])]] & ENDS_RECORD:
            end += 1
        width = end - cut
        if width == widest:
            rows = (last - cut) // width if even else 1
            taken = _take_ordinary(text, cuts, cut, rows, width, labels, starters, records[count:])
            if taken:
                cut, count = cut + taken * width, count + taken
                continue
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
