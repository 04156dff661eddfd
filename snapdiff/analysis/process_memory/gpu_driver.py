"""Allows for the host memory that a GPU's driver and libraries take, which is no leak of the program's."""

from __future__ import annotations

import re

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.history import metric
from snapdiff.analysis.trend.floor import gains_within
from snapdiff.model.arrays import Ints
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.stacks import shared_library_of
from snapdiff.model.units import size

_RECORDS_SHARE = 0.01  # of the GPU memory that is taken; measured were 0.001 to 0.009
_START_UP_S = 60
_WORTH_A_NOTE_BYTES = 10_000_000
# The libraries that allocate during start-up. The C++ library does so on behalf of the others.
_OF_START_UP = re.compile(r"libcu(da|dnn|blas)|nvidia|torch|triton|xla|jax|tensorflow|cupy|libstdc\+\+").search


def _taken_on_gpu(growth: Growth) -> Ints:
    heaps = growth.heaps
    pools = [sum(taken for taken, _ in heap.about.metrics.gpu_pools.values()) for heap in heaps]
    return np.asarray(np.maximum(pools, [heap.gpu_bytes for heap in heaps]))


def driver_records_bytes(growth: Growth, series: Ints) -> float:
    """Return how much of a series' mean rise may be the driver's records of new GPU memory."""
    return float(gains_within(series, _RECORDS_SHARE * _taken_on_gpu(growth)).mean())


def _gain_in_other_libraries(growth: Growth) -> int:
    first, last = (
        sum(one.size_bytes for one in heap.about.native_sites if not _OF_START_UP(shared_library_of(one.stack)))
        for heap in (growth.heaps[0], growth.heaps[-1])
    )
    return last - first


def without_gpu_start_up(growth: Growth, series: Ints) -> Ints:
    """Lower the growth of the minute in which a program begins to use its GPU to the rate of its last interval.

    CUDA loads each kernel and each library when it is first used, which takes hundreds of megabytes in a few steps.
    """
    taken, times_s = _taken_on_gpu(growth), np.array([heap.about.taken_at or 0 for heap in growth.heaps])
    gains, lengths_s = np.diff(series), np.diff(times_s)
    is_early = times_s[:-1] + lengths_s / 2 < times_s[0] + _START_UP_S
    if not growth.trends.is_by_timer or len(series) < 3 or 2 * taken[0] >= taken[1:][is_early].max(initial=0):
        return series
    if 2 * _gain_in_other_libraries(growth) >= series[-1] - series[0]:
        return series
    later = (max(gains[-1], 0) / lengths_s[-1] * lengths_s).astype(np.int64)
    gains = np.where(is_early, np.minimum(gains, later), gains)
    return np.asarray(series[0] + np.append(0, gains.cumsum()))


def start_up_note(growth: Growth) -> ReportNote | None:
    """Return a note on what has been set aside as start-up, since a leak that has paused would look the same."""
    resident = metric(growth.heaps, "resident_bytes")
    set_aside = 0 if resident is None else int(resident[-1] - without_gpu_start_up(growth, resident)[-1])
    if set_aside < _WORTH_A_NOTE_BYTES:
        return None
    return note(
        "warm-up",
        f"The process took {size(set_aside)} as it began to use the GPU, and that counts as start-up. A run of a few "
        "minutes would confirm it.",
    )
