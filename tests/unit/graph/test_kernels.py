import networkx as nx
import numpy as np
import pytest

from snapdiff.graph.dominators import dominators
from snapdiff.graph.grouping import pair_totals
from snapdiff.graph.hashing import Index, factorize
from snapdiff.model.paths import path_of
from snapdiff.storage.schema import Label


@pytest.mark.parametrize("seed", range(20))
def test_dominators_agree_with_networkx(seed):
    count, random = 300, np.random.default_rng(seed)
    spanning = [(int(random.integers(max(0, n - 5), n)), n) for n in range(3, count)]
    edges = sorted([*spanning, *map(tuple, random.integers(count, size=(10 * seed, 2)).tolist())])
    roots = [0, 1, 2]

    found = dominators(count, *np.array(edges).T, np.array(roots)).parents

    expected = nx.immediate_dominators(nx.DiGraph([*edges, *((-1, root) for root in roots)]), -1)
    assert found.tolist() == [expected[n] for n in range(count)]


def test_keys_are_numbered_in_order_of_appearance():
    numbers, firsts = factorize(np.array([70, -3, 70, 2**40, -3]))
    assert (numbers.tolist(), firsts.tolist()) == ([0, 1, 0, 2, 1], [0, 1, 3])


def test_index_finds_what_is_there_and_nothing_else():
    addresses = 16 * np.random.default_rng(0).permutation(50_000)
    assert Index(addresses).find(addresses).tolist() == list(range(50_000))
    assert set(Index(addresses).find(addresses + 8).tolist()) == {-1}


def test_repeated_steps_are_written_once():
    steps = ["app", *[".a", ".b"] * 500, ".a", "[*]", "[*]"]
    assert str(path_of([Label(step) for step in steps])) == "app(.a.b)*.a[*][*]"


def test_pairs_are_totalled_however_many_there_are():
    first, second, sizes = np.random.default_rng(0).integers(-1, 60, size=(3, 20_000))
    numbers, firsts = factorize(first * 100 + second)
    expected = [firsts, np.bincount(numbers), np.bincount(numbers, sizes), np.bincount(numbers, 2 * sizes)]
    assert np.array_equal(pair_totals(first, second, sizes, 2 * sizes).T, expected)
