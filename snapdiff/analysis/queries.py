"""Answers questions about one snapshot: what is in it, and who keeps some objects alive."""

from __future__ import annotations

import difflib
from collections import Counter

import numpy as np

from snapdiff.analysis.detect.referrers import referrers_of
from snapdiff.analysis.explain.recognisers import runtime_of
from snapdiff.analysis.explain.retention_graph import referrer_graph
from snapdiff.analysis.series.summary import object_sites, scaled_samples
from snapdiff.errors import SnapdiffError
from snapdiff.graph.dominators import dominator_tree
from snapdiff.graph.hashing import factorize
from snapdiff.graph.holders import HolderTree, holder_tree
from snapdiff.graph.paths import node_path, object_path
from snapdiff.model.arrays import NONE, Ints, mask_of, sum_by
from snapdiff.model.query_results import Contents, Explanation, Gpu, Retainer, Total, TypeTotal
from snapdiff.model.retention_graph import ReferrerGraph
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.stacks import site_text
from snapdiff.model.units import short_name

_ESTIMATED_SITES = "The figures by allocation site are estimated from a sample of the allocations."


def _largest(groups: Ints, sizes: Ints, top: int, weights: Ints | None = None) -> list[tuple[int, int, int]]:
    """Return the `top` largest groups, each with its count and bytes."""
    counts = np.bincount(groups, weights).astype(np.int64)
    totals = sum_by(groups, sizes, len(counts))
    present = np.flatnonzero(counts)
    ranked = present[np.argsort(-totals[present], kind="stable")][: top or None]
    return list(zip(ranked.tolist(), counts[ranked].tolist(), totals[ranked].tolist(), strict=True))


def contents(snapshot: Snapshot, top: int) -> Contents:
    """Return the totals of one snapshot by type, allocation site and holder."""
    counts: Counter[tuple[str, str]] = Counter()
    sizes: Counter[tuple[str, str]] = Counter()
    for number, count, size_bytes in _largest(snapshot.type_of, snapshot.sizes, 0, snapshot.counts):
        key = snapshot.types[number].name, snapshot.types[number].space
        counts[key] += count
        sizes[key] += size_bytes
    types = sorted(
        (TypeTotal(*key, counts[key], sizes[key]) for key in counts), key=lambda row: (-row.bytes, -row.count, row.key)
    )
    gpu_bytes = sum(row.bytes for row in types if row.space == "gpu")

    tree = holder_tree(snapshot)
    sites = []
    if (site_of := object_sites(tree)) is not None:
        known = np.flatnonzero(site_of != NONE)
        weights, site_sizes = scaled_samples(snapshot, known) or (None, snapshot.sizes[known])
        largest = _largest(site_of[known], site_sizes, top, weights)
        sites = [Total(site_text(snapshot.stacks.frames[frame]), *metrics) for frame, *metrics in largest]
    holders = [
        Total(str(node_path(tree.nodes, tree.node_labels, tree.labels, node)), *metrics)
        for node, *metrics in _largest(tree.node_of, snapshot.sizes, top)
        if snapshot.about.has_graph
    ]
    about = snapshot.about
    return Contents(
        file=about.source,
        runtime=f"{about.runtime} {about.runtime_version}".strip(),
        objects=sum(counts.values()),
        references=len(snapshot.ref_targets),
        bytes=int(snapshot.sizes.sum()),
        process_bytes=about.metrics.resident_bytes,
        types=types[: top or None],
        sites=sites,
        holders=holders,
        gpu=about.gpu or (Gpu(reserved=None, allocated=None, requested=gpu_bytes) if gpu_bytes else None),
        notes=[*map(str, about.report_notes), *[_ESTIMATED_SITES] * about.is_sampled],
        warnings=[f"{about.source} {warning}" for warning in about.warnings],
    )


