"""Leaks of what a browser or Node provides: DOM nodes, performance entries, workers, streams, contexts and code."""

from __future__ import annotations

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.analysis.explain.recognisers.javascript.containers import own_way_out
from snapdiff.analysis.explain.recognisers.javascript.matching import growing
from snapdiff.graph.members import attributes_of
from snapdiff.storage.schema import Root

_SAMPLED = 200


def detached_dom(evidence: Evidence) -> Diagnosis | None:
    node = evidence.find("detached DOM node")
    if node is None or (
        node.share < 0.2 and evidence.lead.share >= 0.2 and not evidence.lead.is_a("detached DOM node")
    ):
        return None
    advice = (
        f"Remove them from {evidence.holder_name}, and remove the listeners that mention them.{own_way_out(evidence)}"
    )
    reason = "They were taken out of the document, and a script still refers to them. One reference keeps a whole tree."
    return Diagnosis("detached-dom", "Detached DOM trees are kept", advice, node, reason=reason, edits_holder=True)


def attached_dom(evidence: Evidence) -> Diagnosis | None:
    if evidence.holder.names[:1] != ["document"] or not evidence.lead.info.name.startswith(
        ("<", "HTML", "SVG", "Text")
    ):
        return None
    advice = "Remove the old elements as you add new ones, or show only those in view."
    return Diagnosis("container", f"{evidence.lead.name} elements pile up in the document", advice)


def user_timing(evidence: Evidence) -> Diagnosis | None:
    is_collected = evidence.root_kind == Root.USER and any(map(evidence.on_route, ("Array", "Map", "Set", "Object")))
    if is_collected or not growing(evidence, "Performance(Mark|Measure)"):
        return None
    reason = "performance.mark() and performance.measure() keep every entry."
    advice = "Call performance.clearMarks() and performance.clearMeasures() once you have read them."
    return Diagnosis("container", "Performance entries are never cleared", advice, reason=reason, is_users=True)


def running_workers(evidence: Evidence) -> Diagnosis | None:
    """Recognise Node's worker threads by their native handles, which they let go of when they end."""
    workers = evidence.find("Worker")
    members = (attributes_of(evidence.snapshot, int(obj)) for obj in (workers.objects[-_SAMPLED:] if workers else ()))
    if not any({"onexit", "messagePort"} <= own.keys() for own in members):
        return None
    return Diagnosis(
        "workers",
        "Worker threads are started and never end",
        "Call terminate() on each when it is done with, or use a pool of them.",
        workers,
        ("Each has a heap of its own, which is not in these figures, and is usually far larger.",),
        reason="A worker runs for as long as it has a timer, a listener or an open port.",
        subject="worker threads running",
    )


def stream_buffer(evidence: Evidence) -> Diagnosis | None:
    remedies = {
        "_writableState": "When write() returns false, wait for the 'drain' event, or use stream.pipeline().",
        "_readableState": "Stop pushing when push() returns false.",
    }
    state = next((name for name in evidence.holder.names[-2:] if name in remedies), None)
    if state is None:
        return None
    advice = f"{remedies[state]} Check that something reads the stream."
    reason = "A stream buffers all that it is given until that is consumed."
    return Diagnosis("container", "Data waits in a stream's buffer", advice, reason=reason, subject="data in a stream")


def contexts(evidence: Evidence) -> Diagnosis | None:
    if not any(found.is_a("JavaScript realm") for found in evidence.types):
        return None
    reason = "Each keeps a whole vm context or frame alive, with its own copy of every built-in object."
    return Diagnosis("contexts", "vm contexts or frames are kept", "", reason=reason, subject="vm contexts")


def generated_code(evidence: Evidence) -> Diagnosis | None:
    if not any(found.is_a("generated code") for found in evidence.types) or contexts(evidence):
        return None
    advice = "Compile each piece of code once, and reuse the function."
    reason = "They hold code that was compiled while the program ran, as by new Function() or vm."
    return Diagnosis(
        "generated-code",
        "Generated functions are kept",
        advice,
        evidence.find("Function"),
        reason=reason,
        subject="generated code",
        workaround="If your code has it compile the same thing again and again, do that once and reuse the result.",
    )
