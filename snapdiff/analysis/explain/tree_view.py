"""Selects the part of the holder tree that the HTML report shows, however large the heap is."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.leaks import Leak
from snapdiff.analysis.series.growth import Growth
from snapdiff.model.arrays import NONE, Ints, Mask, sum_by
from snapdiff.model.report import Branch
from snapdiff.model.verdicts import Verdict
from snapdiff.storage.schema import Root

_MOST_CHANGED, _MOST_LARGE = 1200, 1200
_MOST_CHILDREN = 12  # the rest go beneath one row


class LeakNodes(NamedTuple):
    """Which nodes belong to a finding, and which to one that surely keeps growing."""

    is_found: Mask
    is_sure: Mask

    def verdict(self, nodes: int | list[int]) -> Verdict | None:
        return "leak" if self.is_sure[nodes].any() else "suspect" if self.is_found[nodes].any() else None


def leak_nodes(growth: Growth, leaks: Sequence[Leak]) -> LeakNodes:
    marks = LeakNodes(*np.zeros((2, len(growth.nodes)), np.bool_))
    for leak in leaks:
        marks.is_found[leak.nodes] = True
        marks.is_sure[leak.nodes] |= leak.is_sure
    return marks


def tree_view(growth: Growth, leaks: LeakNodes, keep_noise: bool) -> list[Branch]:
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
    beneath = LeakNodes(*(forest.subtree_totals(marks) > 0 for marks in leaks))
    children: defaultdict[int, list[int]] = defaultdict(list)
    for node in chosen[np.lexsort((-metrics[chosen, 1], -metrics[chosen, 3], ~beneath.is_found[chosen]))].tolist():
        children[int(forest.parents[node])].append(node)

    branches: list[Branch] = []

    def add_row(depth: int, step: str, type_name: str, nodes: list[int]) -> None:
        count, size_bytes, count_delta, bytes_delta = metrics[nodes].sum(axis=0).tolist()
        branches.append(
            Branch(depth, step, type_name, count, size_bytes, count_delta, bytes_delta, beneath.verdict(nodes))
        )

    def add_nodes(nodes: list[int], depth: int) -> None:
        for node in nodes:
            step, info = growth.labels[growth.node_labels[node]].text, growth.types[growth.node_types[node]]
            add_row(depth, step, info.name, [node])
            add_children(node, depth + 1)

    def add_children(parent: int, depth: int) -> None:
        add_nodes(children[parent][:_MOST_CHILDREN], depth)
        if rest := children[parent][_MOST_CHILDREN:]:
            add_row(depth, f"{len(rest):,} more", "", rest)
            add_nodes(rest, depth + 1)

    add_children(NONE, 0)
    return branches


def _largest(weights: Ints, most: int) -> Ints:
    present = np.flatnonzero(weights)
    return np.asarray(present[np.argsort(-weights[present], kind="stable")[:most]])