def objects_of_type(snapshot: Snapshot, name: str) -> Ints:
    """Return the objects whose type has this full name, or else a name that ends with it."""
    names = [info.name for info in snapshot.types]
    for matches in ([known == name for known in names], [known.endswith(f".{name}") for known in names]):
        spaces = [info.space for info, match in zip(snapshot.types, matches, strict=True) if match]
        if set(spaces) != {"gpu"}:  # what an object has on the GPU is a part of it, and not one more
            matches = [match and info.space != "gpu" for info, match in zip(snapshot.types, matches, strict=True)]
        if len(objects := np.flatnonzero(np.array(matches, np.bool_)[snapshot.type_of])):
            return objects
    similar = difflib.get_close_matches(short_name(name), sorted(set(map(short_name, names))), n=1)
    hint = f"Did you mean {similar[0]}?" if similar else "List its types with snapdiff show --top 0."
    raise SnapdiffError(f"{snapshot.about.source} has no object of type {name}. {hint}")


def object_with_id(snapshot: Snapshot, wanted: int) -> Ints:
    objects = np.flatnonzero(snapshot.ids.view(np.int64) == wanted) if abs(wanted) < 1 << 63 else snapshot.ids[:0]
    if not len(objects):
        raise SnapdiffError(
            f"{snapshot.about.source} has no object with id {wanted}. Get ids from snapdiff why FILE TYPE."
        )
    return objects


class RetentionQuery:
    """Finds what keeps some objects alive, and how much they retain."""

    def __init__(self, snapshot: Snapshot, objects: Ints) -> None:
        if not snapshot.about.has_graph:
            raise SnapdiffError(
                f"{snapshot.about.source} has no references, so it cannot say what holds anything. "
                "Take a snapshot with snapdiff.capture()."
            )
        self._tree: HolderTree = holder_tree(snapshot)
        self._objects = objects
        group_of = np.full(len(snapshot), NONE, np.int8)
        group_of[objects] = 0
        # What the objects themselves hold may refer back to them, but is no reason for them to be alive.
        group_of = self._tree.objects.inherit(group_of)
        self._kept = np.flatnonzero(group_of != NONE)
        found = referrers_of(self._tree, self._tree.node_of, group_of, mask_of(objects, len(snapshot)))
        self._others = [other for other in found if other.holds]

    def explanation(self, subject: str, top: int) -> Explanation:
        tree, snapshot, objects = self._tree, self._tree.snapshot, self._objects
        dominated = dominator_tree(tree)
        retained = dominated.subtree_totals(snapshot.sizes)
        largest = objects[np.lexsort((snapshot.ids[objects], -retained[objects]))][: top or None]

        in_order = tree.objects.order[np.isin(tree.objects.order, objects)]
        nodes, firsts = factorize(tree.node_of[in_order])
        widest = _largest(nodes, retained[in_order], top)
        paths = [object_path(tree, int(in_order[firsts[node]])) for node, _, _ in widest]
        other_paths = dict.fromkeys(other.path(tree) for other in self._others[: top or None])
        remedies = map(runtime_of(snapshot.about).known_holder, [*paths, *other_paths])
        return Explanation(
            subject,
            count=len(objects),
            bytes=int(snapshot.sizes[objects].sum()),
            retained_bytes=int(retained[dominated.topmost(objects)].sum()),
            objects=[
                Retainer(
                    int(snapshot.ids.view(np.int64)[obj]),
                    snapshot.types[snapshot.type_of[obj]].name,
                    int(snapshot.sizes[obj]),
                    int(retained[obj]),
                )
                for obj in largest
            ],
            paths=list(map(str, paths)),
            path_counts=[count for _, count, _ in widest],
            other_paths=[str(path) for path in other_paths if path not in paths],
            notes=list(dict.fromkeys(f"{known.title}. {known.advice}" for known in filter(None, remedies))),
        )

    def graph(self) -> ReferrerGraph:
        return referrer_graph(self._tree, self._tree.node_of, self._objects, self._kept, self._others)
