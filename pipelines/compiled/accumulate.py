"""Add values into their keys' running state. Numbers are 128 bits wide, as a low and a high word."""

from __future__ import annotations

import numpy as np

from pipelines.compiled.compiler import FLAGS, INDEXES, INT, WORDS, WORDS_OUT, inline, kernel
from pipelines.compiled.intrinsics import prefetch, u, wrapping_add

# The words of one key's state. Without extremes, it ends before MIN.
ROWS, COUNT, SUM, MIN, MAX, FULL_WIDTH = 0, 1, 2, 4, 6, 8
_WORDS_IN_CACHE = 2**17
_LOOKAHEAD = 24


@inline
def _value(lows: np.ndarray, highs: np.ndarray, valid: np.ndarray, row: int) -> tuple[int, int, int]:
    """1 and the row's two words, or three zeros where it has no value."""
    present = np.int64(valid[u(row)]) if len(valid) else 1
    low = lows[u(row)] & -present if len(lows) else 0
    return present, low, highs[u(row)] & -present if len(highs) else low >> 63


@inline
def _add(low: int, high: int, more_low: int, more_high: int) -> tuple[int, int, int]:
    """The sum's two words, and a word that is negative if it overflowed."""
    sum_low = wrapping_add(low, more_low)
    sum_high = wrapping_add(wrapping_add(high, more_high), u(sum_low) < u(low))
    return sum_low, sum_high, (high ^ sum_high) & (more_high ^ sum_high)


@inline
def _below(low: int, high: int, other_low: int, other_high: int) -> bool:
    return (high < other_high) | ((high == other_high) & (u(low) < u(other_low)))


@inline
def _widen_extremes(state: np.ndarray, at: int, first: bool, low: int, high: int) -> None:
    if first | _below(low, high, state[u(at + MIN)], state[u(at + MIN + 1)]):
        state[u(at + MIN)], state[u(at + MIN + 1)] = low, high
    if first | _below(state[u(at + MAX)], state[u(at + MAX + 1)], low, high):
        state[u(at + MAX)], state[u(at + MAX + 1)] = low, high


@kernel(INT, INDEXES, WORDS, WORDS, FLAGS, WORDS_OUT, INT)
def accumulate(
    rows: int,
    groups: np.ndarray,
    lows: np.ndarray,
    highs: np.ndarray,
    valid: np.ndarray,
    state: np.ndarray,
    width: int,
) -> bool:
    """Add each row's value into state[group * width :]. Returns whether a sum overflowed.

    An empty array stands for the simple case: one group, no values, 64-bit values, all valid.
    """
    overflow = 0
    if not len(groups):  # the one key's sum can stay in registers
        count, sum_low, sum_high = state[COUNT], state[SUM], state[SUM + 1]
        for row in range(rows):
            present, low, high = _value(lows, highs, valid, row)
            if width == FULL_WIDTH and present:
                _widen_extremes(state, 0, count == 0, low, high)
            sum_low, sum_high, wrapped = _add(sum_low, sum_high, low, high)
            count += present
            overflow |= wrapped
        state[ROWS], state[COUNT], state[SUM], state[SUM + 1] = state[ROWS] + rows, count, sum_low, sum_high
    for row in range(len(groups)):
        if len(state) > _WORDS_IN_CACHE and row + _LOOKAHEAD < rows:
            prefetch(state, groups[u(row + _LOOKAHEAD)] * width)
        at = groups[u(row)] * width
        present, low, high = _value(lows, highs, valid, row)
        if width == FULL_WIDTH and present:
            _widen_extremes(state, at, state[u(at + COUNT)] == 0, low, high)
        sum_low, sum_high, wrapped = _add(state[u(at + SUM)], state[u(at + SUM + 1)], low, high)
        state[u(at + SUM)], state[u(at + SUM + 1)] = sum_low, sum_high
        state[u(at + ROWS)] += 1
        state[u(at + COUNT)] += present
        overflow |= wrapped
    return overflow < 0
