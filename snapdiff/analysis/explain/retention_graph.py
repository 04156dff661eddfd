"""Builds the small graph that shows the paths from the roots to some objects."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from snapdiff.analysis.detect.referrers import Referrers
from snapdiff.graph.hashing import factorize, pair
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.paths import object_path
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import NONE, Ints, mask_of, spans, sum_by
from snapdiff.model.retention_graph import ReferrerGraph
from snapdiff.model.units import short_name
from snapdiff.storage.schema import Note, Ref, Root

_MOST_BOXES = 25
_FEWEST_BOXES = 6
_MOST_KEPT_BOXES = 9
_MOST_SIDE_BY_SIDE = 3  # branches of kept boxes; a wider graph would shrink the path that matters
_MOST_WAYS = 4
_LONGEST_WAY = 9
_LONGEST_NAME = 36
_SMALLEST_SHARE = 0.01


class _Boxes:
    """Groups objects into boxes, one for each type at each node. An object's dict belongs to the object's box."""

    def __init__(self, tree: HolderTree, node_of: Ints, shown: Ints) -> None:
        snapshot = tree.snapshot
        self.tree = tree
        is_inner = np.array([label.text == ".__dict__" for label in tree.labels])[tree.claimed_as[shown]]
        self.stands_for = np.arange(len(snapshot), dtype=np.int32)
        self.stands_for[shown[is_inner]] = tree.objects.parents[shown[is_inner]]
        visible = self.stands_for[shown]
        boxes, firsts = factorize(pair(node_of[visible], snapshot.type_of[visible]))
        self.box_of = np.full(len(snapshot) + 1, NONE, np.int32)
        self.box_of[shown] = boxes
        self.examples = visible[firsts]
        self.counts = np.bincount(boxes[~is_inner], minlength=len(firsts))
        self.sizes = sum_by(boxes, snapshot.sizes[shown], len(firsts))
        self.forest = Forest(self.box_of[tree.objects.parents[self.examples]])

    def add_to(self, graph: ReferrerGraph, box: int, role: str) -> None:
        tree, example = self.tree, int(self.examples[box])
        snapshot = tree.snapshot
        info = snapshot.types[snapshot.type_of[example]]
        label = info.name if len(info.name) <= _LONGEST_NAME else short_name(info.name)
        label += " (GPU)" if info.space == "gpu" else ""
        name = snapshot.noted(Note.NAME, self.examples[box : box + 1])[0]
        if name != NONE and self.counts[box] == 1:
            label = f"{label} {snapshot.names[name]}"
        is_scope = tree.kind_of[example] < Root.PROFILER or not snapshot.sizes[example]
        if self.forest.parents[box] == NONE and role == "holder" and is_scope:
            label, role = tree.labels[tree.claimed_as[example]].text, "root"
        graph.add_node(box, label=label, count=int(self.counts[box]), bytes=int(self.sizes[box]), role=role)

    def step_into(self, box: int) -> str:
        return self.tree.labels[int(self.tree.claimed_as[self.examples[box]])].text


def referrer_graph(
    tree: HolderTree, node_of: Ints, targets: Ints, kept: Ints, others: list[Referrers]
) -> ReferrerGraph:
    """Return the graph of the paths to `targets`, also through `others`, and of the largest objects they keep."""
    count, others = len(tree.snapshot), others[: _MOST_WAYS - 1]
    marked = mask_of(np.concatenate([targets, kept, [other.source for other in others]]).astype(np.int64), count)
    order = tree.objects.order
    boxes = _Boxes(tree, node_of, order[tree.objects.subtree_totals(marked)[order] > 0])
    weights = boxes.forest.subtree_totals(boxes.sizes)
    target_boxes = np.flatnonzero(np.bincount(boxes.box_of[targets]))
    target_boxes = target_boxes[np.argsort(-weights[target_boxes], kind="stable")][:_MOST_WAYS].tolist()
    others = [other for other in others if boxes.box_of[other.target] != NONE]

    import networkx as nx  # slow to load, and most reports draw nothing

    graph: ReferrerGraph = nx.DiGraph()
    for end in [*target_boxes, *(int(boxes.box_of[end]) for other in others for end in (other.target, other.source))]:
        way = boxes.forest.lineage(end)
        if len(way) > _LONGEST_WAY:
            del way[_LONGEST_WAY // 2 : -_LONGEST_WAY // 2]
        if len(graph) + len(set(way) - set(graph)) <= _MOST_BOXES - 4:
            _add_way(graph, boxes, way, target_boxes)
    for other in others:
        source, target = int(boxes.box_of[other.source]), int(boxes.box_of[other.target])
        if source in graph and target in graph:
            graph.add_edge(
                source, target, label=tree.labels[other.label].text, count=other.distinct_targets, cut=not other.then
            )

    beneath = [box for box in np.flatnonzero(np.bincount(boxes.box_of[kept])).tolist() if box not in graph]
    floor = _SMALLEST_SHARE * weights[target_boxes].sum()
    room = min(_MOST_KEPT_BOXES, _MOST_BOXES - len(graph))
    for box in sorted(beneath, key=lambda box: -weights[box]):
        parent = int(boxes.forest.parents[box])
        if not room or parent not in graph or (weights[box] < floor and len(graph) >= _FEWEST_BOXES):
            continue
        branch_ends = [end for end in graph if not graph.out_degree(end)]
        if parent in branch_ends or len(branch_ends) < _MOST_SIDE_BY_SIDE or len(graph) < _FEWEST_BOXES:
            boxes.add_to(graph, box, "kept")
            graph.add_edge(parent, box, label=boxes.step_into(box), count=int(boxes.counts[box]), cut=False)
            room -= 1
    _add_loops(graph, boxes, targets)
    _add_roots_of_unheld(graph, boxes)
    return graph


def _add_way(graph: ReferrerGraph, boxes: _Boxes, way: list[int], target_boxes: list[int]) -> None:
    role = "holder"
    for box in way:
        role = "leaked" if box in target_boxes else "holder" if role == "holder" else "kept"
        if box not in graph:
            boxes.add_to(graph, box, role)
    for source, target in pairwise(way):
        label = boxes.step_into(target) if boxes.forest.parents[target] == source else "..."
        is_cut = target in target_boxes and graph.nodes[source]["role"] in ("root", "holder")
        graph.add_edge(source, target, label=label, count=int(boxes.counts[target]), cut=is_cut)


def _add_loops(graph: ReferrerGraph, boxes: _Boxes, targets: Ints) -> None:
    """Add the references among the targets themselves: the links of a chain, or the cycle that makes garbage."""
    snapshot, sample = boxes.tree.snapshot, targets[:5000]
    refs, places = spans(snapshot.ref_starts, sample)
    ends = snapshot.ref_targets[refs]
    inner = np.isin(ends, targets) & (
        snapshot.label_flags[snapshot.ref_labels[refs]] & (Ref.WEAK | Ref.LAST_RESORT) == 0
    )
    sources, ends, labels = (
        boxes.box_of[sample[places[inner]]],
        boxes.box_of[ends[inner]],
        snapshot.ref_labels[refs[inner]],
    )
    for first in factorize(pair(sources, ends))[1]:
        source, target = int(sources[first]), int(ends[first])
        if source in graph and target in graph and not graph.has_edge(source, target):
            label = snapshot.labels[labels[first]].text
            graph.add_edge(source, target, label=label, count=int(boxes.counts[target]), cut=False)


def _add_roots_of_unheld(graph: ReferrerGraph, boxes: _Boxes) -> None:
    """Add a box for native code or the collector, which hold objects without being objects."""
    roots: dict[str, int] = {}
    for box in list(graph):
        fields = graph.nodes[box]
        if boxes.forest.parents[box] == NONE and fields["role"] != "root":
            path = object_path(boxes.tree, int(boxes.examples[box]))
            label = path.root_category or str(path)
            root = roots.setdefault(label, len(boxes.examples) + len(roots))
            graph.add_node(root, label=label, count=0, bytes=0, role="root")
            graph.add_edge(root, box, label="", count=fields["count"], cut=fields["role"] == "leaked")
