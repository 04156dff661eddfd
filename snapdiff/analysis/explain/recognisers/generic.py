"""Advice that holds in any language, for a format that registers none of its own."""

from __future__ import annotations

from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence


def _growth(evidence: Evidence) -> Diagnosis:
    title = f"{evidence.lead.name} objects {'get ever larger' if evidence.grows_in_size else 'pile up'}"
    if not evidence.snapshot.about.has_graph:
        return Diagnosis(
            "objects", title, "Something keeps them. This format has no references, so it cannot say what."
        )
    advice = f"Remove the entries of {evidence.holder_name} when they are finished with, or limit its size."
    return Diagnosis("container", title, advice, edits_holder=True)


RUNTIME = Runtime((), _growth)
