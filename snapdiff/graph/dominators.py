"""Retained sizes: the bytes that would be freed with an object, because every path to them goes through it.

Dominators are found by Semi-NCA (Georgiadis, Tarjan and Werneck, "Finding Dominators in Practice", 2006), without
recursion, since real chains are millions deep.
"""

from __future__ import annotations

import numpy as np

from snapdiff.graph.holders import HolderTree
from snapdiff.graph.jit import kernel
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import NONE, Ints, starts_of
from snapdiff.storage.schema import Ref, Root


def dominator_tree(tree: HolderTree) -> Forest:
    """Return the forest in which each object is beneath its immediate dominator.

    A reference from a profiler or from garbage does not count as keeping an object alive.
    """
    snapshot, count = tree.snapshot, len(tree.snapshot)
    if snapshot.retention:
        return dominators(count, *snapshot.retention(snapshot))
    sources = np.repeat(np.arange(count, dtype=np.int32), np.diff(snapshot.ref_starts))
    targets = snapshot.ref_targets
    holds = snapshot.label_flags[snapshot.ref_labels] & (Ref.WEAK | Ref.LAST_RESORT) == 0
    holds &= ~np.isin(tree.kind_of, (Root.PROFILER, Root.GARBAGE))[sources] | (
        tree.kind_of[sources] == tree.kind_of[targets]
    )
    holds |= tree.objects.parents[targets] == sources
    return dominators(count, sources[holds], targets[holds], np.flatnonzero(tree.objects.parents == NONE))


def dominators(count: int, sources: Ints, targets: Ints, roots: Ints) -> Forest:
    """Return the dominator forest of a graph given as pairs.

    `sources` must be sorted, and every object reachable from `roots`.
    """
    sources = np.concatenate([sources, np.full(len(roots), count)]).astype(np.int32)
    targets = np.concatenate([targets, roots]).astype(np.int32)
    by_target = np.argsort(targets, kind="stable")
    successors, predecessors = (starts_of(np.bincount(ends, minlength=count + 1)) for ends in (sources, targets))
    order, parents = _semi_nca(successors, targets, predecessors, sources[by_target])
    return Forest(np.where(parents == count, NONE, parents)[:count], order[1:])


@kernel
def _semi_nca(out_starts: Ints, out_ends: Ints, in_starts: Ints, in_ends: Ints) -> tuple[Ints, Ints]:
    count = len(out_starts) - 1
    # Number the vertices depth-first from the last one, the root. From there on, vertices go by those numbers.
    number, vertex = np.full(count, NONE, np.int32), np.empty(count, np.int32)
    parent, stack = np.zeros(count, np.int32), np.empty(count, np.int32)
    cursor = out_starts.copy()
    number[count - 1], vertex[0], stack[0] = 0, count - 1, count - 1
    seen = depth = 1
    while depth:
        top = stack[depth - 1]
        if cursor[top] == out_starts[top + 1]:
            depth -= 1
            continue
        target = out_ends[cursor[top]]
        cursor[top] += 1
        if number[target] == NONE:
            number[target], vertex[seen], parent[seen], stack[depth] = seen, target, number[top], target
            seen += 1
            depth += 1

    semi, ancestor = np.arange(count).astype(np.int32), parent.copy()
    lowest = semi.copy()
    for current in range(seen - 1, 0, -1):
        for edge in range(in_starts[vertex[current]], in_starts[vertex[current] + 1]):
            source = above = number[in_ends[edge]]
            while above > current and ancestor[above] > current:
                stack[depth] = above
                depth += 1
                above = ancestor[above]
            while depth:  # compress that path
                depth -= 1
                below = stack[depth]
                lowest[below] = min(lowest[below], lowest[ancestor[below]])
                ancestor[below] = ancestor[ancestor[below]]
            semi[current] = min(semi[current], lowest[source])
        lowest[current] = semi[current]

    dominator = np.full(count, NONE, np.int32)
    for current in range(1, seen):
        while parent[current] > semi[current]:
            parent[current] = parent[parent[current]]
        dominator[vertex[current]] = vertex[parent[current]]
    return vertex[:seen], dominator
