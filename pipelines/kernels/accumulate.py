"""Fold values into their groups' running state. `groups[row]` says whose each value is."""

from __future__ import annotations

import numpy as np

from pipelines.kernels.compiler import FLAG, INDEXES, INT, WORDS, WORDS_OUT, inline, kernel
from pipelines.kernels.intrinsics import prefetch, shift_down, u, wrapping_add

LANE_BITS = 32
LANE = 2**LANE_BITS - 1
_LOOKAHEAD = 24
_WORDS_IN_CACHE = 2**16


@kernel(INDEXES, WORDS_OUT)
def count(groups: np.ndarray, counts: np.ndarray) -> None:
    """counts[group] += 1"""
    for row in range(len(groups)):
        counts[u(groups[u(row)])] += 1


@kernel(INDEXES, WORDS, WORDS_OUT, WORDS_OUT, WORDS_OUT)
def add(groups: np.ndarray, values: np.ndarray, sums: np.ndarray, carries: np.ndarray, counts: np.ndarray) -> None:
    """sums[group] + carries[group] * 2**64 grows by each value. Unless `counts` is empty, it also does `count`."""
    counting, ahead = len(counts) > 0, len(groups) - _LOOKAHEAD if len(sums) > _WORDS_IN_CACHE else 0
    for row in range(len(groups)):
        if row < ahead:
            prefetch(sums, groups[u(row + _LOOKAHEAD)])
            prefetch(counts, groups[u(row + _LOOKAHEAD)])
        group, value = u(groups[u(row)]), values[u(row)]
        before = sums[group]
        sums[group] = after = wrapping_add(before, value)
        if (before ^ after) & (value ^ after) < 0:
            carries[group] += 1 if value > 0 else -1
        if counting:
            counts[group] += 1


@kernel(WORDS)
def halves(values: np.ndarray) -> tuple[int, int]:
    """sum(values) as lower + upper * 2**32. Halves need no carry, so many are added at once."""
    lower = upper = 0
    for row in range(len(values)):
        lower, upper = lower + (values[u(row)] & LANE), upper + (values[u(row)] >> LANE_BITS)
    return lower, upper


@kernel(INDEXES, WORDS, WORDS_OUT)
def widen(groups: np.ndarray, values: np.ndarray, ends: np.ndarray) -> None:
    """A group's two `ends` are the unsigned distances of its least value from the top of the 64-bit range, and of
    its greatest from the bottom. Both only grow, and both are 0 only before its first value."""
    ahead = len(groups) - _LOOKAHEAD if len(ends) > _WORDS_IN_CACHE else 0
    for row in range(len(groups)):
        if row < ahead:
            prefetch(ends, 2 * groups[u(row + _LOOKAHEAD)])
        at, above = 2 * groups[u(row)], values[u(row)] ^ (-1 << 63)
        ends[u(at)] = max(u(ends[u(at)]), u(~above))
        ends[u(at + 1)] = max(u(ends[u(at + 1)]), u(above))


@inline
def _exponent(bits: int) -> int:
    """Of a float's last place."""
    return max(1, (bits >> 52) & 0x7FF) - 1075


@kernel(WORDS)
def exponent_range(floats: np.ndarray) -> tuple[int, int]:
    """The least and greatest exponent of the last places of some floats, given as bits. Zeros have none."""
    least, most = np.int32(0x7FF), np.int32(0)
    for row in range(len(floats)):
        exponent = np.int32((floats[u(row)] >> 52) & 0x7FF)
        least, most = min(least, exponent if floats[u(row)] << 1 else np.int32(0x7FF)), max(most, exponent)
    return _exponent(np.int64(min(least, most)) << 52), _exponent(np.int64(most) << 52)


@inline
def _add_shifted(lanes: np.ndarray, at: int, digits: int, place: int, sign: int) -> None:
    """Add sign * digits * 2**place to the lanes from `at` on."""
    at, shift = at + (place >> 5), place & 31
    upper = shift_down(digits, LANE_BITS - shift)
    lanes[u(at)] += sign * ((digits << shift) & LANE)
    lanes[u(at + 1)] += sign * (upper & LANE)
    lanes[u(at + 2)] += sign * (upper >> LANE_BITS)


@kernel(INDEXES, WORDS, FLAG, INT, INT, WORDS_OUT)
def add_floats(groups: np.ndarray, floats: np.ndarray, squared: bool, base: int, width: int, lanes: np.ndarray) -> None:
    """Add each float, or its square, without rounding: Neal's small superaccumulator.

    A group has `width` lanes, and lane i counts units of 2**(base + 32 * i). None overflows within 2**30 values.
    """
    ahead = len(groups) - _LOOKAHEAD if len(lanes) > _WORDS_IN_CACHE else 0
    for row in range(len(groups)):
        if row < ahead:
            prefetch(lanes, width * groups[u(row + _LOOKAHEAD)])
        at, bits = width * groups[u(row)], floats[u(row)]
        digits = bits & (2**52 - 1) | np.int64((bits >> 52) & 0x7FF != 0) << 52
        if not digits:
            continue
        if squared:
            high, low, place = digits >> 27, digits & (2**27 - 1), 2 * _exponent(bits) - base
            cross = 2 * high * low
            _add_shifted(lanes, at, low * low + ((cross & (2**27 - 1)) << 27), place, 1)
            _add_shifted(lanes, at, high * high + (cross >> 27), place + 54, 1)
        else:
            _add_shifted(lanes, at, digits, _exponent(bits) - base, bits >> 63 | 1)
