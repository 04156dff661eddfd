"""Finds the other references to some objects, besides those that the holder tree followed."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.routes import Link, claimed_route, from_waiting_call
from snapdiff.graph.hashing import factorize, mix, pair
from snapdiff.graph.holders import HolderTree
from snapdiff.model.arrays import NONE, Ints, Mask
from snapdiff.model.paths import HolderPath, path_of
from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import Ref, Root

_MOST_BUNDLES = 2000


class Referrers(NamedTuple):
    """The references with one label from one node to another."""

    source_node: int
    target_node: int
    label: int
    distinct_targets: int
    source: int  # one of them, as an example
    target: int
    holds: bool
    then: tuple[int, ...] = ()  # further labels, if they lead to a container of the objects in question

    def may_be_of_one(self, snapshot: Snapshot) -> bool:
        """Return whether the example's source has enough references to make all of these alone."""
        return bool(snapshot.ref_starts[self.source + 1] - snapshot.ref_starts[self.source] >= self.distinct_targets)

    def path(self, tree: HolderTree) -> HolderPath:
        route = from_waiting_call(tree, [*claimed_route(tree, self.source), Link(self.target, tree.labels[self.label])])
        return path_of([*(link.label for link in route), *(tree.labels[label] for label in self.then)])


def referrers_of(tree: HolderTree, node_of: Ints, group_of: Ints, is_target: Mask | None = None) -> list[Referrers]:
    """Return the references into each group of objects from outside it, those with the most targets first.

    An object whose group is NONE belongs to no group.
    """
    snapshot = tree.snapshot
    refs = np.flatnonzero((group_of != NONE if is_target is None else is_target)[snapshot.ref_targets])
    sources, targets = snapshot.sources_of(refs), snapshot.ref_targets[refs]
    outside = (group_of[sources] != group_of[targets]) & (tree.objects.parents[targets] != sources)
    outside &= tree.kind_of[sources] != Root.PROFILER
    sources, targets, labels = sources[outside], targets[outside], snapshot.ref_labels[refs[outside]]
    bundles, firsts = factorize(mix(pair(node_of[sources], node_of[targets]), labels))
    distinct = np.bincount(bundles[factorize(pair(bundles, targets))[1]], minlength=len(firsts))
    holds = snapshot.label_flags[labels[firsts]] & (Ref.WEAK | Ref.LAST_RESORT) == 0
    holds &= tree.kind_of[sources[firsts]] != Root.GARBAGE
    return [
        Referrers(
            int(node_of[sources[first]]),
            int(node_of[targets[first]]),
            int(labels[first]),
            int(distinct[bundle]),
            int(sources[first]),
            int(targets[first]),
            bool(holds[bundle]),
        )
        for bundle in np.argsort(-distinct, kind="stable")[:_MOST_BUNDLES]
        for first in [firsts[bundle]]
    ]
