"""The leaks of Unity games, with their fixes in Unity's terms."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TypeVar, cast

import numpy as np

from snapdiff.analysis.detect.leaks import part_holder
from snapdiff.analysis.detect.native_headers import are_container_memory, buffer_gain, headers_among
from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence, Growing
from snapdiff.analysis.explain.recognisers.unity_packages import field_name, if_yours, package_at_fault
from snapdiff.model.arrays import NONE, commonest
from snapdiff.model.name_patterns import CLONE_MARKS, NO_HOLDER
from snapdiff.model.paths import StepKind, steps_of
from snapdiff.model.units import size
from snapdiff.model.unity_bases import (
    CONTAINER_MEMORY,
    DESTROYED,
    GRAPHICS_BUFFER,
    MANAGED_OBJECTS,
    NATIVE_ALLOCATIONS,
    NATIVE_OBJECTS,
    SCRIPTS,
)
from snapdiff.storage.schema import Note, Root, Trait

Answer = TypeVar("Answer", bound=Diagnosis | None)

_TENSOR = re.compile(r"(Unity\.)?(Barracuda|Sentis|InferenceEngine)\.Tensor(Float|Int|<.*>)?").fullmatch
_UNHELD = "Nothing refers to them, and Unity never collects native objects."
_MATERIAL_ADVICE = (
    "Reading renderer.material makes a copy, which lives until it is destroyed. Use renderer.sharedMaterial, set "
    "per-object values with a MaterialPropertyBlock, or call Destroy(copy) in OnDestroy."
)
_DISPOSE_ADVICE = (
    "Call Dispose() on every NativeArray, other native container and tensor, or use Allocator.Temp within a frame. "
    "Leak Detection in the Jobs preferences, set to stack traces, names the line."
)
_LIMIT_ADVICE = (
    "Look for a NativeList, a NativeHashMap or a buffer that is only added to. Clear it, or limit its length."
)
_BEHIND_HEADERS = (
    "C# points only to the small header of a NativeList or a NativeHashMap, so a capture does not show whose buffer is "
    "whose."
)
_NESTED = "A NativeQueue, or a native collection of collections, has many buffers behind one header."
_MOST_CANDIDATES = 3
_ASSET_ADVICE = {
    "RenderTexture": "Call Release() and Destroy() on each, pair GetTemporary with ReleaseTemporary, or reuse one.",
    "Texture": "Call Destroy(texture) before you replace it, or fill one texture again with SetPixels or ReadPixels.",
    "Mesh": "Call Destroy(mesh) before you replace it, or reuse one with mesh.Clear().",
    "Material": "Call Destroy(material) when its user goes, or share one through renderer.sharedMaterial.",
}


def _native_object(evidence: Evidence) -> Growing | None:
    """The topmost native object that accounts for the leak, if nothing of the game's own stands above it."""
    for found in evidence.types:
        if (
            found.is_a(NATIVE_OBJECTS)
            and (found.info.space == "native" or evidence.grows_in_size)
            and found.share >= 0.5
        ):
            return found
    return None


def _is_unheld(evidence: Evidence) -> bool:
    return evidence.holder.root_category == NO_HOLDER


def _event(evidence: Evidence) -> tuple[str, str] | None:
    """The name of the event that grows, and what unsubscribes from it."""
    if (event := evidence.holder.before("m_Calls")) and "m_RuntimeCalls" in evidence.holder.names:
        return event.last_name, "RemoveListener"
    return (field_name(evidence), "-=") if evidence.entry_type.is_a("System.MulticastDelegate") else None


def _if_recorded(evidence: Evidence, sentence: str, *parts: str) -> list[str]:
    return [sentence] if set(parts) <= set(evidence.snapshot.about.parts) else []


