"""Step 1 of the scanner: find every separator and line end outside quotes, 64 bytes at a time.

A *cut* is the position of the byte that ends a cell, so cell k lies between cuts[k] and cuts[k + 1].
Quoting is RFC 4180, with three departures:

- LF, CRLF and a lone CR all end a line. In CRLF the cut is the LF, and the CR is padding.
- A quote opens a cell only at the cell's start, after any padding. Elsewhere it is text.
- Text may follow a closing quote (`"Weird Al" Yankovic`), unless the quotes held a line break.
  That is a stray quote swallowing records, and is reported as a flaw.

The quote may be another mark or none. With escapes, a backslash makes text of the byte after it. A line that
starts with the comment mark has no quotes.

Buffers have MARGIN readable bytes after their text.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, FLAG, INDEXES_OUT, INT, apart, inline, kernel
from pipelines.kernels.intrinsics import (
    any_matches,
    count_bits,
    load_word,
    lowest_bit,
    matches,
    prefetch,
    shift_down,
    store_four,
    u,
    wrapping_add,
)

MARGIN = 128
TAB, LF, CR, SPACE, QUOTE, BACKSLASH = b'\t\n\r "\\'
BOM = 0xBFBBEF
NO_SEPARATOR, NO_QUOTE = LF, CR

# Bits of a dialect's table of byte kinds.
ENDS_CELL, ENDS_RECORD = 1, 2

# For each half of a byte's set bits, each of a word's eight bytes and each value: where four of those bits are.
_BIT_POSITIONS = np.array([([bit for bit in range(8) if byte >> bit & 1] + [0] * 8)[:8] for byte in range(256)])
_BIT_POSITIONS = np.add.outer(range(0, 64, 8), _BIT_POSITIONS).reshape(-1, 2, 4).swapaxes(0, 1).astype(np.int32).ravel()
_BIT_COUNTS = np.array([byte.bit_count() for byte in range(256)], np.uint8)


@inline
def starts_with_bom(text: np.ndarray, at: int) -> bool:
    return load_word(text, at) & 0xFFFFFF == BOM


@inline
def trim(text: np.ndarray, start: int, end: int) -> tuple[int, int]:
    while start < end and text[u(start)] <= SPACE:
        start += 1
    while start < end and text[u(end - 1)] <= SPACE:
        end -= 1
    return start, end


@inline
def unwrap(text: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """A cell without its padding and quotes."""
    start, end = trim(text, start, end)
    if end - start >= 2 and text[u(start)] == QUOTE and text[u(end - 1)] == QUOTE:
        start, end = trim(text, start + 1, end - 1)
    return start, end


@inline
def _lone_returns(text: np.ndarray, base: int, feeds: int) -> int:
    """A word's CRs that no LF follows."""
    before_feed = shift_down(feeds, 1) | (np.int64(text[u(base + 64)] == LF) << 63)
    return matches(text, base, (CR,)) & ~before_feed


@inline
def _append_bits(cuts: np.ndarray, count: int, base: int, word: int, halves: int) -> int:
    for place in range(8):
        byte = shift_down(word, 8 * place) & 0xFF
        for half in range(halves):
            store_four(cuts, count + 4 * half, _BIT_POSITIONS, 4 * (2048 * half + 256 * place + byte), base)
        count += _BIT_COUNTS[u(byte)]
    return count


@inline
def live_bits(base: int, end: int) -> int:
    return -1 if end - base >= 64 else ~(-1 << (end - base))


@inline
def lines_in(text: np.ndarray, start: int, end: int) -> int:
    lines = 0
    for base in range(start, end, 64):
        feeds = matches(text, base, (LF,))
        lines += count_bits((feeds | _lone_returns(text, base, feeds)) & live_bits(base, end))
    return lines


@kernel(BYTES, INT, INT, brief=True)
def count_lines(text: np.ndarray, start: int, end: int) -> int:
    """How many lines end in text[start:end]."""
    return lines_in(text, start, end)


@inline
def starts_with(text: np.ndarray, at: int, mark: np.ndarray) -> bool:
    size = 0
    while size < len(mark) and text[u(at + size)] == mark[u(size)]:
        size += 1
    return size == len(mark)


@apart
def escaped_bits(text: np.ndarray, base: int, first_is_escaped: int) -> tuple[int, int]:
    """The bytes of a word that a backslash escapes, and whether it escapes the first of the next word."""
    escaped, beyond = first_is_escaped, 0
    slashes = matches(text, base, (BACKSLASH,)) & ~escaped
    while slashes:
        bit = lowest_bit(slashes)
        escaped, beyond = escaped | 2 << bit, 1 if bit == 63 else 0
        slashes &= ~(3 << bit)
    return escaped, beyond


