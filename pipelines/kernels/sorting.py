"""Ranks words or texts by a radix sort that starts from the top bits.

The rows are split into ever shorter runs, from left to right, until all in a run are equal. A text is sorted seven
bytes at a time: those and the count of what is left make a word, and the next seven are fetched only for ties.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from pipelines.kernels.compiler import BYTES, INDEXES_OUT, WORDS, WORDS_OUT, apart, inline, kernel
from pipelines.kernels.intrinsics import (
    bit_length,
    load_word,
    lowest_bit,
    prefetch,
    reversed_bytes,
    shift_down,
    u,
    wrapping_add,
)

_FEW_ROWS = 12
_MOST_BITS = 11
_STEP, _MORE = 7, 8


class Ranks(NamedTuple):
    """As numpy.unique gives them."""

    words: np.ndarray  # the different ones, in order
    firsts: np.ndarray  # a row for each
    ranks: np.ndarray  # each row's place among them


def rank_words(words: np.ndarray) -> Ranks:
    """It uses up `words`."""
    return _ranked(words, np.zeros(0, np.uint8), np.zeros(0, np.int64))


def rank_texts(text: np.ndarray, offsets: np.ndarray) -> Ranks:
    """Of each text[offsets[i] : offsets[i + 1]]. Eight readable bytes follow the last."""
    return _ranked(np.full(len(offsets) - 1, _MORE, np.int64), text, offsets)


def _ranked(words: np.ndarray, text: np.ndarray, offsets: np.ndarray) -> Ranks:
    rows, ranks = np.arange(len(words), dtype=np.int32), np.empty(len(words), np.int32)
    spares = np.empty_like(words), np.empty_like(rows), np.empty(2**_MOST_BITS, np.int32)
    count = sort_runs(words, rows, np.zeros(len(words) + 1, np.int32), *spares, text, offsets, ranks)
    return Ranks(words[:count], rows[:count], ranks)


@inline
def _shared_bytes(text: np.ndarray, offsets: np.ndarray) -> int:
    """How many of the first eight are the same in all texts."""
    different, shortest = 0, 8
    for row in range(len(offsets) - 1):
        different |= load_word(text, offsets[u(row)]) ^ load_word(text, 0)
        shortest = min(shortest, offsets[u(row + 1)] - offsets[u(row)])
    return min(shortest, lowest_bit(different) >> 3)


@inline
def _fetch(words: np.ndarray, rows: np.ndarray, text: np.ndarray, offsets: np.ndarray, skipped: int) -> None:
    for at in range(len(words)):
        if at + 16 < len(words):
            prefetch(offsets, rows[u(at + 16)])
            prefetch(text, offsets[u(rows[u(at + 8)])] + skipped)
        start = offsets[u(rows[u(at)])] + skipped
        left = min(offsets[u(rows[u(at)] + 1)] - start, _MORE)
        first_bytes = reversed_bytes(load_word(text, start)) & ~shift_down(-1, 8 * min(left, _STEP))
        words[u(at)] = (first_bytes | left) ^ -1 << 63


@inline
def _insertion_sort(words: np.ndarray, rows: np.ndarray, marks: np.ndarray) -> None:
    for done in range(1, len(words)):
        word, row, at = words[u(done)], rows[u(done)], done
        while at and words[u(at - 1)] > word:
            words[u(at)], rows[u(at)] = words[u(at - 1)], rows[u(at - 1)]
            at -= 1
        words[u(at)], rows[u(at)] = word, row
    for at in range(1, len(words)):
        marks[u(at)] = marks[0] * (words[u(at)] != words[u(at - 1)])


@apart
def _split(
    words: np.ndarray,
    rows: np.ndarray,
    marks: np.ndarray,
    least: int,
    most: int,
    spare_words: np.ndarray,
    spare_rows: np.ndarray,
    counts: np.ndarray,
) -> None:
    """By the top bits of each word's distance from the least."""
    origin = wrapping_add(~least, 1)
    shift = max(0, bit_length(wrapping_add(most, origin)) - min(_MOST_BITS, bit_length(len(words))))
    parts = shift_down(wrapping_add(most, origin), shift) + 1
    counts[:parts] = 0
    for at in range(len(words)):
        spare_words[u(at)], spare_rows[u(at)] = words[u(at)], rows[u(at)]
        counts[u(shift_down(wrapping_add(words[u(at)], origin), shift))] += 1
    start, mark = 0, marks[0]
    for part in range(parts):  # the last has a row, so an empty one starts where another does
        marks[u(start)] = mark
        counts[u(part)], start = start, start + counts[u(part)]
    for at in range(len(words)):
        part = shift_down(wrapping_add(spare_words[u(at)], origin), shift)
        to = counts[u(part)]
        words[u(to)], rows[u(to)], counts[u(part)] = spare_words[u(at)], spare_rows[u(at)], to + 1


@kernel(WORDS_OUT, INDEXES_OUT, INDEXES_OUT, WORDS_OUT, INDEXES_OUT, INDEXES_OUT, BYTES, WORDS, INDEXES_OUT)
def sort_runs(
    words: np.ndarray,
    rows: np.ndarray,
    marks: np.ndarray,
    spare_words: np.ndarray,
    spare_rows: np.ndarray,
    counts: np.ndarray,
    text: np.ndarray,
    offsets: np.ndarray,
    ranks: np.ndarray,
) -> int:
    """Leave the different words and a row for each at the front, and return how many they are.

    Where a run starts, `marks` has 1 more than the bytes of its texts that have been fetched.
    """
    start = count = 0
    marks[0] = marks[len(words)] = 1 + (_shared_bytes(text, offsets) if len(offsets) > 1 else 0)
    while start < len(words):
        end, least, most = start + 1, words[u(start)], words[u(start)]
        while not marks[u(end)]:
            end, least, most = end + 1, min(least, words[u(end)]), max(most, words[u(end)])
        if least == most and len(offsets) and least & 0xFF == _MORE and end - start > 1:
            _fetch(words[start:end], rows[start:end], text, offsets, marks[u(start)] - 1)
            marks[u(start)] += _STEP
        elif least == most:
            for at in range(start, end):
                ranks[u(rows[u(at)])] = count
            words[u(count)], rows[u(count)] = least, rows[u(start)]
            start, count = end, count + 1
        elif end - start <= _FEW_ROWS:
            _insertion_sort(words[start:end], rows[start:end], marks[start:])
        else:
            _split(words[start:end], rows[start:end], marks[start:], least, most, spare_words, spare_rows, counts)
    return count
