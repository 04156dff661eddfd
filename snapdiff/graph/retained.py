"""The dominator tree with like siblings grouped, which says what keeps how much memory alive.

Objects share a group if they have one type and one holder path, and their dominators share a group. An object joins
the group above it that has its own holder path, so the hidden parts of an object count as the object, and a chain or a
tree of objects is one group. Every object is in exactly one group, so the figures of siblings add up.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from snapdiff.graph.buckets import Buckets, buckets, largest
from snapdiff.graph.dominators import dominator_tree
from snapdiff.graph.hashing import empty_table, mix_in_kernel
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.jit import kernel
from snapdiff.graph.paths import node_path
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import NONE, Ints, Mask, sum_by
from snapdiff.model.paths import HolderPath
from snapdiff.storage.schema import Root

_DEEPEST = 96


@dataclass(frozen=True, eq=False)
class RetainedTree:
    """The groups of a snapshot. What several holders share is beneath none of them, but beside or above them."""

    tree: HolderTree
    dominators: Forest  # of the objects
    group_of: Ints  # per object
    groups: Forest  # a parent has a lower number than its children
    examples: Ints  # per group, its first object
    counts: Ints  # per group, its objects without their hidden parts
    own_bytes: Ints  # per group, with the hidden parts
    retained_bytes: Ints  # per group, its own bytes and those of all groups beneath it

    @cached_property
    def object_bytes(self) -> Ints:
        """The retained size of each object."""
        return self.dominators.subtree_totals(self.tree.snapshot.sizes)

    @cached_property
    def is_noise(self) -> Mask:
        """For each group, whether only a profiler or the engine holds it. No other group is beneath such a group."""
        return np.asarray(self.tree.kind_of[self.examples] == Root.PROFILER)

    @cached_property
    def _children(self) -> Buckets:
        return buckets(self.groups.parents + 1, len(self.groups) + 1)

    def below(self, group: int) -> Ints:
        """Return the groups beneath a group, or the top ones for NONE, in no order."""
        return self._children.of(group + 1)

    def children(self, group: int, most: int = 0) -> Ints:
        """Return the `most` largest groups beneath a group, or all for 0, the largest first."""
        children = self.below(group)
        return np.asarray(children[largest(self.retained_bytes[children], most)])

    def path(self, group: int) -> HolderPath:
        tree = self.tree
        return node_path(tree.nodes, tree.node_labels, tree.labels, int(tree.node_of[self.examples[group]]))

    def type_name(self, group: int) -> str:
        snapshot = self.tree.snapshot
        return snapshot.types[int(snapshot.type_of[self.examples[group]])].name


def retained_tree(tree: HolderTree) -> RetainedTree:
    """Build the grouped dominator tree of a snapshot."""
    snapshot, dominators = tree.snapshot, dominator_tree(tree)
    group_of, parents, examples, counts = _group(
        dominators.order,
        dominators.parents,
        tree.node_of,
        tree.host,
        tree.node_kinds == Root.PROFILER,
        snapshot.type_of.astype(np.int32, copy=False),
        np.zeros(0, np.int64) if snapshot.counts is None else snapshot.counts.astype(np.int64),
        empty_table(len(snapshot)),
    )
    groups, own_bytes = Forest(parents), sum_by(group_of, snapshot.sizes, len(parents))
    return RetainedTree(
        tree, dominators, group_of, groups, examples, counts, own_bytes, groups.subtree_totals(own_bytes)
    )


@kernel
def _group(
    order: Ints, dominator: Ints, node_of: Ints, host: Ints, is_noise: Mask, type_of: Ints, weights: Ints, table: Ints
) -> tuple[Ints, Ints, Ints, Ints]:
    """The table holds, for each group above, node and type, the first object that had them."""
    group_of, parents = np.empty(len(order), np.int32), np.empty(len(order), np.int32)
    examples, counts = np.empty(len(order), np.int32), np.empty(len(order), np.int64)
    above_of, group_count, mask = np.empty(len(order), np.int32), 0, len(table) - 1
    for obj in order:
        node, above = node_of[obj], NONE
        # V8's engine dominates the whole program, which says nothing.
        if dominator[obj] != NONE and (is_noise[node] or not is_noise[node_of[dominator[obj]]]):
            above = group_of[dominator[obj]]
        group = above
        if above == NONE or node_of[examples[above]] != node:
            slot = mix_in_kernel((np.int64(above) << 32) + node, np.int64(type_of[obj])) & mask
            first = table[slot]
            while first != NONE and (
                above_of[first] != above or node_of[first] != node or type_of[first] != type_of[obj]
            ):
                slot = (slot + 1) & mask
                first = table[slot]
            if first != NONE:
                group = group_of[first]
            else:
                table[slot], above_of[obj], depth = obj, above, 0
                while group != NONE and node_of[examples[group]] != node:
                    group, depth = parents[group], depth + 1
                if group == NONE and depth >= _DEEPEST:
                    group = above
                elif group == NONE:
                    group, group_count = group_count, group_count + 1
                    parents[group], examples[group], counts[group] = above, obj, 0
        group_of[obj], example = group, examples[group]
        is_like = node_of[example] == node and type_of[example] == type_of[obj]
        if is_like and (host[obj] == obj or above == parents[group]):
            counts[group] += weights[obj] if len(weights) else 1
    return group_of, parents[:group_count].copy(), examples[:group_count].copy(), counts[:group_count].copy()
