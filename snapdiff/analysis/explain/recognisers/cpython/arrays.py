"""Leaks of arrays and tensors."""

from __future__ import annotations

import re
from itertools import takewhile

import numpy as np

from snapdiff.analysis.detect.authors import calls_by_author
from snapdiff.analysis.detect.storing import making_stack
from snapdiff.analysis.explain.diagnosis import Diagnosis
from snapdiff.analysis.explain.evidence import CALLABLES, Evidence
from snapdiff.analysis.explain.owners import owner_of
from snapdiff.graph.members import instances_of, is_set
from snapdiff.graph.paths import object_path
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.units import size
from snapdiff.storage.schema import Frame, Note, Origin, Ref

_EAGER_TENSOR = "tensorflow.python.framework.ops.EagerTensor"
_TAPE = "tensorflow.python.eager.backprop.GradientTape"
_TENSORS = ("torch.Tensor", "jax.Array", "jaxlib._jax.ArrayImpl", _EAGER_TENSOR)
_AUTOGRAD_NODE = "torch.autograd.graph.Node"
_MODULE = "torch.nn.modules.module.Module"
_PARAMETER = "torch.nn.parameter.Parameter"
_DETACH = (
    "For a running total, add the .item() or the .detach() of each value, or compute it under torch.no_grad(). "
    "For a state that is carried over, call .detach() on it between steps."
)
_RESET_GRADIENTS = (
    "backward(create_graph=True) adds to the graph of each .grad. Set the gradients to None after each step, as "
    "zero_grad() does, or use torch.autograd.grad(), which stores none."
)
_UPDATE_WITHOUT_GRAPH = "Change a parameter only under torch.no_grad(), as in the soft update of a target network."
_HOOK_TABLE = re.compile("_(for|back)ward(_pre)?_hooks").fullmatch
_PINNED_RATIO = 4
_WAYS_TO_COPY = {"torch.Tensor": "view.clone()", "memoryview": "bytes(view)"}


def running_total(evidence: Evidence) -> Diagnosis | None:
    nodes, tensor = [found for found in evidence.types if found.is_a(_AUTOGRAD_NODE)], evidence.holder.before("grad_fn")
    if not nodes or tensor is None:
        return None
    advice = _DETACH
    links = list(takewhile(lambda link: link.label.text != ".grad_fn", evidence.route))[-2:]
    types = [evidence.snapshot.types[evidence.snapshot.type_of[link.obj]] for link in links]
    if tensor.last_name == "grad" and all(info.is_a("torch.Tensor") for info in types):
        advice = _RESET_GRADIENTS
    elif types and types[-1].is_a(_PARAMETER):
        advice = _UPDATE_WITHOUT_GRAPH
    return Diagnosis(
        "autograd",
        "One tensor's autograd graph grows with every step",
        advice,
        evidence.on_route("torch.Tensor") or nodes[0],
        reason=f"{tensor.from_last_name()} is computed from its own earlier value, and keeps every step's graph.",
        subject="extending one tensor's autograd graph",
        is_users=_only_records_for_user(evidence),
    )


def graph_of_one_line(evidence: Evidence) -> Diagnosis | None:
    """Recognise a growing graph along with the calls that extend it. A loop over parameters extends many."""
    found = running_total(evidence)
    calls = tuple(frame for frame in _stack(evidence) if frame.origin == Origin.USER) if found else ()
    return found._replace(calls=calls) if found and calls else None


def _stack(evidence: Evidence) -> list[Frame]:
    """Return the commonest stack of all that a graph keeps. Its nodes have none."""
    return making_stack(evidence.leak.growth, evidence.leak.objects)


def _only_records_for_user(evidence: Evidence) -> bool:
    """Whether torch has the tensor, as in a module, and no other library is seen to ask for the operations."""
    torch = evidence.snapshot.library_of("torch.Tensor")
    callers = [author for author, _ in calls_by_author(evidence.snapshot, _stack(evidence)) if author != torch]
    return owner_of(evidence).author == torch and callers[:1] in ([], [Origin.USER])


def autograd_graphs(evidence: Evidence) -> Diagnosis | None:
    if not any(found.is_a(_AUTOGRAD_NODE) for found in evidence.types) or evidence.holder.before("grad_fn"):
        return None
    advice = "Store tensor.item() or tensor.detach(), and evaluate under torch.no_grad()."
    reason = "Each tensor keeps the graph that computed it, and the activations saved there."
    is_known = evidence.lead.share >= 0.5 and not evidence.lead.is_a(_AUTOGRAD_NODE)
    lead = evidence.lead if is_known else evidence.find("torch.Tensor")
    return Diagnosis("autograd", "Stored tensors keep their autograd graphs", advice, lead, reason=reason)


