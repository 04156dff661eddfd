"""Selects the groups of the last snapshot's dominator tree that the HTML report draws as a treemap."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from snapdiff.analysis.explain.tree_view import LeakNodes
from snapdiff.analysis.series.growth import Growth
from snapdiff.graph.buckets import largest
from snapdiff.graph.retained import retained_tree
from snapdiff.model.arrays import NONE, mask_of
from snapdiff.model.report import Tile
from snapdiff.storage.schema import Root

_MOST_TILES = 400
_NEARLY_ALL = 0.9


def treemap(growth: Growth, leaks: LeakNodes, keep_noise: bool) -> Tile | None:
    """Return the tile of the whole heap, with the largest groups nested in it."""
    if not growth.snapshot.about.has_graph:
        return None
    grouped = retained_tree(growth.tree)
    nodes = growth.node_of[grouped.examples]
    is_counted = keep_noise | (growth.kinds[nodes] != Root.PROFILER)
    sizes = grouped.groups.subtree_totals(grouped.own_bytes * is_counted)
    is_shown = mask_of(largest(sizes, _MOST_TILES), len(sizes)) & (sizes > 0)

    def tiles_in(parent: int) -> Iterator[Tile]:
        children = grouped.children(parent)
        for group in children[is_shown[children]].tolist():
            inner = _by_size(tiles_in(group))
            count, size_bytes = int(grouped.counts[group]), int(sizes[group])
            if count <= 1 and inner and inner[0].bytes >= _NEARLY_ALL * size_bytes:
                yield from inner  # a frame around them would only repeat the start of their paths
            else:
                verdict = leaks.verdict(int(nodes[group]))
                yield Tile(str(grouped.path(group)), grouped.type_name(group), count, size_bytes, verdict, inner)

    total = int(np.sum(grouped.own_bytes * is_counted))
    return Tile("", "", 0, total, None, _by_size(tiles_in(NONE))) if total else None


def _by_size(tiles: Iterator[Tile]) -> list[Tile]:
    return sorted(tiles, key=lambda tile: -tile.bytes)
