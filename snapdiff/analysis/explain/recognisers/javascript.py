"""The leaks of Node programs and web pages."""

from __future__ import annotations

import re

from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence, Growing
from snapdiff.model.name_patterns import EVENTS, THREE_ASSET

_THREE = ("three.js material", "three.js texture", "three.js geometry")


def _growing(evidence: Evidence, pattern: str) -> Growing | None:
    """The topmost type of such a name that grows about as fast as the entries do."""
    names = [found.info.name for found in evidence.types if re.fullmatch(pattern, found.info.name)]
    return evidence.find(*names)


def detached_dom(evidence: Evidence) -> Diagnosis | None:
    node = evidence.find("detached DOM node")
    if node is None or (
        node.share < 0.2 and evidence.lead.share >= 0.2 and not evidence.lead.is_a("detached DOM node")
    ):
        return None
    advice = (
        "They were taken out of the document, and a script still refers to them. One reference keeps a whole tree: "
        f"remove them from {evidence.holder_name}, and remove the listeners that mention them."
    )
    return Diagnosis("detached-dom", "Detached DOM trees are kept", advice, node)


def timers(evidence: Evidence) -> Diagnosis | None:
    timer = _growing(evidence, r"Timeout|(blink::)?(DOMTimer|ScheduledAction)")
    if timer is None:
        return None
    advice = "Each keeps its callback's variables. Keep its id, and call clearInterval or clearTimeout when it is done."
    return Diagnosis("timers", "Timers are started and never cleared", advice, timer)


def listeners(evidence: Evidence) -> Diagnosis | None:
    in_browser = _growing(evidence, r"(blink::)?(V8|JS|Registered)?EventListener|Listener")
    is_event = evidence.entry_type.is_a("Function") and any(EVENTS.fits(s.name) for s in evidence.holder.unrolled())
    if evidence.grows_in_size or not (in_browser or is_event):
        return None
    advice = (
        "Each listener keeps the variables that it closes over. Remove it with removeEventListener or off, "
        "passing the very same function, or add it with an AbortSignal or only once."
    )
    return Diagnosis("listeners", "Listeners are never removed", advice)


def tensors(evidence: Evidence) -> Diagnosis | None:
    tensor = evidence.find("TensorFlow.js tensor")
    if tensor is None:
        return None
    advice = "Wrap the step in tf.tidy(), or call dispose() on each tensor. Every startScope() needs an endScope()."
    if tensor.is_a("Variable"):
        advice = "tf.tidy() never frees a variable. Call dispose() on each model and optimizer, or make only one."
    return Diagnosis("tensors", "Tensors are never disposed", advice, tensor)


def three_clones(evidence: Evidence) -> Diagnosis | None:
    lead = evidence.lead
    part = evidence.find(*_THREE)
    if part and not lead.is_a(*_THREE) and not THREE_ASSET.fits(lead.info.name):
        advice = (
            f"Remove each {lead.name} from {evidence.holder_name} when it is done with, "
            f"and call dispose() on its {part.name}, or share one."
        )
        return Diagnosis("clones", f"{lead.name} objects pile up, each with its own {part.name}", advice)
    if evidence.grows_in_size or not (lead.is_a(*_THREE) or THREE_ASSET.fits(lead.info.name)):
        return None
    advice = (
        f"Share one {lead.name} instead of cloning it for each object. Where each needs its own, remove it from "
        f"{evidence.holder_name} and call dispose() on it and its textures, which frees their GPU memory too."
    )
    return Diagnosis("clones", f"{lead.name} clones pile up", advice)


def observers(evidence: Evidence) -> Diagnosis | None:
    observer = _growing(evidence, r"(Resize|Mutation|Intersection|Performance)Observer")
    if observer is None:
        return None
    return Diagnosis("listeners", f"{observer.name}s are never disconnected", "Call disconnect() on each.", observer)


def promises(evidence: Evidence) -> Diagnosis | None:
    if not evidence.leak.main.gains_only_parts or not evidence.find("Promise"):
        return None
    advice = (
        "Each then() or race() on a promise that never settles stays with it. Let it settle, or use an AbortSignal."
    )
    return Diagnosis("promises", "Reactions pile up on a pending promise", advice)


def attached_dom(evidence: Evidence) -> Diagnosis | None:
    if evidence.holder.names[:1] != ["document"] or not evidence.lead.info.name.startswith(
        ("<", "HTML", "SVG", "Text")
    ):
        return None
    advice = "Remove the old elements as you add new ones, or show only those in view."
    return Diagnosis("container", f"{evidence.lead.name} elements pile up in the document", advice)


def container(evidence: Evidence) -> Diagnosis:
    name, lead = evidence.holder_name, evidence.lead
    if evidence.grows_in_size or lead.is_a("(concatenated string)"):
        return Diagnosis(
            "buffer", f"{name} gets ever larger", f"Drop the part of {name} that has been used, or limit it."
        )
    if evidence.container_is_a("Map", "Object"):
        advice = f"Delete each entry of {name} when it is done with, give it a size limit, or use a WeakMap."
        return Diagnosis("cache", f"{lead.name} objects fill a map that has no limit", advice)
    advice = f"Remove the entries of {name} when they are finished with, or keep only the latest."
    return Diagnosis("container", f"{lead.name} objects pile up in {name}", advice)


RUNTIME = Runtime(
    (timers, observers, listeners, detached_dom, attached_dom, tensors, three_clones, promises),
    container,
    without_sites="has no allocation stacks, so no line is named. Track allocations while you record it.",
    blind_spots=(
        "A heap snapshot does not show GPU memory, nor tensors that were dropped without dispose(). "
        "Check renderer.info.memory and tf.memory() for those."
    ),
)