def game_objects(evidence: Evidence) -> Diagnosis | None:
    snapshot, lead = evidence.snapshot, evidence.find("GameObject")
    for number, part in enumerate(evidence.leak.parts):
        if lead and not part.grows_in_size and snapshot.types[snapshot.type_of[part.example]].name == "GameObject":
            above = evidence.tree.objects.parents[[part.example]]
            name = snapshot.noted(Note.NAME, above)[0]
            place = f"under {snapshot.names[name]}" if name != NONE else "at the top of the scene"
            advice = (
                "A game object stays until it is destroyed, also when it is inactive or out of sight. Call "
                "Destroy(gameObject), not Destroy(this) or SetActive(false), or take them from a pool of limited size."
            )
            path = part_holder(evidence.leak, number)
            details = [f"They are at {path}."] if number else []
            if path.root_category == "scene":
                details.append("The capture does not say which scene they are in, so the top of the path is a guess.")
            return Diagnosis("game-objects", f"GameObjects pile up {place}", advice, lead, tuple(details))
    return None


def destroyed_objects(evidence: Evidence) -> Diagnosis | None:
    shell = evidence.find(DESTROYED)
    if shell is None:
        return None
    name, event = field_name(evidence), _event(evidence)
    is_entry = np.isin(evidence.leak.main.entries, shell.objects).any()
    if shell.share < 0.2 and not event and not is_entry:
        return None
    if event:
        advice = f"They still subscribe to {event[0]}. Unsubscribe with {event[1]} in OnDisable or OnDestroy."
    else:
        removal = if_yours(evidence, f"Remove each from {name} in OnDestroy, or set the field to null.")
        advice = f"Destroy frees only the native half. {removal}"
    return Diagnosis("destroyed-objects", f"Destroyed {shell.name} objects are still held", advice, shell)


def undisposed(evidence: Evidence) -> Diagnosis | None:
    buffers = [found for found in evidence.types if found.is_a(CONTAINER_MEMORY, GRAPHICS_BUFFER)]
    native_bytes = sum(found.bytes_delta for found in buffers)
    details = (f"{size(native_bytes / (len(evidence.leak.bytes) - 1))} per interval of this is native memory.",)
    if tensor := next((found for found in evidence.types if _TENSOR(found.info.name) and found.share >= 0.2), None):
        advice = (
            "Call Dispose() on every tensor that you create or copy out of a worker, or declare it with using. "
            "Dispose the worker in OnDestroy."
        )
        return Diagnosis("tensors", "Tensors are never disposed", advice, tensor, details if buffers else ())
    if not buffers or native_bytes < (evidence.leak.bytes[-1] - evidence.leak.bytes[0]) / 2:
        return None
    if buffers[0].info.space == "gpu":
        wrapper = evidence.find("UnityEngine.ComputeBuffer", "UnityEngine.GraphicsBuffer")
        advice = "Call Release() or Dispose() on every ComputeBuffer and GraphicsBuffer, or reuse one."
        return Diagnosis(
            "native-containers",
            "Graphics buffers are never released",
            advice,
            wrapper,
            is_held=not _is_unheld(evidence),
        )
    if _is_unheld(evidence):
        return _unheld_buffers(evidence)
    if evidence.grows_in_size:
        title = f"The native memory of {field_name(evidence)} gets ever larger"
        return Diagnosis("native-containers", title, if_yours(evidence, _LIMIT_ADVICE))
    advice = f"{if_yours(evidence, f'Remove them from {field_name(evidence)}.')} {_DISPOSE_ADVICE}"
    title = "Native containers are never disposed"
    if buffer_gain(evidence.leak.growth, evidence.leak.by_type) > 0:
        joined = f"{_BEHIND_HEADERS} The buffers are counted here because their number grows in step."
        return Diagnosis("native-containers", title, advice, evidence.entry_type, (*details, joined))
    return Diagnosis("native-containers", title, advice, details=details)


