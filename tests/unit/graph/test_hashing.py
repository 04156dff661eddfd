"""The hash tables of the kernels."""

import numpy as np
import pytest

from snapdiff.graph.hashing import Index, factorize, positions_in


def test_keys_are_numbered_in_order_of_appearance():
    numbers, firsts = factorize(np.array([70, -3, 70, 2**40, -3]))
    assert (numbers.tolist(), firsts.tolist()) == ([0, 1, 0, 2, 1], [0, 1, 3])


def test_index_finds_what_is_there_and_nothing_else():
    addresses = 16 * np.random.default_rng(0).permutation(50_000)
    assert Index(addresses).find(addresses).tolist() == list(range(50_000))
    assert set(Index(addresses).find(addresses + 8).tolist()) == {-1}


@pytest.mark.parametrize("wanted_count", [0, 1, 3000])
def test_positions_are_the_first_of_each_wanted_value(wanted_count):
    random = np.random.default_rng(0)
    column, wanted = (8 * random.integers(-9000, 9000, size) for size in (20_000, wanted_count))
    assert np.array_equal(positions_in(column, wanted), Index(column).find(wanted))
    assert set(positions_in(column[:0], wanted).tolist()) <= {-1}
