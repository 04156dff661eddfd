"""Finds tensors of TensorFlow.js that were dropped without dispose(). No object is left of them, only its count."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.explain.findings import finding_id, trend_fields
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import metric
from snapdiff.analysis.trend.snapshots import Thresholds, per_interval
from snapdiff.model.report import Finding
from snapdiff.model.snapshot import NO_NOTES, Snapshot
from snapdiff.storage.schema import Note

_SOURCE = (
    "These are the figures of tf.memory(), and no part of the heap. Every backend keeps that memory, except the plain "
    "JavaScript one."
)


def _kept_tensors(snapshot: Snapshot) -> int:
    """Return how many tensors are not disposed, and still have an object."""
    objects, is_disposed = snapshot.notes.get(Note.IS_FINISHED, NO_NOTES)
    is_tensor = np.array([info.is_a("TensorFlow.js tensor") for info in snapshot.types])
    return int((is_tensor[snapshot.type_of[objects]] & (is_disposed == 0)).sum())


def find_dropped_tensors(growth: Growth, thresholds: Thresholds) -> list[Finding]:
    """Return a finding if the count keeps growing. Tensors that something keeps are judged with their holder."""
    counts, sizes = metric(growth.heaps, "tensors"), metric(growth.heaps, "tensor_bytes")
    if counts is None or sizes is None or not growth.trends.rise(counts, 1):
        return []
    if 2 * (counts[-1] - _kept_tensors(growth.snapshot)) < counts[-1] - counts[0]:
        return []
    if not (growth.trends.rise(counts, thresholds.objects) or growth.trends.rise(sizes, thresholds.bytes)):
        return []
    finding = Finding(
        finding_id("tensors"),
        "tensors",
        "Tensors are never disposed",
        "Wrap the step in tf.tidy(). Call dispose() on each tensor that it returns, or that is made outside it.",
        types=["Tensor"],
        count_per_interval=round(per_interval(counts), 2),
        bytes_per_interval=round(per_interval(sizes)),
        **trend_fields(growth.trends.fit(counts, thresholds.objects), [_SOURCE]),
        bytes_by_snapshot=(sizes - sizes[0]).tolist(),
    )
    return [finding]
