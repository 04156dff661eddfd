"""Makes findings of growth that only a timeline shows, and that has no objects."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.explain.findings import finding_id, trend_fields
from snapdiff.model.report import Finding
from snapdiff.model.timeline import TrendFit

_FEWEST_READINGS, _SHORTEST_S = 8, 2
_POINTS = 9


def is_long_enough(fit: TrendFit) -> bool:
    return len(fit.series.values) >= _FEWEST_READINGS and fit.series.span_s >= _SHORTEST_S


def track_finding(fit: TrendFit, kind: str, title: str, advice: str, interval_s: float, key: str = "") -> Finding:
    """Return the finding for a fit. `interval_s` is the usual time between the run's snapshots, or 0.

    `key` tells apart the findings of one kind.
    """
    times, values, _ = fit.series
    points = np.interp(np.linspace(times[0], times[values.argmax()], _POINTS), times, values)
    return Finding(
        finding_id(kind, key),
        kind,
        title,
        advice,
        bytes_per_interval=round(fit.rate * (interval_s or fit.series.span_s / (_POINTS - 1))),
        **trend_fields(fit),
        bytes_by_snapshot=points.astype(np.int64).tolist(),
        bytes_per_second=round(fit.rate, 2),
    )
