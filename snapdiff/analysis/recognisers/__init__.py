"""Recognisers give a leak that the generic rule found its kind and its advice. The first that answers wins."""

from __future__ import annotations

from collections.abc import Callable

from snapdiff.analysis.evidence import Diagnosis, Evidence
from snapdiff.analysis.recognisers import arrays, generic, python

_RECOGNISERS: tuple[Callable[[Evidence], Diagnosis | None], ...] = (
    python.uncollected_garbage,
    python.natively_held,
    generic.swelling_buffer,
    python.threads,
    python.tasks,
    python.figures,
    python.exceptions,
    arrays.autograd_graphs,
    arrays.pinning_views,
    python.cached_function,
    python.weak_table,
    python.listeners,
    python.loggers,
    generic.asset_clones,
    arrays.tensors,
    generic.cache,
    generic.chain,
    generic.identical_clones,
)


def diagnose(evidence: Evidence) -> Diagnosis:
    answers = (recognise(evidence) for recognise in _RECOGNISERS)
    return next(filter(None, answers), None) or generic.container(evidence)
