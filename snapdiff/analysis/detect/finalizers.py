"""Finds the objects that `weakref.finalize` waits for. Its records last as long as whatever keeps those."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.graph.members import references_to
from snapdiff.model.arrays import Ints
from snapdiff.storage.schema import Trait


def awaited_by(suspect: Suspect) -> Ints:
    """Return the objects whose end would run the suspect's finalizers. Most suspects have none."""
    growth, snapshot = suspect.growth, suspect.growth.snapshot
    if not any(growth.types[key].name == "weakref.finalize._Info" for key in np.unique(suspect.by_type.keys)):
        return suspect.objects[:0]
    references = suspect.objects[snapshot.types_with(Trait.WEAK)[snapshot.type_of[suspect.objects]]]
    return np.unique(snapshot.sources_of(references_to(snapshot, references, that_hold=False)))


def kept_elsewhere(suspect: Suspect) -> Ints:
    """Return the same, unless the finalizers' own functions and arguments keep a fair part of those objects."""
    snapshot = suspect.growth.snapshot
    if not len(awaited := awaited_by(suspect)):
        return awaited
    holding = references_to(snapshot, awaited)
    by_records = snapshot.ref_targets[holding[np.isin(snapshot.sources_of(holding), suspect.objects)]]
    others = np.setdiff1d(awaited, np.union1d(by_records, suspect.objects))
    return others if 2 * len(others) > len(awaited) else others[:0]
