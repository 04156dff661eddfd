"""Finds the holder path of an object, or of a node of a holder tree."""

from __future__ import annotations

from snapdiff.graph.holders import HolderTree
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import Ints
from snapdiff.model.paths import HolderPath, path_of
from snapdiff.storage.schema import Label


def object_path(tree: HolderTree, obj: int, *further: Label) -> HolderPath:
    """Return the path from a root to an object, and on from there by any `further` labels."""
    return path_of([*(tree.labels[label] for label in tree.claimed_as[tree.objects.lineage(obj)]), *further])


def node_path(nodes: Forest, node_labels: Ints, labels: list[Label], node: int) -> HolderPath:
    """Return the path that all objects of a node share."""
    return path_of([labels[label] for label in node_labels[nodes.lineage(node)]])
