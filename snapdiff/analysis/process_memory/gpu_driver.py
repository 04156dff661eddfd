"""Allows for the host memory that a GPU's driver and libraries take, which is no leak of the program's."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.model.arrays import Ints

_RECORDS_SHARE = 0.01  # of the GPU memory that is taken; measured were 0.001 to 0.009
_START_UP_S = 60


def _taken_on_gpu(growth: Growth) -> Ints:
    heaps = growth.heaps
    pools = [(h.about.metrics.gpu_reserved_bytes or 0) + (h.about.metrics.cupy_reserved_bytes or 0) for h in heaps]
    return np.asarray(np.maximum(pools, [heap.gpu_bytes for heap in heaps]))


def driver_records_bytes(growth: Growth) -> float:
    """Return the most that the driver's records of new GPU memory may take in the last interval, or in a usual one."""
    gains = np.diff(_taken_on_gpu(growth))
    return _RECORDS_SHARE * max(float(gains[-1]), float(np.median(gains)), 0)


def without_gpu_start_up(growth: Growth, series: Ints) -> Ints:
    """Lower the growth of a GPU program's first minute to the rate of its last interval.

    CUDA loads each kernel and each library when it is first used, which takes hundreds of megabytes in a few steps.
    """
    if not growth.trends.is_by_timer or len(series) < 3 or not _taken_on_gpu(growth)[-1]:
        return series
    times_s = np.array([heap.about.taken_at or 0 for heap in growth.heaps])
    gains, lengths_s = np.diff(series), np.diff(times_s)
    later = (max(gains[-1], 0) / lengths_s[-1] * lengths_s).astype(np.int64)
    gains = np.where(times_s[:-1] < times_s[0] + _START_UP_S, np.minimum(gains, later), gains)
    return np.asarray(series[0] + np.append(0, gains.cumsum()))
