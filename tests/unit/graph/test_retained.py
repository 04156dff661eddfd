"""The dominator tree with like siblings grouped."""

import numpy as np

import snapdiff
from snapdiff.graph.buckets import buckets, largest
from snapdiff.graph.holders import holder_tree
from snapdiff.graph.retained import retained_tree
from snapdiff.model.arrays import NONE
from tests.support.heaps import Heap


def outline(heap, folder):
    groups = retained_tree(holder_tree(snapdiff.load(heap.write(folder / "heap"))))

    def beneath(parent):
        return {
            (str(groups.path(group)), int(groups.counts[group]), int(groups.retained_bytes[group])): beneath(group)
            for group in groups.children(parent)
        }

    return beneath(NONE)


def test_siblings_are_grouped_and_what_two_lists_share_is_beneath_neither(tmp_path):
    heap = Heap()
    for owner in heap.add_list("owners", "Owner", 3, size=10):
        heap.add("Own", 1000, owner, ".own")
    index = heap.add("list", 20, heap.module, ".index")
    for shared in heap.add_list("shared", "Shared", 2, size=500):
        heap.refer(index, shared)

    assert outline(heap, tmp_path) == {
        ("app", 1, 4266): {
            ("app.owners", 1, 3110): {("app.owners[*]", 3, 3030): {("app.owners[*].own", 3, 3000): {}}},
            ("app.index[*]", 2, 1000): {},
            ("app.shared", 1, 72): {},
            ("app.index", 1, 20): {},
        }
    }


def test_chain_is_one_group(tmp_path):
    heap = Heap()
    link = heap.add("Link", 10, heap.module, ".head")
    for _ in range(499):
        link = heap.add("Link", 10, heap.add("Box", 1, link, ".box"), ".next")

    assert outline(heap, tmp_path) == {("app", 1, 5563): {("app.head", 500, 5499): {("app.head.box", 499, 499): {}}}}


def test_buckets_and_largest_agree_with_a_stable_sort():
    column = np.random.default_rng(0).integers(0, 20, 300)
    assert all(buckets(column, 21).of(v).tolist() == np.flatnonzero(column == v).tolist() for v in range(21))
    for most in (0, 1, 2, 40, 300, 301):
        assert largest(column, most).tolist() == np.argsort(-column, kind="stable")[: most or None].tolist()
    assert largest(np.arange(50_000), 3, np.arange(40_000)).tolist() == [39_999, 39_998, 39_997]
