"""Advice for tracemalloc dumps, which have blocks of memory by line and no references."""

from __future__ import annotations

from snapdiff.analysis.explain.common_advice import FIND_HOLDER
from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.model.stacks import site_text
from snapdiff.storage.schema import Frame, Root


def _traced_blocks(evidence: Evidence) -> Diagnosis:
    # The reader labels each block with the user's line that leads to it, which is the one to name first.
    lines = (
        Frame(frame.file, frame.line) for frame in evidence.snapshot.stacks.frames if evidence.root_kind == Root.USER
    )
    label = evidence.tree.labels[evidence.tree.claimed_as[evidence.leak.main.example]]
    site = next((line for line in lines if site_text(line) == label.text), None)
    if evidence.grows_in_size:
        advice = f"That line adds to a list, a dict or a buffer that is never shortened. {FIND_HOLDER}"
        return Diagnosis("buffer", "One block of memory keeps swelling", advice, site=site)
    return Diagnosis(
        "allocations", "What one place allocates is never freed", f"Something keeps it. {FIND_HOLDER}", site=site
    )


RUNTIME = Runtime(
    (),
    _traced_blocks,
    blind_spots=lambda _: "tracemalloc does not see the data of torch tensors, nor most native memory.",
)
