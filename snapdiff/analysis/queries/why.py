"""Says what keeps some objects alive, and what they keep alive in turn."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.referrers import referrers_of
from snapdiff.analysis.explain.recognisers import runtime_of
from snapdiff.analysis.explain.retention_graph import referrer_graph
from snapdiff.analysis.explain.samples import samples_at, samples_of, value_of
from snapdiff.analysis.queries.subjects import Subject
from snapdiff.analysis.queries.totals import Sites, largest_totals
from snapdiff.errors import SnapdiffError
from snapdiff.graph.buckets import largest
from snapdiff.graph.dominators import dominator_tree
from snapdiff.graph.hashing import factorize, pair
from snapdiff.graph.holders import HolderTree, holder_tree
from snapdiff.graph.paths import node_path, object_path
from snapdiff.graph.trees import Forest
from snapdiff.model.arrays import NONE, Ints, mask_of
from snapdiff.model.paths import HolderPath
from snapdiff.model.query_results import Explanation, Part, Retainer, Total
from snapdiff.model.retention_graph import ReferrerGraph
from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import Note

_DEEPEST_SPELLED = 300
_MOST_SITES = 5
_MOST_DESCRIBED = 100


def tree_of(snapshot: Snapshot) -> HolderTree:
    """Return the holder tree of a snapshot, and refuse one that has no references."""
    if not snapshot.about.has_graph:
        raise SnapdiffError(
            f"{snapshot.about.source} has no references, so it cannot say what holds anything. "
            "Take a snapshot with snapdiff.capture()."
        )
    return holder_tree(snapshot)


def quick_path(tree: HolderTree, obj: int, *further: int) -> HolderPath:
    """Return an object's path. Far down a chain, whose links would take long to spell out, it is that of the chain."""
    above, labels = obj, [tree.labels[label] for label in further]
    for _ in range(_DEEPEST_SPELLED):
        if (above := int(tree.objects.parents[above])) == NONE:
            return object_path(tree, obj, *labels)
    return node_path(tree.nodes, tree.node_labels, tree.labels, int(tree.node_of[obj]))


def name_or_value(tree: HolderTree, obj: int) -> str | None:
    """Return what tells an object from its siblings: its name, or else a sample of its value."""
    (name,) = tree.snapshot.noted(Note.NAME, np.array([obj], np.int32))
    return value_of(tree, obj) if name == NONE else tree.snapshot.names[name]


class RetentionQuery:
    """Finds what keeps some objects alive, and how much they retain."""

    def __init__(self, tree: HolderTree, subject: Subject) -> None:
        self._tree, self._subject, self._objects = tree, subject, subject.objects
        group_of = np.full(len(tree.snapshot), NONE, np.int8)
        group_of[self._objects] = 0
        # What the objects themselves hold may refer back to them, but is no reason for them to be alive.
        group_of = tree.objects.inherit(group_of)
        self._kept = np.flatnonzero(group_of != NONE)
        self._is_subject = mask_of(self._objects, len(tree.snapshot))
        self._others = [other for other in referrers_of(tree, tree.node_of, group_of, self._is_subject) if other.holds]

    def explanation(self, top: int) -> Explanation:
        tree, snapshot, objects = self._tree, self._tree.snapshot, self._objects
        dominated = dominator_tree(tree)
        retained = dominated.subtree_totals(snapshot.sizes)
        by_id = objects[np.argsort(snapshot.ids[objects], kind="stable")]
        chosen = by_id[largest(retained[by_id], top)]

        in_order = tree.objects.order[self._is_subject[tree.objects.order]]
        nodes, firsts = factorize(tree.node_of[in_order])
        widest = largest_totals(nodes, retained[in_order], top)
        paths = [object_path(tree, int(in_order[firsts[node]])) for node, _, _ in widest]
        other_paths = dict.fromkeys(other.path(tree) for other in self._others[: top or None])
        remedies = map(runtime_of(snapshot.about).known_holder, [*paths, *other_paths])
        notes = (f"{known.title}. {known.advice}" for known in filter(None, remedies))
        samples = samples_of(tree, int(objects[0])) if len(objects) == 1 else samples_at(tree, chosen)
        by_type = largest_totals(snapshot.type_of[objects], snapshot.sizes[objects], top)
        return Explanation(
            self._subject.title,
            count=len(objects),
            bytes=int(snapshot.sizes[objects].sum()),
            retained_bytes=int(retained[dominated.topmost(objects)].sum()),
            objects=[
                Retainer(
                    int(snapshot.ids.view(np.int64)[obj]),
                    snapshot.types[snapshot.type_of[obj]].name,
                    int(snapshot.sizes[obj]),
                    int(retained[obj]),
                    str(quick_path(tree, obj)),
                    name_or_value(tree, obj) if number < _MOST_DESCRIBED else None,
                )
                for number, obj in enumerate(chosen.tolist())
            ],
            paths=list(map(str, paths)),
            path_counts=[count for _, count, _ in widest],
            other_paths=[str(path) for path in other_paths if path not in paths],
            notes=list(dict.fromkeys((*self._subject.notes, *notes))),
            types=[Total(snapshot.types[number].name, *figures) for number, *figures in by_type],
            holds=self._holds(dominated, retained, top),
            sites=Sites(tree).largest(min(top or _MOST_SITES, _MOST_SITES), mask_of(self._kept, len(snapshot))),
            sites_are_estimated=snapshot.about.is_sampled,
            sample_keys=samples.keys,
            sample_values=samples.values,
        )

    def _holds(self, dominated: Forest, retained: Ints, top: int) -> list[Part]:
        """Return what the objects hold one step further down their paths, by path and type.

        Those of them that something else holds too are listed as well, so a row is what its own objects retain.
        """
        tree, snapshot, kept = self._tree, self._tree.snapshot, self._kept
        held = kept[~self._is_subject[kept]]
        held = held[tree.is_step(held)]
        held = held[self._is_subject[tree.host[tree.objects.parents[held]]]]
        rows, firsts = factorize(pair(tree.node_of[held], snapshot.type_of[held]))
        is_outermost = mask_of(dominated.topmost(held), len(snapshot))[held]
        return [
            Part(str(quick_path(tree, example)), snapshot.types[snapshot.type_of[example]].name, count, size_bytes)
            for row, count, size_bytes in largest_totals(rows, retained[held] * is_outermost, top)
            for example in [int(held[firsts[row]])]
        ]

    def graph(self) -> ReferrerGraph:
        return referrer_graph(self._tree, self._tree.node_of, self._objects, self._kept, self._others)
