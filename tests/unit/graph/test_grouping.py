"""Totals by group."""

import numpy as np

from snapdiff.graph.grouping import number_pairs, pair_totals
from snapdiff.graph.hashing import factorize


def test_pairs_are_totalled_however_many_there_are():
    first, second, sizes = np.random.default_rng(0).integers(-1, 60, size=(3, 20_000))
    numbers, firsts = factorize(first * 100 + second)
    expected = [firsts, np.bincount(numbers), np.bincount(numbers, sizes), np.bincount(numbers, 2 * sizes)]
    assert np.array_equal(pair_totals(first, second, sizes, 2 * sizes).T, expected)
    assert np.array_equal(number_pairs(first, second)[0], numbers)
