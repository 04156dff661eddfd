"""Recognisers give a leak that the generic rule found its kind and its advice, in the terms of its runtime."""

from __future__ import annotations

from snapdiff.analysis.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.evidence import Evidence
from snapdiff.analysis.recognisers import cpython, javascript, totals, unity
from snapdiff.model.snapshot import About

_RUNTIMES = {
    "cpython": cpython.RUNTIME,
    "unity": unity.RUNTIME,
    "v8": javascript.RUNTIME,
    "pytorch-cuda": totals.CUDA,
    "tracemalloc": totals.TRACEMALLOC,
    "pympler": totals.TYPE_TOTALS,
    "objgraph": totals.TYPE_TOTALS,
}


def runtime_of(about: About) -> Runtime:
    return _RUNTIMES.get(about.runtime, cpython.RUNTIME)


def diagnose(evidence: Evidence) -> Diagnosis:
    runtime = runtime_of(evidence.snapshot.about)
    answers = (recognise(evidence) for recognise in runtime.recognisers)
    return runtime.known_holder(evidence.holder) or next(filter(None, answers), None) or runtime.otherwise(evidence)
