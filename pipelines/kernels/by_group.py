"""Work on all the values of a group at once. Group g has words[starts[g] : starts[g + 1]].

Each word stands for `times` values, or for one where `times` is empty.
"""

from __future__ import annotations

import numpy as np

from pipelines.kernels.accumulate import count
from pipelines.kernels.compiler import INDEXES, INDEXES_OUT, INT, WORDS, WORDS_OUT, inline, kernel
from pipelines.kernels.intrinsics import bit_length, shift_down, u
from pipelines.kernels.pairs import mixed

_MOST_PILES, _ROUGH_PILES = 2**10, 2**8
_GREATEST = 2**63 - 1


def dealt(groups: np.ndarray, size: int, words: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The `starts` of `size` groups, and the words in the order of their groups."""
    starts = np.zeros(size + 1, np.int64)
    count(groups, starts[1:])
    starts.cumsum(out=starts)
    if size > _MOST_PILES:  # so many places at once would not stay in the processor's cache
        shift, rough = (size // _ROUGH_PILES).bit_length(), (np.empty_like(groups), np.empty_like(words))
        deal(groups, words, shift, starts[:: 2**shift].copy(), *rough)
        groups, words = rough
    deal(groups, words, 0, starts.copy(), np.zeros(0, np.int32), in_order := np.empty_like(words))
    return starts, in_order


@kernel(INDEXES, WORDS, INT, WORDS_OUT, INDEXES_OUT, WORDS_OUT)
def deal(
    groups: np.ndarray, words: np.ndarray, shift: int, cursors: np.ndarray, to_groups: np.ndarray, to_words: np.ndarray
) -> None:
    """Put each word, and its group unless `to_groups` is empty, at cursors[group >> shift], which moves on."""
    for row in range(len(groups)):
        group = groups[u(row)]
        at = cursors[u(group >> shift)]
        to_words[u(at)], cursors[u(group >> shift)] = words[u(row)], at + 1
        if len(to_groups):
            to_groups[u(at)] = group


@kernel(WORDS_OUT, WORDS, WORDS_OUT, INDEXES_OUT, WORDS_OUT)
def count_repeats(
    words: np.ndarray, times: np.ndarray, starts: np.ndarray, slots: np.ndarray, counts: np.ndarray
) -> None:
    """Leave each group's different words at the front, with their `counts` and new `starts`.

    `slots` are zeros, four for each word of the largest group. They hold a place + 1, so an earlier group's are stale.
    """
    free = end = 0
    for group in range(len(starts) - 1):
        start, end, first = end, starts[u(group + 1)], free
        bits, least, most = bit_length(end - start) + 1, _GREATEST, -_GREATEST
        for row in range(start, end):
            least, most = min(least, words[u(row)]), max(most, words[u(row)])
        are_close = u(most) - u(least) < u(min(len(slots), 16 << bits))  # then each has a slot of its own
        for row in range(start, end):
            word = words[u(row)]
            slot = word - least if are_close else shift_down(mixed(word, 0), 64 - bits)
            while not are_close and slots[u(slot)] > first and words[u(slots[u(slot)] - 1)] != word:
                slot = (slot + 1) & ((1 << bits) - 1)
            if slots[u(slot)] <= first:
                words[u(free)], counts[u(free)], slots[u(slot)], free = word, 0, free + 1, free + 1
            counts[u(slots[u(slot)] - 1)] += times[u(row)] if len(times) else 1
        starts[u(group + 1)] = free


@inline
def _pivot(words: np.ndarray, seed: int) -> int:
    """The middle one of three that are picked by chance."""
    size, chance = len(words), mixed(seed, len(words))
    a = words[u((shift_down(chance, 44) * size) >> 20)]
    b = words[u(((chance >> 24 & 0xFFFFF) * size) >> 20)]
    c = words[u(((chance >> 4 & 0xFFFFF) * size) >> 20)]
    return max(min(a, b), min(max(a, b), c))


@inline
def _select(words: np.ndarray, times: np.ndarray, position: int, weighted: bool) -> tuple[int, int]:
    """Quickselect. Its loops have no branches, and keep the part that is left at the front."""
    size, above = len(words), _GREATEST
    while True:
        pivot, less, up_to = _pivot(words[:size], position), 0, 0
        for at in range(size):
            weight = times[u(at)] if weighted else 1
            less += weight if words[u(at)] < pivot else 0
            up_to += weight if words[u(at)] <= pivot else 0
        if less <= position < up_to:
            for at in range(size if position + 1 == up_to else 0):
                above = min(above, words[u(at)] if words[u(at)] > pivot else _GREATEST)
            return pivot, above if position + 1 == up_to else pivot
        flip, kept = 0 if position < less else -1, 0  # flipped bits compare the other way
        position, above = (position - up_to, above) if flip else (position, pivot)
        for at in range(size):
            word = words[u(kept)] = words[u(at)]
            if weighted:
                times[u(kept)] = times[u(at)]
            kept += word ^ flip < pivot ^ flip
        size = kept


@kernel(WORDS_OUT, WORDS_OUT, WORDS, WORDS, WORDS_OUT, WORDS_OUT)
def select(
    words: np.ndarray, times: np.ndarray, starts: np.ndarray, positions: np.ndarray, lows: np.ndarray, highs: np.ndarray
) -> None:
    """For each group that has words, the one at its position among the sorted values, and the next. It uses them up."""
    found = 0
    for group in range(len(starts) - 1):
        start, end = starts[u(group)], starts[u(group + 1)]
        if start < end:
            if len(times):  # a constant leaves the loops without a branch
                lows[u(found)], highs[u(found)] = _select(words[start:end], times[start:], positions[u(found)], True)
            else:
                lows[u(found)], highs[u(found)] = _select(words[start:end], times, positions[u(found)], False)
            found += 1
