"""Selects the part of the holder tree that the HTML report shows, however large the heap is."""

from __future__ import annotations

from collections import defaultdict

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.model.arrays import NONE, Ints, mask_of, sum_by
from snapdiff.model.report import Branch
from snapdiff.storage.schema import Root

_MOST_CHANGED, _MOST_LARGE = 1200, 1200
_MOST_CHILDREN = 40


def tree_view(growth: Growth, leaking_nodes: Ints, keep_noise: bool) -> list[Branch]:
    """Return the nodes that changed most and the largest ones, depth first."""
    if not growth.snapshot.about.has_graph:
        return []
    forest, groups = growth.nodes, growth.by_type
    groups = groups if keep_noise else groups.where(growth.kinds[groups.nodes] != Root.PROFILER)

    def totals(values: Ints) -> Ints:
        return forest.subtree_totals(sum_by(groups.nodes, values, len(forest)))

    metrics = np.stack(
        [totals(v) for v in (groups.count_after, groups.bytes_after, groups.count_delta, groups.bytes_delta)], 1
    )
    # Each ranking has a parent before its children, so what is chosen hangs together.
    rankings = ((totals(np.abs(groups.bytes_delta)), _MOST_CHANGED), (metrics[:, 1], _MOST_LARGE))
    chosen = np.unique(np.concatenate([_largest(weights, most) for weights, most in rankings]))
    leads_to_leak = forest.subtree_totals(mask_of(leaking_nodes, len(forest))) > 0
    children: defaultdict[int, list[int]] = defaultdict(list)
    for node in chosen[np.lexsort((-metrics[chosen, 1], -metrics[chosen, 3]))].tolist():
        children[int(forest.parents[node])].append(node)

    branches: list[Branch] = []

    def add(parent: int, depth: int) -> None:
        shown, rest = children[parent][:_MOST_CHILDREN], children[parent][_MOST_CHILDREN:]
        for node in shown:
            step, info = growth.labels[growth.node_labels[node]].text, growth.types[growth.node_types[node]]
            count, size_bytes, count_delta, bytes_delta = metrics[node].tolist()
            branches.append(
                Branch(depth, step, info.name, count, size_bytes, count_delta, bytes_delta, bool(leads_to_leak[node]))
            )
            add(node, depth + 1)
        if rest:
            count, size_bytes, count_delta, bytes_delta = metrics[rest].sum(axis=0).tolist()
            branches.append(
                Branch(depth, f"{len(rest):,} more", "", count, size_bytes, count_delta, bytes_delta, False)
            )

    add(NONE, 0)
    return branches


def _largest(weights: Ints, most: int) -> Ints:
    present = np.flatnonzero(weights)
    return np.asarray(present[np.argsort(-weights[present], kind="stable")[:most]])
