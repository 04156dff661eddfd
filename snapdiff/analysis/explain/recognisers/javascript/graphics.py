"""Leaks of tensors, three.js assets and other things that keep GPU memory."""

from __future__ import annotations

import re

from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.analysis.explain.recognisers.javascript.matching import growing
from snapdiff.model.name_patterns import THREE_ASSET
from snapdiff.model.snapshot import Snapshot

_THREE = ("three.js material", "three.js texture", "three.js geometry")
_TENSOR = "TensorFlow.js tensor"
_GPU_CONTEXT = r"WebGL2?RenderingContext|GPUDevice"
_GPU_HANDLE = r"WebGL(Buffer|Texture|VertexArrayObject|Program|Framebuffer)|GPU(Buffer|Texture)"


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


def gpu_objects(evidence: Evidence) -> Diagnosis | None:
    """Recognise the handles of GPU memory, which a renderer keeps until it is told to release them."""
    handle = growing(evidence, _GPU_HANDLE)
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


def blind_spots(snapshot: Snapshot) -> str:
    """Return what the snapshot cannot show of the things that the program uses."""
    sentences = []
    if any(re.fullmatch(_GPU_CONTEXT, info.name) and info.space == "native" for info in snapshot.types):
        sentences.append(
            "A heap snapshot does not show GPU memory. With three.js, renderer.info.memory counts what is there."
        )
    if snapshot.about.metrics.tensors is None and any(label.text == ".numDataMovesStack" for label in snapshot.labels):
        sentences.append(
            "These files do not show tensors that were dropped without dispose(). Check tf.memory() for those."
        )
    return " ".join(sentences)
