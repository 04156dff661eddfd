"""The leaks of Node programs and web pages."""

from __future__ import annotations

import re
from itertools import takewhile

import numpy as np

from snapdiff.analysis.detect.apparent_limits import trimmed_at
from snapdiff.analysis.detect.authors import script_of
from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence, Growing
from snapdiff.graph.members import attributes_of, prototypes_of
from snapdiff.model.arrays import NONE, spans
from snapdiff.model.name_patterns import EVENTS, THREE_ASSET
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.units import size
from snapdiff.storage.schema import Frame, Note, Origin, Ref, Root

_THREE = ("three.js material", "three.js texture", "three.js geometry")
_LONG_STRING_BYTES = 1000
_TENSOR = "TensorFlow.js tensor"
_GPU_HANDLE = r"WebGL(Buffer|Texture|VertexArrayObject|Program|Framebuffer)|GPU(Buffer|Texture)"


def _growing(evidence: Evidence, pattern: str) -> Growing | None:
    """The topmost type of such a name that grows about as fast as the entries do."""
    names = [found.info.name for found in evidence.types if re.fullmatch(pattern, found.info.name)]
    return evidence.find(*names)


def _keeping(evidence: Evidence, pattern: str) -> Growing | None:
    """A growing type of such a name that keeps most of the leak, or is a second holder of it, and no mere part."""
    growth = evidence.leak.growth
    for found in (found for found in evidence.types if re.fullmatch(pattern, found.info.name)):
        is_part = np.isin(growth.nodes.lineage(int(growth.node_of[found.objects[-1]])), evidence.leak.main.tops).any()
        if found.share >= 0.5 or (evidence.find(found.info.name) and not is_part):
            return found
    return None


def _own_way_out(evidence: Evidence) -> str:
    """Name the entries' own method for their end. In a bundle, a library's registry cannot be told from the user's."""
    methods = {name for members in prototypes_of(evidence.snapshot, evidence.route[-1].obj) for name in members}
    verb = next((verb for verb in ("destroy", "dispose") if verb in methods), None)
    return f" Each entry has a {verb}() method, which may do that." if verb else ""


def perhaps_limited(evidence: Evidence) -> Diagnosis | None:
    if not evidence.seems_limited:
        return None
    reason = (
        f"Your code trims a container of that name at {limit:,} entries."
        if (limit := trimmed_at(evidence.leak))
        else "They fill an array that was made at its full length, as in a cache with a maximum size."
    )
    title = f"{evidence.subject} pile up in {evidence.owner_name}, which seems to have a limit"
    kind = "cache" if evidence.container_is_a("Map") else "container"
    return Diagnosis(kind, title, "Nothing to fix, if that size suits the machine.", reason=reason, is_users=True)


def pinning_slices(evidence: Evidence) -> Diagnosis | None:
    """Recognise substrings that each keep a long string which nothing else needs."""
    slices, whole = evidence.find("(sliced string)"), evidence.find("(string)", "(concatenated string)")
    if slices is None or whole is None or whole.bytes_delta < _LONG_STRING_BYTES * whole.count_delta:
        return None
    kept_bytes = int(evidence.leak.growth.kept_bytes[slices.objects].sum())
    if 2 * kept_bytes < evidence.leak.bytes[-1]:
        return None
    return Diagnosis(
        "views",
        "Substrings pin the long strings that they were cut from",
        "If they are much shorter, store a copy, such as structuredClone(text).",
        slices,
        details=(f"Each keeps {size(kept_bytes / len(slices.objects))} alive.",),
        reason="The result of slice(), split() or a match keeps the whole of its source.",
        subject="substrings",
    )


def detached_dom(evidence: Evidence) -> Diagnosis | None:
    node = evidence.find("detached DOM node")
    if node is None or (
        node.share < 0.2 and evidence.lead.share >= 0.2 and not evidence.lead.is_a("detached DOM node")
    ):
        return None
    advice = (
        f"Remove them from {evidence.holder_name}, and remove the listeners that mention them.{_own_way_out(evidence)}"
    )
    reason = "They were taken out of the document, and a script still refers to them. One reference keeps a whole tree."
    return Diagnosis("detached-dom", "Detached DOM trees are kept", advice, node, reason=reason, edits_holder=True)


def timers(evidence: Evidence) -> Diagnosis | None:
    timer = _growing(evidence, r"Timeout|(blink::)?(DOMTimer|ScheduledAction)")
    if timer is None or evidence.are_finished(timer):
        return None
    advice = "Keep its id, and call clearInterval or clearTimeout when it is done."
    reason = "Each timer is still set, and keeps its callback's variables."
    return Diagnosis(
        "timers", "Timers are started and never cleared", advice, timer, reason=reason, subject="timers set"
    )


