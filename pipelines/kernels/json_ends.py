"""Finds where JSON records end if they are not lines: in an array, indented, or run together.

Buffers have MARGIN readable bytes after their text.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import BYTES, FLAG, INDEXES_OUT, INT, kernel
from pipelines.kernels.cuts import QUOTE, escaped_bits, live_bits
from pipelines.kernels.intrinsics import lowest_bit, matches, u, wrapping_add
from pipelines.kernels.json_tokens import CLOSE, CLOSE_LIST, COMMA, OPEN, OPEN_LIST


@kernel(BYTES, INT, FLAG, INDEXES_OUT)
def find_ends(text: np.ndarray, end: int, in_array: bool, ends: np.ndarray) -> tuple[int, bool]:
    """Where each whole record of text[:end] ends, by brackets alone. Gives their count, and whether the array ends."""
    count = depth = in_string = escapes_next = 0
    for base in range(0, end, 64):
        escaped, escapes_next = escaped_bits(text, base, escapes_next)
        strings = matches(text, base, (QUOTE,)) & ~escaped
        for shift in (1, 2, 4, 8, 16, 32):  # each quote flips all the bits above it
            strings ^= strings << shift
        strings ^= in_string
        in_string, outside = strings >> 63, ~strings & live_bits(base, end)
        opens = matches(text, base, (OPEN, OPEN_LIST)) & outside
        closes = matches(text, base, (CLOSE, CLOSE_LIST)) & outside
        commas = matches(text, base, (COMMA,)) & outside if in_array else 0
        marks = opens | closes | commas if closes or depth <= 0 else opens
        while marks:
            bit = lowest_bit(marks)
            marks &= wrapping_add(marks, -1)
            depth += (opens >> bit & 1) - (closes >> bit & 1)
            ends[u(count)] = base + bit + (not in_array)
            if in_array and depth < 0:
                return count + 1, True
            count += (depth <= 0) & ((commas if in_array else closes) >> bit & 1)
            depth = max(depth, 0)  # a stray bracket is one bad record, and no more
    return count, False
