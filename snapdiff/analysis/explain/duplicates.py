"""Measures how many objects are copies of one another."""

from __future__ import annotations

import numpy as np

from snapdiff.graph.hashing import Index, factorize, mix
from snapdiff.graph.members import targets_of
from snapdiff.model.arrays import NONE, Ints, spans
from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import Note, Ref, Trait

_DEPTH = 8
_MOST_COMPARED = 2000
_MOST_PARTS = 200_000
_FEWEST_COMPARED = 4


def _repeated_share(values: Ints) -> float | None:
    if len(values) < _FEWEST_COMPARED:
        return None
    groups, _ = factorize(values)
    return float((np.bincount(groups)[groups] > 1).mean())


def identical_buffers(snapshot: Snapshot, objects: Ints) -> float | None:
    """Return the share of these objects' buffer bytes that has a duplicate, if buffers are most of their bytes."""
    groups = snapshot.noted(Note.COPY_GROUP, objects)
    sizes = snapshot.sizes[objects]
    if (groups > 0).sum() < _FEWEST_COMPARED or sizes[groups != NONE].sum() < sizes.sum() / 2:
        return None
    groups, sizes = groups[groups > 0], sizes[groups > 0]
    numbers, _ = factorize(groups)
    return float(np.average(np.bincount(numbers)[numbers] > 1, weights=sizes + 1))


def identical_objects(snapshot: Snapshot, leading: Ints, owned: Ints) -> float | None:
    """Return the share of `leading` that have a duplicate: the same type, with identical fields.

    Files hold no values, so two equal numbers or short strings that are separate objects count as different.
    """
    if np.isin(leading, snapshot.lost_objects).any():  # the file does not say what those hold
        return None
    leading = leading[-_MOST_COMPARED:]
    parts, is_owned = leading, Index(owned)
    frontier = leading
    for _ in range(_DEPTH):
        reached = np.unique(targets_of(snapshot, frontier))
        frontier = np.setdiff1d(reached[is_owned.find(reached) != NONE], parts)
        if not len(frontier) or len(parts) + len(frontier) > _MOST_PARTS:
            break
        parts = np.concatenate([parts, frontier])

    refs, sources = spans(snapshot.ref_starts, parts)
    is_content = snapshot.label_flags[snapshot.ref_labels[refs]] & (Ref.WEAK | Ref.LAST_RESORT) == 0
    refs, sources = refs[is_content], sources[is_content]
    targets = snapshot.ref_targets[refs].astype(np.int64)
    inner = Index(parts).find(targets)
    types, groups = snapshot.type_of[parts].astype(np.int64), snapshot.noted(Note.COPY_GROUP, parts)
    is_structure = snapshot.types_with(Trait.COLLECTED)[types] & ~snapshot.types_with(Trait.OPAQUE)[types]
    is_structure &= ~snapshot.types_with(Trait.WEAK)[types]  # the file does not say what it refers to
    is_structure &= ~np.array([info.is_a("_ctypes._CData") for info in snapshot.types])[types]  # such as a handle
    own = np.where(groups > 0, mix(types, groups), np.where(is_structure, types, mix(parts.astype(np.int64), -1)))
    follows = groups[sources] == NONE
    hashes, is_unknown = own, groups == 0
    for _ in range(_DEPTH):
        entries = mix(np.where(inner == NONE, targets, hashes[inner]), snapshot.ref_labels[refs])
        hashes = own.copy()
        np.add.at(hashes, sources[follows], entries[follows])
        is_unknown[sources[(inner != NONE) & is_unknown[inner]]] = True
    # Objects without any contents are all alike, but they are no copies.
    has_contents = (np.bincount(sources, minlength=len(parts)) > 0) | (groups > 0)
    return _repeated_share(hashes[: len(leading)][(has_contents & ~is_unknown)[: len(leading)]])