def _unheld_buffers(evidence: Evidence) -> Diagnosis:
    """Native memory that no C# object points to. It was dropped only if no header can account for it."""
    growth = evidence.leak.growth
    headers, gain = headers_among(growth, growth.by_type), buffer_gain(growth, evidence.leak.by_type)
    if not {MANAGED_OBJECTS, NATIVE_ALLOCATIONS} <= set(evidence.snapshot.about.parts):
        advice = f"Capture managed objects and native allocations, to see what holds it. {_DISPOSE_ADVICE}"
        return Diagnosis("native-containers", "The memory of native containers keeps growing", advice, is_held=False)
    if _may_be_profilers(evidence, gain):
        title = "Native buffers grow, which may belong to a snapshot that is open in the Memory Profiler"
        advice = "Close all snapshots in that window and capture again, or capture a development build."
        details = ("Nothing points to them, and the profiler's own native tables grew between the captures.",)
        return Diagnosis("native-containers", title, advice, details=details, is_held=False)
    explanation = _BEHIND_HEADERS
    if gain <= 0:
        title, advice = "A native buffer gets ever larger", _LIMIT_ADVICE
    elif gain <= headers.count_delta.clip(0).sum():
        title, advice = "The buffers of native collections pile up", _DISPOSE_ADVICE
        headers = headers.where(headers.count_delta > 0)
    else:
        title, advice = "Native containers or tensors were dropped without Dispose", _DISPOSE_ADVICE
        explanation = "No C# object points to them, and too few collections were added to hold one each."
        if len(headers.nodes):
            title += ", or are kept in another container"
            explanation += f" {_NESTED}"
            advice += " If it reports nothing, look for a queue or a collection that is only added to."
    nodes = headers.nodes[growth.kinds[headers.nodes] == Root.USER].tolist()
    paths = sorted({str(growth.path(node)) for node in nodes})
    more = f" and {len(paths) - _MOST_CANDIDATES} more" if len(paths) > _MOST_CANDIDATES else ""
    candidates = f" Your code has such headers at {', '.join(paths[:_MOST_CANDIDATES])}{more}." if paths else ""
    return Diagnosis("native-containers", title, advice, details=(explanation + candidates,), is_held=False)


def _may_be_profilers(evidence: Evidence, gain: int) -> bool:
    """Whether a profiler's native tables grew, and are enough to hold the new buffers. A call stack decides instead."""
    growth, totals = evidence.leak.growth, evidence.leak.growth.by_type
    is_table = are_container_memory(growth, totals) & (growth.kinds[totals.nodes] == Root.PROFILER)
    stacks = evidence.snapshot.stack_of
    has_stack = stacks is not None and stacks[evidence.leak.main.example] != 0
    return bool(totals.bytes_delta[is_table].sum() > 0 and gain <= totals.count_delta[is_table].sum() and not has_stack)


def assets(evidence: Evidence) -> Diagnosis | None:
    asset = _native_object(evidence)
    if asset is None:
        return None
    snapshot, names = evidence.snapshot, evidence.names_of(asset.objects)
    is_held = not _is_unheld(evidence)
    details = [] if is_held else _if_recorded(evidence, _UNHELD, MANAGED_OBJECTS)
    shapes = snapshot.noted(Note.SHAPE, asset.objects)
    if (shapes != NONE).any():
        details.append(f"Most have {snapshot.names[commonest(shapes[shapes != NONE])]}.")

    if evidence.holder.root_category == "loaded asset" and evidence.tree.objects.parents[asset.objects[0]] == NONE:
        advice = "Drop the references to them, then call Resources.UnloadUnusedAssets or Addressables.Release."
        return Diagnosis("assets", f"Ever more {asset.name} assets are loaded", advice, asset, tuple(details))
    label = evidence.tree.labels[evidence.tree.claimed_as[asset.objects[0]]]
    if any(step.kind is StepKind.COMPONENT for step in steps_of(label)):
        advice = "AddComponent adds another on every call. Use TryGetComponent first, or Destroy the old one."
        return Diagnosis("components", f"{asset.name} components pile up", advice, asset)

    advice = next((text for base, text in _ASSET_ADVICE.items() if asset.is_a(base, f"{base}2D")), "")
    advice = advice or "Call Destroy on each when it is done with."
    script = evidence.find("UnityEngine.Object") if asset.is_a(*SCRIPTS) else None
    name = (script or asset).name
    kind, title = "assets", f"{name} objects made at run time are never destroyed"
    if evidence.grows_in_size:
        title = f"{name} objects made at run time get ever larger"
    if names and names[0].endswith(CLONE_MARKS):
        kind, title = "clones", f"{name} clones pile up"
        if asset.is_a("Material"):
            advice = _MATERIAL_ADVICE
        elif asset.is_a("Mesh"):
            advice = f"Reading meshFilter.mesh makes a copy: use sharedMesh. {advice}"
    if is_held:
        advice += " " + if_yours(evidence, f"Remove it from {field_name(evidence)} as well.")
    return Diagnosis(kind, title, advice, asset, tuple(details), is_held)


