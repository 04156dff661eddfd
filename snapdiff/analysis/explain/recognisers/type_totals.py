"""Advice for the tables of pympler and objgraph, which have totals by type and no references."""

from __future__ import annotations

from snapdiff.analysis.explain.common_advice import FIND_HOLDER
from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.storage.schema import Trait


def _counted_types(evidence: Evidence) -> Diagnosis:
    """Name the class that grows most. Instances bring dicts and strings along, so a built-in type says less."""
    classes = [found for found in evidence.types if not found.info.traits & Trait.PLUMBING]
    lead = max(classes or evidence.types, key=lambda found: (found.bytes_delta, found.count_delta))
    verb = "keep swelling" if lead.count_delta <= 0 else "pile up"
    return Diagnosis("objects", f"{lead.name} objects {verb}", f"Something keeps them. {FIND_HOLDER}", lead)


RUNTIME = Runtime((), _counted_types)
