"""Finds memory that is alive and of no use: identical copies, mostly empty containers, and views of a large base."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.samples import value_of
from snapdiff.graph.buckets import largest
from snapdiff.graph.hashing import factorize, pair
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.paths import node_path
from snapdiff.graph.reach import reachable
from snapdiff.model.arrays import NONE, Ints, mask_of, spans, sum_by
from snapdiff.model.query_results import Waste, WasteKind
from snapdiff.model.snapshot import NO_NOTES, Snapshot
from snapdiff.model.units import plural, size
from snapdiff.storage.schema import Note, Ref, Root

_NOTABLE_SHARE, _NOTABLE_BYTES = 0.01, (10_000, 1_000_000)  # of the heap, within these limits
# A container that has just grown is up to three quarters empty, and that is the price of quick insertion.
_MOSTLY = 0.8
# What CPython's containers need: the bytes of a small one, and those of each reference.
_CONTAINERS = {"dict": (240, 20), "set": (240, 28), "list": (90, 8), "collections.deque": (780, 8)}
_LIKE_DICT = ("collections.defaultdict", "collections.Counter")
_TO_A_BASE = (".base", "._base", ".obj")
_FARTHEST_BASE = 4  # references from a view


class _Wasted(NamedTuple):
    """Objects, and the bytes that each of them wastes."""

    kind: WasteKind
    objects: Ints
    bytes: Ints
    counts: Ints | None = None  # how many objects each stands for, if they are a sample


def waste_in(tree: HolderTree, top: int) -> list[Waste]:
    """Return the largest waste by kind, holder path and type. A few bytes are not worth a row."""
    snapshot = tree.snapshot
    if not snapshot.about.has_graph:
        return []
    least_bytes, found = np.clip(_NOTABLE_SHARE * snapshot.sizes.sum(), *_NOTABLE_BYTES), []
    for wasted in (*_copies(tree), *_room(tree), *_views(tree)):
        is_programs = tree.kind_of[wasted.objects] != Root.PROFILER
        objects = wasted.objects[is_programs]
        rows, firsts = factorize(pair(tree.node_of[objects], snapshot.type_of[objects]))
        totals = sum_by(rows, wasted.bytes[is_programs], len(firsts))
        counts = np.bincount(rows, None if wasted.counts is None else wasted.counts[is_programs], len(firsts))
        rows_in = np.bincount(rows, minlength=len(firsts))
        found += [
            _row(
                tree,
                wasted.kind,
                int(objects[firsts[row]]),
                round(counts[row]),
                int(totals[row]),
                counts[row] != rows_in[row],
            )
            for row in largest(totals, top).tolist()
            if totals[row] >= least_bytes
        ]
    return sorted(found, key=lambda row: (-row.wasted_bytes, row.path))[: top or None]


def _row(tree: HolderTree, kind: WasteKind, example: int, count: int, wasted_bytes: int, is_estimate: bool) -> Waste:
    snapshot = tree.snapshot
    path = node_path(tree.nodes, tree.node_labels, tree.labels, int(tree.node_of[example]))
    name, each = snapshot.types[snapshot.type_of[example]].name, size(wasted_bytes / max(count, 1))
    if kind == "copies":
        value = value_of(tree, example)
        what = "About " * bool(is_estimate)
        what += f"{plural(count, 'object')} with the same contents as another{f' (such as {value})' if value else ''}"
        advice = "Keep one, and share it."
    elif kind == "views":
        shown = size(snapshot.noted(Note.VIEW_BYTES, np.array([example]))[0])
        what = f"{plural(count, 'view')}, such as one that shows {shown}, and nothing else needs the {each} behind each"
        advice = "Store a copy of the slice."
    elif kind == "empty":
        what, advice = f"{plural(count, 'container')} with no entries", "Make each when it is first needed."
    else:
        what = f"{plural(count, 'container')} with {each} of unused room{' each' * (count > 1)}"
        advice = "Replace such a container by a copy of its entries, or reserve less."
    return Waste(kind, str(path), name, count, wasted_bytes, f"{what}. {advice}")


def _copies(tree: HolderTree) -> Iterator[_Wasted]:
    """Of equal objects, the first is needed. A capture compares a sample of many buffers, which stands for the rest."""
    snapshot = tree.snapshot
    objects, groups = snapshot.notes.get(Note.COPY_GROUP, NO_NOTES)
    if not len(objects) and snapshot.values:
        objects, groups = snapshot.values.copies()
    alike, _ = factorize(pair(tree.node_of[objects], factorize(snapshot.sizes[objects])[0]))
    is_compared = groups != 0
    scale = (np.bincount(alike) / np.maximum(np.bincount(alike, is_compared), 1))[alike[is_compared]]
    objects = objects[is_compared]
    numbers, firsts = factorize(groups[is_compared])
    # The first of a group may stand for several objects too, of which one is needed.
    counts = scale - mask_of(firsts, len(objects))
    repeated = np.flatnonzero((np.bincount(numbers)[numbers] > 1) & (counts > 0))
    objects, counts = objects[repeated], counts[repeated]
    yield _Wasted("copies", objects, np.rint(counts * snapshot.sizes[objects]).astype(np.int64), counts)


def _room(tree: HolderTree) -> Iterator[_Wasted]:
    snapshot = tree.snapshot
    objects, spare = snapshot.notes.get(Note.SPARE_BYTES, NO_NOTES)
    sizes = snapshot.sizes[objects]
    is_roomy = (spare >= _MOSTLY * sizes) & (spare <= sizes)  # a weak table's is larger, and is no room
    found = [(objects[is_roomy], spare[is_roomy])]
    if snapshot.about.runtime == "cpython":
        objects, needed, is_empty = _containers(snapshot)
        spare, is_own = snapshot.sizes[objects] - needed, tree.is_step(objects)
        is_roomy = (spare >= _MOSTLY * snapshot.sizes[objects]) & ~np.isin(objects, found[0][0])
        found.append((objects[is_roomy], spare[is_roomy]))
        empty = objects[is_empty & is_own & ~is_roomy]
        yield _Wasted("empty", empty, snapshot.sizes[empty])
    yield _Wasted("sparse", *map(np.concatenate, zip(*found, strict=True)))


def _containers(snapshot: Snapshot) -> tuple[Ints, Ints, Ints]:
    """Return CPython's containers, the bytes that their entries need, and which have none. In a list, None is none."""
    needs = [_CONTAINERS.get("dict" if info.name in _LIKE_DICT else info.name, (0, 0)) for info in snapshot.types]
    fixed_bytes, entry_bytes = np.array(needs, np.int64).reshape(-1, 2).T
    objects = np.flatnonzero((fixed_bytes > 0)[snapshot.type_of])
    types, starts = snapshot.type_of[objects], snapshot.ref_starts
    entries = starts[objects + 1] - starts[objects]
    is_list, is_none = (
        np.array([info.name == name for info in snapshot.types], np.bool_) for name in ("list", "NoneType")
    )
    long_lists = np.flatnonzero(is_list[types] & (entries * entry_bytes[types] > fixed_bytes[types]))
    refs, places = spans(starts, objects[long_lists])
    is_empty = entries == 0
    entries[long_lists] -= sum_by(places, is_none[snapshot.type_of[snapshot.ref_targets[refs]]], len(long_lists))
    return objects, fixed_bytes[types] + entries * entry_bytes[types], is_empty