@apart
def _line_start(text: np.ndarray, at: int, searched: int, known: int) -> int:
    """Where the line that holds `at` starts, given that the one which holds `searched` starts at `known`."""
    while at > searched and text[u(at - 1)] != LF and text[u(at - 1)] != CR:
        at -= 1
    return at if at > searched else known


@apart
def _follows_padding(text: np.ndarray, kinds: np.ndarray, start: int, at: int) -> bool:
    """Whether only padding, or the BOM of a joined file, stands between `at` and its cell's start."""
    while at > start and not kinds[text[u(at - 1)]] & ENDS_CELL:
        if at - start >= 3 and starts_with_bom(text, at - 3):
            at -= 3
        elif text[u(at - 1)] <= SPACE:
            at -= 1
        else:
            return False
    return True


@apart
def _is_flaw(text: np.ndarray, kinds: np.ndarray, opened: int, closed: int, end: int) -> bool:
    after = closed + 1
    while after < end and text[u(after)] <= SPACE and not kinds[text[u(after)]] & ENDS_CELL:
        after += 1
    if after >= end or kinds[text[u(after)]] & ENDS_CELL:
        return False
    while opened < closed and text[u(opened)] != LF and text[u(opened)] != CR:
        opened += 1
    return opened < closed


@kernel(BYTES, INT, INT, BYTES, INT, FLAG, INT, FLAG, BYTES, INDEXES_OUT, INT)
def find_cuts(
    text: np.ndarray,
    start: int,
    end: int,
    kinds: np.ndarray,
    separator: int,
    blanks: bool,
    quote: int,
    escapes: bool,
    comment: np.ndarray,
    cuts: np.ndarray,
    first: int,
) -> tuple[int, int, int, bool, bool]:
    """Write start - 1 to cuts[first], and the cuts of text[start:end] after it.

    Returns the index of the last cut, the number of line ends (quoted ones too), the position of a quote that
    is still open or -1, whether the scan stopped because that quote is a flaw, and whether any line end is quoted.
    """
    cuts[first] = start - 1
    count = first + 1
    lines = quoted_ends = escaped = escapes_next = 0
    opened = doubled = -1
    searched = line_start = start
    after_gap = 1
    waiting, flawed = 0, False  # a word's cuts are written a turn later, when the processor has long known them
    for base in range(start, end + 64, 64):
        prefetch(text, base + 1024)
        live = live_bits(base, end) if base < end and not flawed else 0
        found, quotes = matches(text, base, (LF,)), 0
        if any_matches(text, base, (CR, quote)):
            found |= _lone_returns(text, base, found)
            quotes = matches(text, base, (quote,)) & live if quote != NO_QUOTE else 0
        line_ends = found & live
        lines += count_bits(line_ends)
        if separator != NO_SEPARATOR:
            found |= matches(text, base, (separator,))
        if blanks:  # a run of blanks is cut at its first byte, unless it starts a cell
            spaces = matches(text, base, (SPACE, TAB))
            gaps = spaces | found
            found |= spaces & ~(gaps << 1 | after_gap)
            after_gap = shift_down(gaps, 63)
        after_escaped = 0
        if escapes:
            after_escaped = shift_down(escaped, 63)
            escaped, escapes_next = escaped_bits(text, base, escapes_next)
            found, quotes, after_escaped = found & ~escaped, quotes & ~escaped, after_escaped | escaped << 1

        inside = -1 if opened >= 0 else 0
        while quotes:
            bit = lowest_bit(quotes)
            quotes &= wrapping_add(quotes, -1)
            at = base + bit
            if opened < 0:
                if len(comment):
                    line_start, searched = _line_start(text, at, searched, line_start), at
                    if starts_with(text, line_start, comment):
                        continue
                starts_cell = at == start or kinds[text[u(at - 1)]] or _follows_padding(text, kinds, start, at)
                if starts_cell and not after_escaped >> bit & 1:
                    opened = at
                    inside ^= -1 << bit
            elif at == doubled:
                pass
            elif text[u(at + 1)] == quote:
                doubled = at + 1
            elif kinds[text[u(at + 1)]] or not _is_flaw(text, kinds, opened, at, end):
                opened, searched = -1, at  # a line that starts inside quotes is no comment
                inside ^= -1 << bit
            else:
                flawed = True
                break

        if waiting & waiting << 1:  # only with neighbours can a byte of the word have more than four bits
            count = _append_bits(cuts, count, base - 64, waiting, 2)
        elif separator != NO_SEPARATOR or blanks or waiting & wrapping_add(waiting, -1):
            count = _append_bits(cuts, count, base - 64, waiting, 1)
        else:  # long lines leave a word one cut at most
            cuts[u(count)], count = base - 64 + lowest_bit(waiting), count + (waiting != 0)
        waiting = found & live & ~inside
        quoted_ends |= line_ends & inside
    return count - 1, lines, opened, flawed, quoted_ends != 0
