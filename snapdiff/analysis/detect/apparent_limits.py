"""Finds signs that a JavaScript container has a limit. They prove none, so they only keep a leak from being sure."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.leaks import Leak
from snapdiff.model.arrays import NONE
from snapdiff.storage.schema import Note

_SLOT_BYTES, _STORE_HEADER_BYTES = 8, 16


class ApparentLimit(NamedTuple):
    entries: int
    is_in_code: bool  # or else an array was made with so many slots


def apparent_limit(leak: Leak) -> ApparentLimit | None:
    """Return the limit of one of the leak's containers. The others may be its index, as in an LRU cache."""
    parts = (part for part in leak.parts if len(part.containers) and not part.grows_in_size)
    return next(filter(None, (_in_code(part) or _preallocated(part) for part in parts)), None)


def _in_code(part: Suspect) -> ApparentLimit | None:
    """Return the length at which the user's code trims a container of this name, unless it is longer than that."""
    tree, snapshot = part.growth.tree, part.growth.snapshot
    containers, held = np.unique(tree.host[part.containers], return_counts=True)
    limits = snapshot.noted(Note.TRIMMED_AT, containers)
    per_entry = 2 if snapshot.types[snapshot.type_of[containers[0]]].is_a("Map") else 1  # a key and a value
    is_within = (limits != NONE) & (held <= per_entry * (limits + 1))
    return ApparentLimit(int(limits.max()), True) if is_within.all() else None


def _preallocated(part: Suspect) -> ApparentLimit | None:
    """Return the slots of an array that has taken in as many entries again without growing.

    V8 never leaves an array that grew by itself with so much room.
    """
    growth, snapshot, array = part.growth, part.growth.snapshot, part.growth.tree.host[part.containers[0]]
    if growth.births is None or not snapshot.types[snapshot.type_of[array]].is_a("Array") or part.loses_entries:
        return None
    held = part.entries[np.isin(growth.tree.objects.parents[part.entries], part.containers)]
    is_new = growth.births[held] > growth.heaps[0].latest_birth
    if is_new.mean() < 0.5 or np.ptp(growth.series(growth.bytes, growth.node_of[[array]])):
        return None
    store_bytes = int(snapshot.sizes[growth.tree.host == array].max())
    slots = (store_bytes - _STORE_HEADER_BYTES) // _SLOT_BYTES
    return ApparentLimit(slots, False) if len(held) < slots else None
