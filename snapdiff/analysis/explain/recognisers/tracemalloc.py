"""Advice for tracemalloc dumps, which have blocks of memory by line and no references."""

from __future__ import annotations

from snapdiff.analysis.explain.common_advice import FIND_HOLDER
from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.storage.schema import Root


def _traced_blocks(evidence: Evidence) -> Diagnosis:
    site = evidence.holder if evidence.root_kind == Root.USER else None
    if evidence.grows_in_size:
        advice = f"That line adds to a list, a dict or a buffer that is never shortened. {FIND_HOLDER}"
        return Diagnosis("buffer", "One block of memory keeps swelling", advice, site=site)
    return Diagnosis(
        "allocations", "What one place allocates is never freed", f"Something keeps it. {FIND_HOLDER}", site=site
    )


RUNTIME = Runtime(
    (), _traced_blocks, blind_spots="tracemalloc does not see the data of torch tensors, nor most native memory."
)
