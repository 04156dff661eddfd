"""Finds the objects that `weakref.finalize` waits for. Its records last as long as whatever keeps those."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.graph.members import references_to
from snapdiff.model.arrays import NONE, Ints
from snapdiff.storage.schema import Trait

_MOST_EACH = 4  # with more finalizers for each object, whoever adds them is at fault


def awaited_by(suspect: Suspect) -> Ints:
    """Return the objects whose end would run the suspect's finalizers. Most suspects have none."""
    growth, snapshot = suspect.growth, suspect.growth.snapshot
    if not any(growth.types[key].name == "weakref.finalize._Info" for key in np.unique(suspect.by_type.keys)):
        return suspect.objects[:0]
    references = suspect.objects[snapshot.types_with(Trait.WEAK)[snapshot.type_of[suspect.objects]]]
    return np.unique(snapshot.sources_of(references_to(snapshot, references, that_hold=False)))


def kept_elsewhere(suspect: Suspect) -> Ints:
    """Return those of them that pile up in step with the records, unless the records keep any of these themselves."""
    growth, snapshot = suspect.growth, suspect.growth.snapshot
    awaited = awaited_by(suspect)
    rows = growth.row_of[growth.node_of[awaited]]
    if not len(piling := awaited[(rows != NONE) & (growth.counts[rows, -1] > growth.counts[rows, 0])]):
        return np.asarray(piling)
    holders = snapshot.sources_of(references_to(snapshot, piling))
    if np.isin(np.append(piling, holders), suspect.objects).any():
        return np.asarray(piling[:0])
    piling = piling[~growth.is_entry_of_bounded[growth.node_of[piling]]]
    return np.asarray(
        piling if _MOST_EACH * len(piling) >= suspect.top_series[-1] - suspect.top_series[0] else piling[:0]
    )
