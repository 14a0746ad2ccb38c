"""Step 2 of the scanner: group cuts into rows, and list those that need a closer look."""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, FLAG, INDEXES, INDEXES_OUT, INT, apart, inline, kernel
from pipelines.kernels.cuts import CR, ENDS_CELL, ENDS_RECORD, LF, QUOTE, SPACE, starts_with, starts_with_bom, unwrap
from pipelines.kernels.intrinsics import load_word, u

# Rows of the first three kinds are among the records. A LONG one has empty fields past the longest, and a SHORT one
# lacks those that the others have, while its last column is empty.
RECORD, LONG, SHORT, BLANK, WRONG_WIDTH, HEADER, COMMENT = range(7)
# What is listed of a row: its kind, its first and last cut, its first filled field, and whether that or one of the
# labels may hold a totals word.
KIND, FIRST, LAST, FIRST_FILLED, MAY_SAY_TOTAL, LISTED_SIZE = range(6)
# The tables by pairs of bytes that `find_records` takes, one after the other.
ODD_STARTS, FIRST_PAIRS, SECOND_PAIRS, ODD_ENDS = range(0, 4 * 2**16, 2**16)
_FIRST_LETTER, _LAST_LETTER, _NO_BREAK_SPACE = ord("A"), ord("Z"), 0xA0C2
_ZERO, _PAST_ASCII = ord("0"), 0x80


@inline
def _cell(text: np.ndarray, cuts: np.ndarray, cut: int) -> tuple[int, int]:
    """Without its padding, its quotes, and the BOMs of joined files."""
    start, end = unwrap(text, cuts[u(cut)] + 1, cuts[u(cut + 1)] + 0)
    while end - start >= 3 and starts_with_bom(text, start):
        start, end = unwrap(text, start + 3, end)
    return start, end


@apart
def _filled_fields(text: np.ndarray, cuts: np.ndarray, cut: int, width: int) -> tuple[int, int]:
    """A row's first filled field, and the one after its last."""
    filled = 0
    for field in range(width, 0, -1):
        start, end = _cell(text, cuts, cut + field - 1)
        if start < end:
            filled = field
            break
    for field in range(filled):
        start, end = _cell(text, cuts, cut + field)
        if start < end:
            return field, filled
    return 0, 0


@apart
def _has_empty_cell(text: np.ndarray, cuts: np.ndarray, cut: int, width: int) -> bool:
    """Or one that may turn out empty, once its quotes or wide spaces are gone."""
    for field in range(width):
        start, end = _cell(text, cuts, cut + field)
        if start == end or not _ZERO <= text[u(start)] < _PAST_ASCII:
            return True
    return False


@inline
def _starts_oddly(text: np.ndarray, pairs: np.ndarray, start: int) -> bool:
    word = load_word(text, start)
    if not pairs[u(ODD_STARTS + (word & 0xFFFF))]:
        return False
    word >>= 8 * (word & 0xFF == QUOTE)
    return pairs[u(FIRST_PAIRS + (word & 0xFFFF))] & pairs[u(SECOND_PAIRS + (word >> 16 & 0xFFFF))] != 0


@inline
def _ends_oddly(text: np.ndarray, pairs: np.ndarray, end: int) -> bool:
    word = load_word(text, end - 8)
    if not pairs[u(ODD_ENDS + (word >> 48 & 0xFFFF))]:
        return False
    found = 0  # "tota" or the end of 计, in one of the places that a totals word could leave it
    for shift in range(0, 40, 8):
        found |= (word >> shift & 0xDFDFDFDF == 0x41544F54) | (word >> shift + 16 & 0xFFFF == 0xA1AE)
    return found != 0