def mostly_graphs(evidence: Evidence) -> Diagnosis | None:
    """Recognise stored tensors whose graphs take more memory than all else that is stored."""
    if not (found := autograd_graphs(evidence)):
        return None
    snapshot, objects = evidence.snapshot, evidence.leak.objects
    nodes = np.concatenate([some.objects for some in evidence.types if some.is_a(_AUTOGRAD_NODE)])
    in_graphs = objects[evidence.tree.objects.nearest(nodes)[objects] != NONE]
    advice = "Unless backward() is still to be called through them, store tensor.detach() or tensor.item()."
    return (
        found._replace(advice=advice) if 2 * snapshot.sizes[in_graphs].sum() > snapshot.sizes[objects].sum() else None
    )


def open_tape(evidence: Evidence) -> Diagnosis | None:
    """Recognise the tensors that a GradientTape has recorded. It holds them from C++, in lists and tuples."""
    if not (evidence.is_unheld and evidence.entry_type.is_a("list", "tuple") and evidence.find(_EAGER_TENSOR)):
        return None
    snapshot = evidence.snapshot
    tapes = [tape for tape in instances_of(snapshot, _TAPE).tolist() if is_set(snapshot, tape, "_tape")]
    if not tapes:
        return None
    title, advice = "A GradientTape keeps recording", "Open a new tape inside the loop, for each step."
    if evidence.leak.growth.gains_each_interval(_TAPE):
        title, advice = "GradientTapes are kept with all that they have recorded", "Drop each once it is done with."
    path = object_path(evidence.tree, tapes[len(tapes) // 2])
    reason = f"{path} keeps the inputs and the results of every operation on it."
    return Diagnosis("autograd", title, advice, reason=reason, is_users=True)


def _with_bases(evidence: Evidence, views: Ints) -> int:
    """Return the bytes of the views and of their bases, without any autograd graph that they also keep."""
    snapshot, objects, tree = evidence.snapshot, evidence.leak.objects, evidence.tree
    is_node = np.array([_AUTOGRAD_NODE in info.bases for info in snapshot.types], np.bool_)
    nearest = tree.objects.nearest(np.append(views, objects[is_node[snapshot.type_of[objects]]]))[objects]
    return int(snapshot.sizes[objects[np.isin(nearest, views)]].sum())


def pinning_views(evidence: Evidence) -> Diagnosis | None:
    snapshot, objects = evidence.snapshot, evidence.leak.objects
    shown = snapshot.noted(Note.VIEW_BYTES, objects)
    # The base may be a view itself, of memory that a C library has handed over.
    is_view = (shown != NONE) & ~np.isin(evidence.tree.objects.parents[objects], objects[shown != NONE])
    views, shown_bytes = objects[is_view], int(shown[is_view].sum())
    if not len(views):
        return None
    pinned_bytes = _with_bases(evidence, views)
    own_bytes = int(snapshot.sizes[views].sum())
    if pinned_bytes < max(_PINNED_RATIO * (shown_bytes + own_bytes), snapshot.sizes[objects].sum() / 2):
        return None
    view = next(
        (found for found in evidence.types if found.info == snapshot.types[snapshot.type_of[views[0]]]), evidence.lead
    )
    copy = next((way for name, way in _WAYS_TO_COPY.items() if view.is_a(name)), "view.copy()")
    advice, reason = f"Store {copy} instead.", "A slice keeps the whole of what it was cut from."
    detail = f"Each view shows {size(shown_bytes / len(views))} and keeps {size(pinned_bytes / len(views))} alive."
    return Diagnosis(
        "views", f"Small {view.name} slices pin their large bases", advice, details=(detail,), reason=reason
    )


def hooks(evidence: Evidence) -> Diagnosis | None:
    if not evidence.entry_type.is_a(*CALLABLES):
        return None
    owner, holders = evidence.owner_type, evidence.route_types
    # A tensor holds its table of hooks from C++, through no attribute.
    is_tensors = len(holders) > 1 and holders[-2].is_a("torch.Tensor") and evidence.route[-2].label.flags & Ref.HIDDEN
    if not (is_tensors or (owner and owner.is_a(_MODULE) and _HOOK_TABLE(evidence.holder.last_name))):
        return None
    kind = "tensor" if is_tensors else "module"
    return Diagnosis(
        "listeners",
        f"Hooks on a torch {kind} are never removed",
        "Register the hook once, or keep the handle that registering returns and call handle.remove().",
        reason=f"The {kind} keeps each hook with all that it has captured, and runs them all on every pass.",
        subject=f"registering hooks on a torch {kind}",
    )


def tensors(evidence: Evidence) -> Diagnosis | None:
    tensor = evidence.find(*_TENSORS)
    if tensor is None or tensor.share < 0.5:
        return None
    advice = (
        f"A tensor's memory is freed only with the last reference to it. Remove them from {evidence.holder_name} "
        "once they are used, or keep just the numbers that you need from them."
    )
    return Diagnosis("tensors", "Tensors that are done with are never released", advice, edits_holder=True)
