"""Retained sizes: the bytes that would be freed with an object, because every path to them goes through it.

Dominators are found by Semi-NCA (Georgiadis, Tarjan and Werneck, "Finding Dominators in Practice", 2006), without
recursion, since real chains are millions deep.
"""

from __future__ import annotations

import numpy as np

from snapdiff.graph.holders import HolderTree
from snapdiff.graph.jit import kernel
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import NONE, Ints, Mask, starts_of
from snapdiff.storage.schema import Ref, Root


def dominator_tree(tree: HolderTree) -> Forest:
    """Return the forest in which each object is beneath its immediate dominator.

    A reference from a profiler or from garbage does not count as keeping an object alive.
    """
    snapshot, count = tree.snapshot, len(tree.snapshot)
    if snapshot.retention:
        return dominators(count, *snapshot.retention(snapshot))
    is_strong = snapshot.label_flags & (Ref.WEAK | Ref.LAST_RESORT) == 0
    is_idle = np.isin(tree.kind_of, (Root.PROFILER, Root.GARBAGE))
    references = snapshot.ref_starts, snapshot.ref_targets, snapshot.ref_labels
    return _forest(*_holding_references(*references, is_strong, is_idle, tree.kind_of, tree.objects.parents))


def dominators(count: int, sources: Ints, targets: Ints, roots: Ints) -> Forest:
    """Return the dominator forest of a graph given as pairs.

    `sources` must be sorted, and every object reachable from `roots`.
    """
    starts = starts_of(np.append(np.bincount(sources, minlength=count), len(roots)))
    return _forest(starts, np.concatenate([targets, roots], dtype=np.int32, casting="unsafe"))


def _forest(starts: Ints, targets: Ints) -> Forest:
    """Return the dominator forest of a graph whose last vertex stands for the roots' common parent."""
    count = len(starts) - 2
    order, parents = _semi_nca(starts, targets, *_reversed(starts, targets))
    parents[parents == count] = NONE
    return Forest(parents[:count], order[1:])


@kernel
def _holding_references(
    starts: Ints, targets: Ints, labels: Ints, is_strong: Mask, is_idle: Mask, kind_of: Ints, claimed_by: Ints
) -> tuple[Ints, Ints]:
    """Return the graph of the references that keep their targets alive, and a last vertex that holds the roots."""
    count = len(claimed_by)
    new_starts, ends, used = np.zeros(count + 2, np.int64), np.empty(len(targets) + count, np.int32), 0
    for source in range(count):
        for ref in range(starts[source], starts[source + 1]):
            target = targets[ref]
            holds = is_strong[labels[ref]] and (not is_idle[source] or kind_of[source] == kind_of[target])
            if holds or claimed_by[target] == source:
                ends[used] = target
                used += 1
        new_starts[source + 1] = used
    for root in range(count):
        if claimed_by[root] == NONE:
            ends[used] = root
            used += 1
    new_starts[count + 1] = used
    return new_starts, ends[:used]


@kernel
def _reversed(starts: Ints, targets: Ints) -> tuple[Ints, Ints]:
    in_starts, sources = np.zeros(len(starts) + 1, np.int64), np.empty(len(targets), np.int32)
    for target in targets:
        in_starts[target + 2] += 1
    for vertex in range(2, len(in_starts)):
        in_starts[vertex] += in_starts[vertex - 1]
    for source in range(len(starts) - 1):
        for edge in range(starts[source], starts[source + 1]):
            sources[in_starts[targets[edge] + 1]] = source
            in_starts[targets[edge] + 1] += 1
    return in_starts[:-1], sources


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
