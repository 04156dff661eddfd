"""Advice for PyTorch CUDA snapshots, which have blocks of GPU memory and no references."""

from __future__ import annotations

from snapdiff.analysis.explain.common_advice import FIND_HOLDER
from snapdiff.analysis.explain.diagnosis import Diagnosis, Runtime
from snapdiff.analysis.explain.evidence import Evidence


def _cuda_blocks(evidence: Evidence) -> Diagnosis:
    if evidence.grows_in_size:
        advice = "If that line extends a tensor with torch.cat, keep only a window. If the batches grow, it is no leak."
        return Diagnosis("buffer", "Tensors on the GPU get larger, though not more", advice)
    advice = (
        "Look for a list, a dict or a running total that keeps these tensors, or a result that was computed from them. "
        f"Store tensor.item() or tensor.detach().cpu(), and evaluate under torch.no_grad(). {FIND_HOLDER}"
    )
    return Diagnosis("tensors", "Tensors on the GPU are never released", advice)


RUNTIME = Runtime(
    (),
    _cuda_blocks,
    without_sites="has no stacks, so no line is named. Call torch.cuda.memory._record_memory_history() at the start.",
)
