"""Finds a bounded container whose entries keep one another alive, so that dropping the oldest frees nothing."""

from __future__ import annotations

from enum import Enum, auto

import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.bounds import declared_bound
from snapdiff.graph.hashing import Index
from snapdiff.graph.reach import reachable
from snapdiff.model.arrays import NONE, Ints, spans, starts_of
from snapdiff.storage.schema import Ref

_SHORTEST_CHAIN = 10


class Linking(Enum):
    KEEPS_DROPPED = auto()  # the present entries lead to ever more former ones
    BACKWARDS = auto()  # the newest keeps all the older ones, but the code may yet clear a link as it drops one


def linking_of(suspect: Suspect) -> Linking | None:
    """Return how the links between the entries defeat their container's limit, or None if they do not.

    Links to newer entries are harmless. So are links both ways, as in an LRU cache, until a dropped entry stays.
    """
    if suspect.grows_in_size or not declared_bound(suspect) or not len(entries := _entries_in_order(suspect)):
        return None
    by_first, by_middle, by_last = _kept_by(suspect, entries[[0, len(entries) // 2, -1]])
    containers = np.unique(suspect.containers)
    nested = suspect.entries[~np.isin(suspect.growth.tree.objects.parents[suspect.entries], containers)]
    shared = np.isin(np.intersect1d(by_first, by_last), nested).sum() * len(containers)
    if min(shared, len(nested)) > suspect.top_series[0]:  # so they have become more, and belong to no one entry
        return Linking.KEEPS_DROPPED
    # In a chain, the middle entry keeps half of it. The head keeps that half too, and the tail does not.
    surplus = np.isin(by_middle, by_last).sum() - np.isin(by_middle, by_first).sum()
    if abs(surplus) < max(len(entries) // 2 - 1, _SHORTEST_CHAIN):
        return None
    earlier = np.flatnonzero(np.isin(entries, suspect.growth.matches))
    is_head_newest = len(earlier) and (earlier[0] < len(entries) - 1 - earlier[-1]) == (surplus > 0)
    return Linking.BACKWARDS if is_head_newest else None


def _entries_in_order(suspect: Suspect) -> Ints:
    """Return what the fullest container holds, without its keys. The newest entry may be at either end."""
    growth, snapshot = suspect.growth, suspect.growth.snapshot
    container = growth.tree.objects.parents[suspect.example]
    held = snapshot.ref_targets[snapshot.ref_starts[container] : snapshot.ref_starts[container + 1]]
    held = held[np.isin(held, suspect.entries)]
    heaviest = held[np.argsort(growth.kept_bytes[held])[-1:]]
    return np.asarray(held[np.isin(snapshot.type_of[held], snapshot.type_of[heaviest])])


def _kept_by(suspect: Suspect, entries: Ints) -> list[Ints]:
    """Return the suspect's objects that each entry leads to, other than through its container."""
    snapshot, objects = suspect.growth.snapshot, suspect.objects[~np.isin(suspect.objects, suspect.containers)]
    rows, (refs, places) = Index(objects), spans(snapshot.ref_starts, objects)
    targets = rows.find(snapshot.ref_targets[refs])
    follows = (targets != NONE) & (snapshot.label_flags[snapshot.ref_labels[refs]] & Ref.WEAK == 0)
    starts = starts_of(np.bincount(places, minlength=len(objects)))
    return [objects[reachable(starts, targets, follows, row[row != NONE])] for row in rows.find(entries)[:, None]]
