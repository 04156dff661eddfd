"""The leaks of Bun: those of JavaScript, except that its snapshots do not say which Map or Set holds an entry."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.analysis.explain.recognisers import javascript
from snapdiff.model.arrays import spans, sum_by
from snapdiff.model.name_patterns import UNKNOWN_COLLECTION

_LEAST_BYTES_PER_ENTRY = 16  # a key, and the link to the next entry of its bucket
_MOST_CANDIDATES = 3


def unknown_collection(evidence: Evidence) -> Diagnosis | None:
    if evidence.holder.root_category != UNKNOWN_COLLECTION:
        return None
    advice = "Delete each entry when it is done with, or give the collection a size limit."
    if candidates := _large_enough(evidence):
        advice = f"The file does not say which one. Large enough to hold them: {', '.join(candidates)}. {advice}"
    return Diagnosis("cache", f"{evidence.lead.name} objects pile up in a Map or a Set", advice)


def _large_enough(evidence: Evidence) -> list[str]:
    """Return the paths of the Maps and Sets whose tables have room for all the entries, the largest first."""
    snapshot, growth = evidence.snapshot, evidence.leak.growth
    is_collection = np.array([info.name in ("Map", "Set") for info in snapshot.types], np.bool_)
    collections = np.flatnonzero(is_collection[snapshot.type_of])
    refs, places = spans(snapshot.ref_starts, collections)
    table_bytes = sum_by(places, snapshot.sizes[snapshot.ref_targets[refs]], len(collections))
    order = np.argsort(-table_bytes, kind="stable")[:_MOST_CANDIDATES]
    fitting = collections[order[table_bytes[order] >= _LEAST_BYTES_PER_ENTRY * len(evidence.leak.main.entries)]]
    paths = dict.fromkeys(str(growth.path(int(node))) for node in growth.node_of[fitting])
    return ["a variable whose name is not recorded" if path == "<scope>" else path for path in paths]


RUNTIME = javascript.RUNTIME._replace(
    recognisers=(unknown_collection, *javascript.RUNTIME.recognisers),
    without_sites="is from Bun, which records no allocation stacks, so no line is named.",
)
