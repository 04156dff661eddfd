"""Leaks of what a browser or Node provides: DOM nodes, performance entries, contexts and compiled code."""

from __future__ import annotations

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.analysis.explain.recognisers.javascript.containers import own_way_out
from snapdiff.analysis.explain.recognisers.javascript.matching import growing
from snapdiff.storage.schema import Root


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
