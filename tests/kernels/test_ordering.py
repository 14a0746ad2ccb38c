"""The kernels that sort, select and count, beside NumPy and Python."""

import random
from collections import Counter

import numpy as np
import pytest

from pipelines.kernels import arrays, by_group, sorting

SIZES = [0, 1, 2, 12, 13, 500, 40_000]


def word_sets(size):
    chance = np.random.default_rng(size)
    yield chance.integers(-(2**63), 2**63 - 1, size, endpoint=True)
    yield chance.integers(-3, 3, size)
    yield chance.choice([-(2**63), 2**63 - 1, 0], size)
    yield np.arange(size)[::-1] << 40
    yield 1 << chance.integers(0, 63, size)


@pytest.mark.parametrize("size", SIZES)
def test_words_rank_as_in_numpy(size):
    for words in word_sets(size):
        different, ranks = np.unique(words, return_inverse=True)
        found = sorting.rank_words(words.copy())
        assert found.words.tolist() == words[found.firsts].tolist() == different.tolist()
        assert found.ranks.tolist() == ranks.tolist()


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("start", [b"", b"id", b"https://example.org/a/long/shared/path/"])
def test_texts_rank_by_their_bytes(size, start):
    chance = random.Random(size)
    texts = [start + bytes(chance.choices(b"\0\0a\xff", k=chance.choice([0, 1, 6, 7, 8, 15]))) for _ in range(size)]
    text = np.frombuffer(b"".join(texts) + b"z" * 8, np.uint8)
    found, different = sorting.rank_texts(text, np.cumsum([0, *map(len, texts)])), sorted(set(texts))
    assert [texts[row] for row in found.firsts] == different
    assert [different[rank] for rank in found.ranks] == texts


@pytest.mark.parametrize(("size", "count"), [(1, 1), (9, 20), (3000, 2), (20_000, 1500)])
@pytest.mark.parametrize("weighted", [False, True])
def test_each_group_is_counted_and_selected_from(size, count, weighted):
    chance = np.random.default_rng(size)
    groups, times = chance.integers(0, count, size, np.int32), chance.integers(1, 2 + 3 * weighted, size)
    for words in word_sets(size):
        own = [np.sort(np.repeat(words[groups == g], times[groups == g])).tolist() for g in range(count)]

        def dealt(words=words):
            return *by_group.dealt(groups, count, words), by_group.dealt(groups, count, times)[1][: size * weighted]

        starts, in_order, weights = dealt()
        filled = [values for values in own if values]
        positions, (lows, highs) = chance.integers(0, list(map(len, filled))), np.empty((2, len(filled)), np.int64)
        by_group.select(in_order, weights, starts, positions, lows, highs)
        for values, at, low, high in zip(filled, positions, lows, highs, strict=True):
            assert values[at : at + 2] == [low, high][: len(values) - at]

        starts, in_order, weights = dealt()
        by_group.count_repeats(in_order, weights, starts, np.zeros(4 * size, np.int32), counts := np.empty_like(words))
        for values, start, end in zip(own, starts, starts[1:], strict=False):
            assert sorted(zip(in_order[start:end], counts[start:end], strict=True)) == sorted(Counter(values).items())


def test_a_code_beyond_its_dictionary_is_never_followed():
    for code in (-1, 3):
        with pytest.raises(IndexError):
            arrays.recoded(np.arange(3, dtype=np.int32), np.array([code], np.int32))