def engine_memory(evidence: Evidence) -> Diagnosis | None:
    if not evidence.lead.info.traits & Trait.ENGINE:
        return None
    advice = "Look at what the game creates in that part of the engine. Native call stacks show what allocates it."
    return Diagnosis("engine", f"The engine's {evidence.lead.info.name} memory keeps growing", advice, is_held=False)


def handles(evidence: Evidence) -> Diagnosis | None:
    if (
        evidence.holder.root_category != "GC handle"
        or evidence.tree.objects.parents[evidence.leak.main.example] != NONE
    ):
        return None
    # Without the table of native objects, the handle that the engine has on each of them looks like any other.
    if evidence.lead.is_a("UnityEngine.Object") and NATIVE_OBJECTS not in evidence.snapshot.about.parts:
        advice = "Call Destroy on each when it is done with. Capture native objects too, for their names and sizes."
        return Diagnosis("native-held", f"{evidence.lead.name} objects are never destroyed", advice)
    advice = "Call Free() on each GCHandle, or release the native plug-in's reference, once the object is done with."
    return Diagnosis("native-held", f"{evidence.lead.name} objects are held by GC handles", advice)


def listeners(evidence: Evidence) -> Diagnosis | None:
    if evidence.grows_in_size or not (event := _event(evidence)):
        return None
    advice = f"Remove each handler with {event[1]}, in OnDisable or OnDestroy. A lambda must be kept to be removed."
    return Diagnosis("listeners", f"Handlers of {event[0]} are never removed", advice)


def container(evidence: Evidence) -> Diagnosis:
    name = field_name(evidence)
    advice = if_yours(
        evidence,
        f"Remove the entries of {name} when they are finished with, Clear() it between episodes, or limit its size.",
    )
    if evidence.grows_in_size:
        return Diagnosis("container", f"{name} gets ever larger", advice)
    return Diagnosis("container", f"{evidence.lead.name} objects pile up in {name}", advice)


def _with_fault(recognise: Callable[[Evidence], Answer]) -> Callable[[Evidence], Answer]:
    """Return a recogniser that also says whose leak it is. A package tracks tensors until the game disposes them."""

    def recognise_with_fault(evidence: Evidence) -> Answer:
        if (found := recognise(evidence)) is None:
            return found
        blames = package_at_fault(evidence) if found.is_held and found.kind != "tensors" else None
        return cast(Answer, found._replace(blames=blames, is_users=not blames))

    return recognise_with_fault


_RECOGNISERS = (game_objects, destroyed_objects, undisposed, assets, engine_memory, handles, listeners)
RUNTIME = Runtime(
    tuple(map(_with_fault, _RECOGNISERS)),
    _with_fault(container),
    blind_spots=lambda _: (
        "Garbage that is made and dropped on every frame does not show in snapshots. "
        "Look for it in the GC Alloc column of the Profiler's CPU Usage module."
    ),
    native_title="The process grows far more than the memory that Unity tracks",
    native_advice=(
        "Turn native plug-ins off one at a time, try -nographics or another "
        "graphics API to rule out the driver, and try a player build. If the growth slows, it is fragmentation. "
        "snapdiff watch Unity.exe gives the rate of each try, without a capture."
    ),
    least_native_share=0.02,
    commits_address_space=True,
    slack_advice="Growth in reserved memory alone is not a leak.",
)