@inline
def _has_even_rows(text: np.ndarray, kinds: np.ndarray, cuts: np.ndarray, cut: int, last: int, width: int) -> bool:
    ends, has_separators = ENDS_RECORD, False
    for byte in range(256):
        has_separators |= kinds[byte] == ENDS_CELL
    for row in range(1, (last - cut) // width + 1 if has_separators else 0):
        ends &= kinds[text[u(cuts[u(cut + row * width)])]]
    return ends != 0


@apart
def _take_ordinary(
    text: np.ndarray,
    cuts: np.ndarray,
    cut: int,
    rows: int,
    width: int,
    labels: np.ndarray,
    pairs: np.ndarray,
    records: np.ndarray,
) -> int:
    """Of some rows that all have this width, how many in a row are plainly records. Those are appended."""
    label = labels[len(labels) - 1] + 0 if len(labels) else 0
    watch_ends = len(labels) > 0 and width > 1
    for row in range(rows):
        if (
            _starts_oddly(text, pairs, cuts[u(cut)] + 1)
            or (watch_ends and _ends_oddly(text, pairs, cuts[u(cut + 1)] + 0))
            or (label and _starts_oddly(text, pairs, cuts[u(cut + label)] + 1))
        ):
            return row
        for other in range(1, len(labels) - 1):
            if _starts_oddly(text, pairs, cuts[u(cut + labels[u(other)])] + 1):
                return row
        records[u(row)] = cut
        cut += width
    return rows


@inline
def _has_word(text: np.ndarray, start: int, words: np.ndarray, bounds: np.ndarray, word: int) -> bool:
    """Whether that lower-case word stands at `start`, in any ASCII letter case."""
    at = bounds[u(word)] + 0
    for offset in range(bounds[u(word + 1)] - at):
        byte = text[u(start + offset)] + 0
        if (byte + 32 if 65 <= byte <= 90 else byte) != words[u(at + offset)]:
            return False
    return True


@apart
def _may_say_total(
    text: np.ndarray,
    cuts: np.ndarray,
    cut: int,
    ends: bool,
    pairs: np.ndarray,
    words: np.ndarray,
    bounds: np.ndarray,
    stems: int,
) -> bool:
    """Whether a cell starts with one of the stems, as a whole word, or, if `ends`, may end in a totals word."""
    start, end = _cell(text, cuts, cut)
    if ends and _ends_oddly(text, pairs, end):
        return True
    start += text[u(start)] < _FIRST_LETTER  # a quote of another kind
    while start < end and (load_word(text, start) & 0xFFFF == _NO_BREAK_SPACE or text[u(start)] == SPACE):
        start += 1 + (text[u(start)] != SPACE)
    for word in range(stems if _starts_oddly(text, pairs, start) else 0):
        after = start + bounds[u(word + 1)] - bounds[u(word)]
        is_whole = after == end or (after < end and not _FIRST_LETTER <= text[u(after)] & 0xDF <= _LAST_LETTER)
        if is_whole and _has_word(text, start, words, bounds, word):
            return True
    return False


@apart
def _is_header(
    text: np.ndarray, cuts: np.ndarray, first: int, words: np.ndarray, bounds: np.ndarray, stems: int
) -> bool:
    for word in range(stems, len(bounds) - 1):
        start, end = _cell(text, cuts, first + word - stems)
        if end - start != bounds[u(word + 1)] - bounds[u(word)] or not _has_word(text, start, words, bounds, word):
            return False
    return True


@kernel(BYTES, BYTES, INDEXES, INT, INT, INT, INT, INT, INT, INT, FLAG, BYTES, INDEXES, BYTES, BYTES, INDEXES, INT,
        INT, INDEXES_OUT, INT, INDEXES_OUT, INT)  # fmt: skip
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
    longest: int,
    many: bool,
    comment: np.ndarray,
    labels: np.ndarray,
    pairs: np.ndarray,
    words: np.ndarray,
    bounds: np.ndarray,
    stems: int,
    sure_stems: int,
    records: np.ndarray,
    count: int,
    listed: np.ndarray,
    listed_count: int,
) -> tuple[int, int, int]:
    """Append the first cut of each record that starts before `stop`, from `cut` on, and list the odd rows.

    The text has `lines` line ends. `labels` are the fields in which a totals word counts beside the first filled
    one. `words` holds the stems of totals words and then the header's cells, between `bounds`. Only the first
    `sure_stems` count in a record without an empty cell.
    Of `pairs`, ODD_STARTS marks how a blank cell, a comment or such a word may start, and ODD_ENDS how one may end. The
    other two have bits for a cell's first and second pair, past any quote, and share one only for such a start.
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
        if width == widest and longest <= widest:
            rows = (last - cut) // width if even else 1
            taken = _take_ordinary(text, cuts, cut, rows, width, labels, pairs, records[count:])
            if taken:
                cut, count = cut + taken * width, count + taken
                continue

        first_filled, filled = _filled_fields(text, cuts, cut, width)
        labelled = False
        if len(comment) and starts_with(text, cuts[u(cut)] + 1, comment):
            kind = COMMENT
        elif not filled:
            kind = BLANK
        elif filled == len(bounds) - 1 - stems and _is_header(text, cuts, cut, words, bounds, stems):
            kind = HEADER
        else:
            kind = LONG if width > longest > 0 else SHORT if filled < widest <= width < longest else RECORD
            kind = kind if width >= narrowest and filled <= widest else WRONG_WIDTH
            some = stems if many or kind != RECORD or _has_empty_cell(text, cuts, cut, width) else sure_stems
            labelled = _may_say_total(
                text, cuts, cut + first_filled, widest > 1 and stems > 0, pairs, words, bounds, some
            )
            for field in labels:
                if not labelled and first_filled < field < filled:
                    labelled = _may_say_total(text, cuts, cut + field, False, pairs, words, bounds, sure_stems)
        if many and (labelled or kind == COMMENT):  # each cell is a row, and the rest of the line belongs to this one
            kind = WRONG_WIDTH if labelled else kind
            while text[u(cuts[u(end)])] != LF and text[u(cuts[u(end)])] != CR:
                if end == last:
                    return cut, count, listed_count
                end += 1

        if kind < BLANK:
            records[u(count)] = cut
            count += 1
        at = listed_count * LISTED_SIZE
        if kind == BLANK and at and listed[at - LISTED_SIZE + KIND] == BLANK and listed[at - LISTED_SIZE + LAST] == cut:
            listed[at - LISTED_SIZE + LAST] = end
        elif (kind != RECORD or labelled) and not (many and kind == BLANK):
            listed[at + KIND], listed[at + FIRST], listed[at + LAST] = kind, cut, end
            listed[at + FIRST_FILLED], listed[at + MAY_SAY_TOTAL] = first_filled, labelled
            listed_count += 1
        cut = end
    return cut, count, listed_count


@kernel(BYTES, BYTES, INDEXES, INDEXES_OUT, brief=True)
def move_to_ends(text: np.ndarray, kinds: np.ndarray, cuts: np.ndarray, rows: np.ndarray) -> None:
    """Turn the first cut of each row into its last."""
    for row in range(len(rows)):
        end = rows[u(row)] + 1
        while end < len(cuts) - 1 and not kinds[text[u(cuts[u(end)])]] & ENDS_RECORD:
            end += 1
        rows[u(row)] = end
