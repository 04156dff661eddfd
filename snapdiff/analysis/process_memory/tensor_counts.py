"""Finds tensors of TensorFlow.js that were dropped without dispose(). No object is left of them, only its count."""

from __future__ import annotations

from snapdiff.analysis.explain.findings import finding_id, trend_fields
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import metric
from snapdiff.analysis.trend.snapshots import Thresholds, per_interval
from snapdiff.model.report import Finding

_SOURCE = (
    "These are the figures of tf.memory(), and no part of the heap. Every backend keeps that memory, except the plain "
    "JavaScript one."
)


def find_dropped_tensors(growth: Growth, thresholds: Thresholds, findings: list[Finding]) -> list[Finding]:
    """Return a finding if the count keeps growing. Another finding may keep the tensors, and then it is the cause."""
    counts, sizes = metric(growth.heaps, "tensors"), metric(growth.heaps, "tensor_bytes")
    if (
        counts is None
        or sizes is None
        or not growth.trends.rise(counts, 1)
        or any(f.kind == "tensors" for f in findings)
    ):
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