def listeners(evidence: Evidence) -> Diagnosis | None:
    in_browser = _keeping(evidence, r"(blink::)?(V8|JS|Registered)?EventListener|Listener")
    is_event = evidence.entry_type.is_a("Function") and any(EVENTS.fits(s.name) for s in evidence.holder.unrolled())
    # eventemitter3, which Phaser and PixiJS use, wraps each listener in a record.
    is_event |= "_events" in evidence.holder.names and "fn" in attributes_of(evidence.snapshot, evidence.route[-1].obj)
    if evidence.grows_in_size or not (in_browser or is_event):
        return None
    advice = (
        "Remove it with removeEventListener or off, passing the very same function, or add it with an AbortSignal or "
        "only once."
    )
    reason = "Each listener keeps the variables that it closes over."
    is_runtimes = in_browser or "_events" in evidence.holder.names
    title = "Listeners are never removed"
    return Diagnosis(
        "listeners", title, advice, reason=reason, subject="adding listeners", edits_holder=not is_runtimes
    )


def tensors(evidence: Evidence) -> Diagnosis | None:
    tensor = evidence.find(_TENSOR)
    if tensor is None or evidence.are_finished(tensor):
        return None
    advice = "Wrap the step in tf.tidy(), or call dispose() on each tensor. Every startScope() needs an endScope()."
    if tensor.is_a("Variable"):
        advice = "tf.tidy() never frees a variable. Call dispose() on each model and optimizer, or make only one."
    return Diagnosis("tensors", "Tensors are never disposed", advice, tensor, is_users=True)


def disposed_tensors(evidence: Evidence) -> Diagnosis | None:
    tensor = evidence.find(_TENSOR)
    if tensor is None or not evidence.are_finished(tensor):
        return None
    reason = "The tensors have been disposed already, so only their JavaScript objects are left."
    return Diagnosis("tensors", "Disposed tensors are kept", "", tensor, reason=reason, subject="disposed tensors")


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
    observer = _keeping(evidence, r"(Resize|Mutation|Intersection|Performance)Observer")
    if observer is None:
        return None
    return Diagnosis("listeners", f"{observer.name}s are never disconnected", "Call disconnect() on each.", observer)


def user_timing(evidence: Evidence) -> Diagnosis | None:
    is_collected = evidence.root_kind == Root.USER and evidence.on_route("Array")
    if is_collected or not _growing(evidence, "Performance(Mark|Measure)"):
        return None
    reason = "performance.mark() and performance.measure() keep every entry."
    advice = "Call performance.clearMarks() and performance.clearMeasures() once you have read them."
    return Diagnosis("container", "Performance entries are never cleared", advice, reason=reason, is_users=True)


def gpu_objects(evidence: Evidence) -> Diagnosis | None:
    """Recognise the handles of GPU memory, which a renderer keeps until it is told to release them."""
    handle = _growing(evidence, _GPU_HANDLE)
    if handle is None:
        return None
    advice = (
        "Call dispose() or destroy() on each geometry and texture when you drop it, or else delete it in the context."
    )
    if evidence.find("three.js attribute", *_THREE):
        advice = (
            "scene.remove() frees nothing. Call dispose() on the geometry, the material and the textures of each mesh."
        )
    reason = f"Each comes with a {handle.name}, whose GPU memory is not in these figures."
    return Diagnosis(
        "clones", "GPU resources are never released", advice, reason=reason, subject="GPU resources", is_users=True
    )


def promises(evidence: Evidence) -> Diagnosis | None:
    promise = evidence.find("Promise")
    if not evidence.leak.main.gains_only_parts or promise is None:
        return None
    maker = _chain_maker(evidence, promise)
    if maker is None:
        return Diagnosis(
            "promises",
            "Reactions pile up on a pending promise",
            "Let it settle, or use an AbortSignal.",
            reason="Each then() or race() on a promise stays with it until it settles.",
            subject="adding reactions to a pending promise",
        )
    return Diagnosis(
        "promises",
        f"A chain of promises from {maker.function}() gets ever longer",
        f"If {maker.function}() returns or awaits a new call of itself, write it as a loop.",
        reason="Each promise waits for the next one, so none of them can settle.",
        site=maker,
        subject="extending a chain of promises",
    )


