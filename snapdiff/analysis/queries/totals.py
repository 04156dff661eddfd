"""Totals of objects by any key, and by the line that allocated them."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.series.summary import object_sites, scaled_samples
from snapdiff.graph.buckets import largest
from snapdiff.graph.grouping import pair_totals
from snapdiff.graph.holders import HolderTree
from snapdiff.model.arrays import NONE, Ints, Mask, sum_by
from snapdiff.model.query_results import Total
from snapdiff.model.stacks import site_text
from snapdiff.storage.schema import Origin

_TELLING_SHARE = 0.3


def largest_totals(keys: Ints, sizes: Ints, top: int, weights: Ints | None = None) -> list[tuple[int, int, int]]:
    """Return the `top` keys with most bytes, or all for 0, each with its count and bytes."""
    counts = np.bincount(keys, weights).astype(np.int64)
    totals = sum_by(keys, sizes, len(counts))
    present = np.flatnonzero(counts)
    ranked = present[largest(totals[present], top)]
    return list(zip(ranked.tolist(), counts[ranked].tolist(), totals[ranked].tolist(), strict=True))


def _capped(tree: HolderTree, objects: Ints, estimates: Ints, exact: Ints | None) -> Ints:
    """Scale down what samples stand for, where that is more than their holder path really has.

    An object with a buffer has two chances to be sampled, so such objects can come out at twice their number.
    """
    nodes = tree.node_of[objects]
    shares = np.bincount(tree.node_of, exact)[nodes] / np.maximum(np.bincount(nodes, estimates)[nodes], 1)
    # Rounding the running total keeps the errors of small counts from adding up.
    by_node, capped = np.argsort(nodes, kind="stable"), np.empty(len(nodes), np.int64)
    capped[by_node] = np.diff(np.rint(np.cumsum((estimates * np.minimum(shares, 1))[by_node])), prepend=0)
    return capped


class Sites:
    """The objects whose allocation site is known. Where they are a sample, their figures are scaled."""

    def __init__(self, tree: HolderTree) -> None:
        self._snapshot = snapshot = tree.snapshot
        self.of_object = object_sites(tree)
        site_of = np.zeros(0, np.int32) if self.of_object is None else self.of_object
        self._objects = np.flatnonzero(site_of != NONE)
        self._frames = site_of[self._objects]
        self._counts, self._sizes = np.ones(len(self._objects), np.int64), snapshot.sizes[self._objects]
        if scaled := scaled_samples(snapshot, self._objects):
            self._counts = _capped(tree, self._objects, scaled[0], snapshot.counts)
            self._sizes = _capped(tree, self._objects, scaled[1], snapshot.sizes)

    def text(self, frame: int) -> str | None:
        return None if frame == NONE else site_text(self._snapshot.stacks.frames[frame])

    def largest(self, top: int, among: Mask | None = None) -> list[Total]:
        """Return the sites that made most bytes. Among some of the objects, the user's own lines come first."""
        rows = slice(None) if among is None else among[self._objects]
        totals = largest_totals(self._frames[rows], self._sizes[rows], 0, self._counts[rows])
        if among is not None:
            totals.sort(key=lambda total: self._snapshot.stacks.frames[total[0]].origin != Origin.USER)
        totals = totals[: top or None]
        return [Total(site_text(self._snapshot.stacks.frames[frame]), *figures) for frame, *figures in totals]

    def main(self, group_of: Ints, group_count: int) -> Ints:
        """Return the frame that made most bytes of each group. It is NONE where that is too few to speak for it."""
        snapshot, found = self._snapshot, np.full(group_count, NONE, np.int32)
        rows = np.flatnonzero(group_of[self._objects] != NONE)
        if not len(rows):
            return found
        groups, frames, sizes = group_of[self._objects[rows]], self._frames[rows], self._sizes[rows]
        firsts, _, totals, _ = pair_totals(groups, frames, sizes, sizes).T
        # Memory outside the heap, such as a tensor's, often has no site of its own.
        on_heap = np.array([info.space == "heap" for info in snapshot.types], np.bool_)[snapshot.type_of]
        heap_bytes = sum_by(group_of + 1, snapshot.sizes * on_heap, group_count + 1)[1:]
        ranked = np.argsort(totals, kind="stable")
        ranked = firsts[ranked[totals[ranked] >= _TELLING_SHARE * heap_bytes[groups[firsts[ranked]]]]]
        found[groups[ranked]] = frames[ranked]  # the largest is written last
        return found
