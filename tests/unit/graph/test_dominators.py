"""The dominator tree, checked against networkx."""

import networkx as nx
import numpy as np
import pytest

from snapdiff.graph.dominators import dominators


@pytest.mark.parametrize("seed", range(20))
def test_dominators_agree_with_networkx(seed):
    count, random = 300, np.random.default_rng(seed)
    spanning = [(int(random.integers(max(0, n - 5), n)), n) for n in range(3, count)]
    edges = sorted([*spanning, *map(tuple, random.integers(count, size=(10 * seed, 2)).tolist())])
    roots = [0, 1, 2]

    found = dominators(count, *np.array(edges).T, np.array(roots)).parents

    expected = nx.immediate_dominators(nx.DiGraph([*edges, *((-1, root) for root in roots)]), -1)
    assert found.tolist() == [expected[n] for n in range(count)]