def _chain_maker(evidence: Evidence, promise: Growing) -> Frame | None:
    """Return the function at the head of the promises, if they are a chain in which nothing else grows."""
    snapshot, tree = evidence.snapshot, evidence.tree
    if any(
        not found.is_a("Promise", "(system)") for found in evidence.types if found.count_delta * 4 > promise.count_delta
    ):
        return None
    is_promise = np.array([info.name == "Promise" for info in snapshot.types])[snapshot.type_of]
    parents = tree.objects.parents
    links = promise.objects[is_promise[parents[parents[promise.objects]]] | is_promise[parents[promise.objects]]]
    if 2 * len(links) < len(promise.objects):
        return None
    # The call that is under way resolves the first promise, and is among its holders.
    way = np.array(tree.objects.lineage(int(links[0])))[::-1]
    nearby = snapshot.ref_targets[spans(snapshot.ref_starts, way)[0]]
    frames = (script_of(snapshot, obj) for obj in nearby[snapshot.noted(Note.SCRIPT, nearby) != NONE].tolist())
    return next((frame for frame in frames if frame and frame.origin < Origin.RUNTIME), None)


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


def attached_dom(evidence: Evidence) -> Diagnosis | None:
    if evidence.holder.names[:1] != ["document"] or not evidence.lead.info.name.startswith(
        ("<", "HTML", "SVG", "Text")
    ):
        return None
    advice = "Remove the old elements as you add new ones, or show only those in view."
    return Diagnosis("container", f"{evidence.lead.name} elements pile up in the document", advice)


def chain(evidence: Evidence) -> Diagnosis | None:
    if not evidence.holder.ends_in_chain or not (link := evidence.holder.steps[-1].repeated[-1].name):
        return None
    advice = f"Each links to another through {link}, so one end keeps them all. Clear the link once it is not needed."
    return Diagnosis("chain", f"A chain of {evidence.subject} gets ever longer", advice, edits_holder=True)


def _is_generator(snapshot: Snapshot, obj: int) -> bool:
    """Whether an object is a suspended call. A generator's class is named after its function."""
    is_of_async_function = snapshot.types[snapshot.type_of[obj]].name == "Generator"
    return is_of_async_function or any({"next", "throw"} <= members.keys() for members in prototypes_of(snapshot, obj))


def local_variable(evidence: Evidence) -> Diagnosis | None:
    """Recognise an array or a map in a function's register, which has no name in the snapshot."""
    unnamed = list(takewhile(lambda link: link.label.flags & (Ref.HIDDEN | Ref.ITEM), evidence.route[:0:-1]))
    is_on_stack = evidence.holder.root_category == "Stack roots" and len(unnamed) == len(evidence.route) - 1
    holders = evidence.route[-len(unnamed) - 1 : -2]
    if not is_on_stack and not any(_is_generator(evidence.snapshot, link.obj) for link in holders):
        return None
    return Diagnosis(
        "container",
        f"{evidence.subject} pile up in a local variable",
        "Look for a long loop, also in a generator or an async function, that keeps adding to an array or a map.",
        reason="A function that has not ended holds them. V8 does not record the names of its variables.",
    )


def container(evidence: Evidence) -> Diagnosis:
    name, subject = evidence.holder_name, evidence.subject
    if evidence.grows_in_size or (evidence.lead.is_a("(concatenated string)") and not evidence.container_name):
        advice = f"Drop the part of {name} that has been used, or limit it."
        return Diagnosis("buffer", f"{name} gets ever larger", advice, edits_holder=True)
    if evidence.container_is_a("Map", "Object"):
        advice = f"Delete each entry of {name} when it is done with, or give it a size limit."
        return Diagnosis(
            "cache", f"{subject} fill a map that has no limit", advice + _own_way_out(evidence), edits_holder=True
        )
    advice = f"Remove the entries of {name} when they are finished with, or keep only the latest."
    return Diagnosis("container", f"{subject} pile up in {name}", advice + _own_way_out(evidence), edits_holder=True)


def blind_spots(snapshot: Snapshot) -> str:
    if not any(
        re.fullmatch(r"WebGL2?RenderingContext|GPUDevice", info.name) and info.space == "native"
        for info in snapshot.types
    ):
        return ""
    return "A heap snapshot does not show GPU memory. With three.js, renderer.info.memory counts what is kept there."


_REASONS = (pinning_slices, disposed_tensors, contexts, generated_code)

RUNTIME = Runtime(
    (
        perhaps_limited,
        timers,
        observers,
        listeners,
        detached_dom,
        attached_dom,
        tensors,
        three_clones,
        gpu_objects,
        user_timing,
        promises,
        *_REASONS,
        local_variable,
        chain,
    ),
    container,
    _REASONS,
    without_sites="has no allocation stacks, so a line is only where a class or a function is defined.",
    blind_spots=blind_spots,
)
