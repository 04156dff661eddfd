"""Recognisers give a leak its kind and its advice, in the terms of its runtime. They never decide the verdict."""

from __future__ import annotations

import importlib
from collections import defaultdict

from snapdiff.analysis.detect.leaks import Leak
from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.formats import format_of
from snapdiff.model.snapshot import SnapshotInfo

_SKIPPED_REMOVAL = "Look for what skips their removal, such as an error, a timeout, or a case that its test misses."


def runtime_of(about: SnapshotInfo) -> Runtime:
    """Return the advice that `formats.py` registers for a snapshot's runtime."""
    runtime: Runtime = importlib.import_module(f"{__name__}.{format_of(about.runtime).advice}").RUNTIME
    return runtime


def joined_by_cause(leaks: list[Leak]) -> list[Leak]:
    """Join the leaks that have one known cause, though they share no objects."""
    groups: defaultdict[object, list[Leak]] = defaultdict(list)
    for leak in sorted(leaks, key=lambda leak: leak.bytes[0] - leak.bytes[-1]):
        evidence, causes = Evidence(leak), runtime_of(leak.growth.snapshot.about).common_causes
        cause = next(filter(None, (recognise(evidence) for recognise in causes)), None)
        groups[(cause.title, cause.calls, leak.growth) if cause else leak].append(leak)
    return [
        Leak([part for leak in some for part in leak.parts], some[0].referrers) if len(some) > 1 else some[0]
        for some in groups.values()
    ]


def diagnose(evidence: Evidence) -> list[Diagnosis]:
    """Return all that is known of the objects, and one answer on their holder. The first gives the leak its kind."""
    runtime = runtime_of(evidence.snapshot.about)
    if known := runtime.known_holder(evidence.holder):
        return [known._replace(is_users=True)]
    answers, knows_holder = [], False
    for recognise in runtime.recognisers:
        is_reason = recognise in runtime.reasons
        if (is_reason or not knows_holder) and (answer := recognise(evidence)):
            answers.append(answer)
            knows_holder |= not is_reason
    answers += [] if knows_holder else [runtime.otherwise(evidence)]
    if evidence.are_survivors and answers[-1].edits_holder:
        title = f"Some {evidence.subject} stay behind in {evidence.holder_name}"
        answers[-1] = answers[-1]._replace(title=title, reason=evidence.turnover, advice=_SKIPPED_REMOVAL)
    return answers
