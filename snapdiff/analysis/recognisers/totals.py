"""Leaks in formats that have totals by site or by type, and no references."""

from __future__ import annotations

from snapdiff.analysis.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.evidence import Evidence
from snapdiff.format.schema import Root, Trait

_FIND_HOLDER = "To see what holds them, take snapshots with snapdiff.capture() or snapdiff run."


def _cuda_blocks(evidence: Evidence) -> Diagnosis:
    if evidence.swells:
        advice = "If that line extends a tensor with torch.cat, keep only a window. If the batches grow, it is no leak."
        return Diagnosis("buffer", "Tensors on the GPU get larger, though not more", advice)
    advice = (
        "Look for a list, a dict or a running total that keeps these tensors, or a result that was computed from them. "
        f"Store tensor.item() or tensor.detach().cpu(), and evaluate under torch.no_grad(). {_FIND_HOLDER}"
    )
    return Diagnosis("tensors", "Tensors on the GPU are never released", advice)


def _traced_blocks(evidence: Evidence) -> Diagnosis:
    site = evidence.holder if evidence.root_kind == Root.USER else None
    if evidence.swells:
        advice = f"That line adds to a list, a dict or a buffer that is never shortened. {_FIND_HOLDER}"
        return Diagnosis("buffer", "One block of memory keeps swelling", advice, site=site)
    return Diagnosis(
        "allocations", "What one place allocates is never freed", f"Something keeps it. {_FIND_HOLDER}", site=site
    )


def _counted_types(evidence: Evidence) -> Diagnosis:
    """Instances bring dicts and strings with them, so a class says more than a larger built-in type does."""
    classes = [found for found in evidence.types if not found.info.traits & Trait.PLUMBING]
    lead = max(classes or evidence.types, key=lambda found: (found.bytes_delta, found.count_delta))
    verb = "keep swelling" if lead.count_delta <= 0 else "pile up"
    return Diagnosis("objects", f"{lead.name} objects {verb}", f"Something keeps them. {_FIND_HOLDER}", lead)


CUDA = Runtime(
    (),
    _cuda_blocks,
    without_sites="has no stacks, so no line is named. Call torch.cuda.memory._record_memory_history() at the start.",
)
TRACEMALLOC = Runtime(
    (), _traced_blocks, blind_spots="tracemalloc does not see the data of torch tensors, nor most native memory."
)
TYPE_TOTALS = Runtime((), _counted_types)
