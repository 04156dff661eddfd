"""Finds signs that a container has a limit. They prove none, so they only keep a leak from being sure."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.authors import outermost_library_object
from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.bounds import unbounded_holders
from snapdiff.analysis.detect.leaks import Leak
from snapdiff.model.arrays import NONE
from snapdiff.storage.schema import Note, Root

_MOST_WITHOUT_GROWING = 70  # an array grows by half and 16 more, so a shorter one can double its entries in that room


def seems_limited(leak: Leak) -> bool:
    """Whether code trims all of the leak's containers, or one is preallocated. In a library, the rest are its index."""
    tree, is_alone = leak.growth.tree, len(leak.parts) == 1 and not leak.referrers
    arrays = (part for part in leak.parts if is_alone or outermost_library_object(tree, part.example))
    return trimmed_at(leak) is not None or any(map(_is_preallocated, arrays))


def trimmed_at(leak: Leak) -> int | None:
    """Return the length at which the user's code trims the leak's first container, if it trims them all."""
    limits = [_trimmed_at(part) for part in leak.parts]
    return None if None in limits else limits[0]


def _trimmed_at(part: Suspect) -> int | None:
    tree, snapshot = part.growth.tree, part.growth.snapshot
    containers, held = np.unique(tree.host[part.containers], return_counts=True)
    if not len(containers) or ((limits := snapshot.noted(Note.TRIMMED_AT, containers)) == NONE).any():
        return None
    if snapshot.about.runtime == "cpython":
        return None if unbounded_holders(part) else int(limits.max())
    # JavaScript is matched by name, so only one class of the user's may have a container of that name.
    named = snapshot.notes[Note.TRIMMED_AT].objects
    named = named[(tree.claimed_as[named] == tree.claimed_as[containers[0]]) & (tree.kind_of[named] == Root.USER)]
    owner_types = np.unique(snapshot.type_of[tree.host[tree.objects.parents[named]]])
    per_entry = 2 if snapshot.types[snapshot.type_of[containers[0]]].is_a("Map") else 1  # a key and a value
    return int(limits.max()) if len(owner_types) <= 1 and (held <= per_entry * (limits + 1)).all() else None


def _is_preallocated(part: Suspect) -> bool:
    """Whether an array has taken in as many entries again without growing.

    V8 never leaves an array that grew by itself with so much room, unless it is full of numbers, which do not show.
    """
    growth, tree, snapshot = part.growth, part.growth.tree, part.growth.snapshot
    if growth.births is None or part.grows_in_size or not len(part.containers) or part.loses_entries:
        return False
    array = int(tree.host[part.containers[0]])
    if not snapshot.types[snapshot.type_of[array]].is_a("Array"):
        return False
    held = part.entries[np.isin(tree.objects.parents[part.entries], part.containers)]
    are_buckets = snapshot.types[snapshot.type_of[part.example]].is_a("Array", "Map", "Set")
    if are_buckets or len(held) <= _MOST_WITHOUT_GROWING:
        return False
    is_new = growth.births[held] > growth.heaps[0].latest_birth
    return bool(is_new.mean() >= 0.5 and not np.ptp(growth.series(growth.bytes, growth.node_of[[array]])))