def _views(tree: HolderTree) -> Iterator[_Wasted]:
    """A base is wasted if only views keep it alive, and all of them together show little of it."""
    snapshot = tree.snapshot
    views, shown = snapshot.notes.get(Note.VIEW_BYTES, NO_NOTES)
    if not len(views):
        return
    flags, starts, targets = snapshot.label_flags, snapshot.ref_starts, snapshot.ref_targets
    is_strong = flags & (Ref.WEAK | Ref.LAST_RESORT) == 0
    leads_to_base = is_strong & ((flags & Ref.HIDDEN != 0) | [label.text in _TO_A_BASE for label in snapshot.labels])
    follows = (flags & Ref.WEAK == 0)[snapshot.ref_labels]
    refs, _ = spans(starts, views)
    follows[refs[leads_to_base[snapshot.ref_labels[refs]]]] = False
    is_needed = reachable(starts, targets, follows, np.flatnonzero(tree.objects.parents == NONE))

    # A view that only another view holds shows nothing to the program.
    rows = np.flatnonzero(is_needed[views])
    reached, pairs = views[rows], [np.zeros(0, np.int64)]
    for _ in range(_FARTHEST_BASE):
        refs, places = spans(starts, reached)
        onward = leads_to_base[snapshot.ref_labels[refs]] & ~is_needed[targets[refs]]
        rows, reached = rows[places[onward]], targets[refs[onward]]
        pairs.append(pair(rows, reached))
    distinct = np.unique(np.concatenate(pairs))
    rows, bases = distinct >> 32, (distinct & 0xFFFFFFFF) - 1
    numbers, _ = factorize(bases)
    # A copy of the slice would need a header too.
    unseen = snapshot.sizes[bases] - np.bincount(numbers, shown[rows])[numbers]
    is_wasted = (unseen >= _MOSTLY * snapshot.sizes[bases]) & (snapshot.sizes[bases] > snapshot.sizes[views[rows]] * 4)
    wasted = sum_by(rows, is_wasted * unseen / np.bincount(numbers)[numbers], len(views))
    yield _Wasted("views", views[wasted > 0], wasted[wasted > 0])
