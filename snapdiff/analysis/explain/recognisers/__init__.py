"""Recognisers give a leak its kind and its advice, in the terms of its runtime. They never decide the verdict."""

from __future__ import annotations

import importlib

from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.formats import format_of
from snapdiff.model.snapshot import SnapshotInfo


def runtime_of(about: SnapshotInfo) -> Runtime:
    """Return the advice that `formats.py` registers for a snapshot's runtime."""
    runtime: Runtime = importlib.import_module(f"{__name__}.{format_of(about.runtime).advice}").RUNTIME
    return runtime


def diagnose(evidence: Evidence) -> Diagnosis:
    """Return the answer of the first recogniser that knows this leak, or else the runtime's general advice."""
    runtime = runtime_of(evidence.snapshot.about)
    answers = (recognise(evidence) for recognise in runtime.recognisers)
    return runtime.known_holder(evidence.holder) or next(filter(None, answers), None) or runtime.otherwise(evidence)
