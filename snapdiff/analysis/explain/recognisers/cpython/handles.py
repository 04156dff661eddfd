"""What a library keeps for as long as the user's code keeps a handle on it, as Dask does for each Future."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.authors import is_kept_by_user
from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.members import has_finalizer, references_to
from snapdiff.model.arrays import Ints
from snapdiff.model.units import short_name
from snapdiff.storage.schema import Origin

_MOST_MISMATCH = 0.1
_SAMPLED = 20


def kept_handles(evidence: Evidence) -> Diagnosis | None:
    """Recognise a library's container that gains one entry for each of its objects with a finalizer that you keep."""
    snapshot, growth, series = evidence.snapshot, evidence.leak.growth, evidence.leak.main.top_series
    if evidence.grows_in_size or not evidence.owner_type or evidence.owner_type.origin != Origin.LIBRARY:
        return None
    libraries = {snapshot.library_of(info.name) for info in evidence.route_types if info.origin == Origin.LIBRARY}
    totals, entries = growth.by_type.totals_by(growth.by_type.keys), series[-1] - series[0]
    for key in totals.keys[np.abs(totals.count_delta - entries) < _MOST_MISMATCH * entries].tolist():
        info = growth.types[key]
        if not ((library := snapshot.library_of(info.name)) and library in libraries and has_finalizer(snapshot, info)):
            continue
        handles = np.flatnonzero(growth.type_numbers[snapshot.type_of] == key)
        if (handle := _kept_only_by_user(evidence.tree, handles[:: len(handles) // _SAMPLED + 1])) is not None:
            name, holder = short_name(info.name), growth.path(int(growth.node_of[handle]))
            return Diagnosis(
                "container",
                f"Your code keeps {name} objects, and {library.name} keeps an entry for each",
                f"Each {name} has a finalizer, which cannot run while you keep it. Remove it from "
                f"{holder.last_name} when it is done with. If {evidence.holder.container} still grows then, the "
                f"leak is in {library}.",
                stored_at=[],
                is_users=True,
                holder=holder,
            )
    return None


def _kept_only_by_user(tree: HolderTree, objects: Ints) -> int | None:
    """Return one of the objects, if most have a single reference, and that is the user's."""
    snapshot = tree.snapshot
    targets, counts = np.unique(snapshot.ref_targets[references_to(snapshot, objects)], return_counts=True)
    kept: list[int] = [obj for obj in targets[counts == 1].tolist() if is_kept_by_user(tree, obj)]
    return kept[len(kept) // 2] if 2 * len(kept) > len(objects) else None
