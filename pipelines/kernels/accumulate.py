"""Add values into their keys' running state. Sums are 128 bits wide, as a low and a high word."""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from pipelines.kernels.compiler import BYTES, FLAGS, INDEXES, INT, WORDS, WORDS_OUT, inline, kernel
from pipelines.kernels.intrinsics import add_with_carry, prefetch, u

# The words of one key's state. Without extremes, it ends before MIN.
ROWS, ABSENT, SUM, SUM_HIGH, MIN, MAX, MIN_HIGH, MAX_HIGH, FULL_WIDTH = range(9)
_LOOKAHEAD = 24


class Shape(NamedTuple):
    """What a kernel is given, and what it keeps. It does not read the arrays that it has no use for."""

    group_bytes: int  # 0 for the one group of a job with no keys
    value_words: int
    masked: bool
    extremes: bool
    beyond_cache: bool


@inline
def _below(low: int, high: int, other_low: int, other_high: int) -> bool:
    return (high < other_high) | ((high == other_high) & (u(low) < u(other_low)))


@inline
def _widen_extremes(state: np.ndarray, at: int, first: bool, low: int, high: int, wide: bool) -> None:
    """The high words are kept only for wide values."""
    least, most = state[u(at + MIN)], state[u(at + MAX)]
    lower = first | (_below(low, high, least, state[u(at + MIN_HIGH)]) if wide else low < least)
    higher = first | (_below(most, state[u(at + MAX_HIGH)], low, high) if wide else most < low)
    state[u(at + MIN)], state[u(at + MAX)] = low if lower else least, low if higher else most
    if wide and lower:
        state[u(at + MIN_HIGH)] = high
    if wide and higher:
        state[u(at + MAX_HIGH)] = high


@functools.cache
def adder(shape: Shape) -> Any:
    group_bytes, value_words, masked, extremes, beyond_cache = shape
    width, wide = FULL_WIDTH if extremes else MIN, value_words == 2

    @kernel(INT, BYTES if group_bytes == 1 else INDEXES, WORDS, WORDS, FLAGS, WORDS_OUT)
    def accumulate(
        rows: int, groups: np.ndarray, lows: np.ndarray, highs: np.ndarray, valid: np.ndarray, state: np.ndarray
    ) -> bool:
        """Add each row's value into state[group * width :]. Returns whether a sum overflowed."""
        overflow = at = lower = upper = 0
        seen, absent, total, total_high = state[ROWS], state[ABSENT], state[SUM], state[SUM_HIGH]
        for row in range(rows):
            if group_bytes:  # one group's state stays in registers
                if beyond_cache and row + _LOOKAHEAD < rows:
                    prefetch(state, groups[u(row + _LOOKAHEAD)] * width)
                at = groups[u(row)] * width
                seen, absent = state[u(at + ROWS)], state[u(at + ABSENT)]
                total, total_high = state[u(at + SUM)], state[u(at + SUM_HIGH)]
            present = np.int64(valid[u(row)]) if masked else 1
            if value_words:
                low = lows[u(row)] & -present
                high = highs[u(row)] & -present if wide else low >> 63
                if extremes and present:
                    _widen_extremes(state, at, seen == absent, low, high, wide)
                before = total_high
                if group_bytes or wide:
                    total, total_high = add_with_carry(total, total_high, low, high)
                else:  # halves need no carry, so many are added at once
                    lower, upper = lower + (low & 0xFFFFFFFF), upper + (low >> 32)
                overflow |= (before ^ total_high) & (high ^ total_high) if wide else 0
            seen, absent = seen + 1, absent + 1 - present
            if group_bytes:
                state[u(at + ROWS)], state[u(at + SUM)], state[u(at + SUM_HIGH)] = seen, total, total_high
                if masked:
                    state[u(at + ABSENT)] = absent
        if not group_bytes:
            total, total_high = add_with_carry(total, total_high, lower, 0)
            total, total_high = add_with_carry(total, total_high, upper << 32, upper >> 32)
            state[ROWS], state[ABSENT], state[SUM], state[SUM_HIGH] = seen, absent, total, total_high
        return overflow < 0

    return accumulate
