"""Finds growth of a process's GPU memory that its objects do not account for.

The driver gives the total. At each snapshot, that splits into the objects, what the pools of PyTorch and CuPy count
beyond them, their caches, and the rest.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.severity import severity_by_time
from snapdiff.analysis.timeline.track_findings import is_long_enough, track_finding
from snapdiff.analysis.trend.floor import gains_within
from snapdiff.analysis.trend.rule import judge
from snapdiff.analysis.trend.timelines import judge_metric
from snapdiff.model.arrays import Floats
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.report import Finding, GpuState, Handles
from snapdiff.model.timeline import Series, Track, TrendFit
from snapdiff.model.units import speed

_LEAST_BYTES = 4 << 20  # the driver hands out memory in pieces of half as much
_POOL_RATIO = 2  # JAX and TensorFlow double their pools, unless they take it all up front
_USUAL_ROUNDING = 0.5  # of the pool of CuPy, whose blocks the driver rounds up; measured were 0 to 0.25
_LEAP_RATIO = 2  # of the usual change between two readings
_ONLY_TOTAL = (
    "Only the driver's total is known. Look for textures, buffers or arrays on the GPU that are made in a loop, and "
    "are kept or never released."
)
_UNSPLIT = "The snapshots do not show which part of it grows. Run for longer, or take more of them with --every."
_OUTSIDE = (
    "Look for what else uses the GPU in a loop, such as a renderer, a simulator or a compiled extension, and release "
    "what it makes. If Python objects own this memory, snapdiff.register() lets a snapshot count it."
)
_UNSEEN_TENSORS = (
    "Compiled code may hold them, or the snapshots may have caught a step at different points. To see their lines, "
    "call torch.cuda.memory._record_memory_history() at the start and _dump_snapshot(path) later, and diff that file."
)
_UNSEEN_ARRAYS = (
    "Compiled code may hold them, or the snapshots may have caught a step at different points. To see their lines, "
    "run a few steps within cupy.cuda.memory_hooks.LineProfileHook()."
)
_ADVICE = {  # by part
    "total": _ONLY_TOTAL,
    "unsplit": _UNSPLIT,
    "outside": _OUTSIDE,
    "unseen": _UNSEEN_TENSORS,
    "unseen-arrays": _UNSEEN_ARRAYS,
}
_CACHE = {
    "PyTorch": (
        "nvidia-smi counts it as used, but PyTorch uses it again. It grows when tensors vary in size. If the GPU fills "
        "up, set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True, or pad the batches to a few sizes."
    ),
    "CuPy": (
        "nvidia-smi counts it as used, but CuPy uses it again. It grows when arrays vary in size. To leave room for "
        "others, call cupy.get_default_memory_pool().free_all_blocks(), or set CUPY_GPU_MEMORY_LIMIT."
    ),
}
_ROUNDING = (
    "The driver rounds CuPy's blocks up, to as much as twice their size. If this goes on once the pool has stopped "
    "growing, it is a leak outside CuPy."
)
_WHOLE_GPU = (
    "The driver does not say how much each process has, so the figure is of the whole GPU. It is this program's if "
    "nothing else uses that GPU."
)


class GpuGrowth(NamedTuple):
    findings: list[Finding]
    bounded: list[Finding]


def uses_gpu(states: Sequence[GpuState]) -> bool:
    return any(state.object_bytes or any(map(any, state.pools.values())) for state in states)


def _unlevelled(track: Track, metric: str) -> TrendFit | None:
    fit = judge_metric(track, metric)
    return fit if fit and fit.state != "levelled" and is_long_enough(fit) else None


def whole_gpu_note(total: Track) -> ReportNote | None:
    """Return a note on a GPU that fills up, where nothing shows whether the program uses it."""
    fit = None if "gpu_bytes" in total.metrics else _unlevelled(total, "gpu_used_bytes")
    if not fit or fit.state != "growing":
        return None
    return note("gpu", f"GPU memory grows by {speed(fit.rate, signed=False)}, and is not judged. {_WHOLE_GPU}")


def gpu_growth(
    track: Track,
    total: Track,
    states: Sequence[GpuState],
    handles: Sequence[Handles],
    is_only_user: bool,
    interval_s: float,
) -> GpuGrowth:
    """Judge the GPU memory of one process. `is_only_user` says that it alone of the run is known to use a GPU."""
    is_own = "gpu_bytes" in track.metrics
    whole = _unlevelled(track, "gpu_bytes") if is_own else is_only_user and _unlevelled(total, "gpu_used_bytes")
    if not whole:
        return GpuGrowth([], [])

    def finding(fit: TrendFit, title: str, part: str, is_sure: bool) -> Finding:
        found = track_finding(fit, "gpu", title, _ADVICE[part], interval_s, key=part)
        used_bytes = total.last("gpu_used_bytes") or whole.series.values[-1]
        return replace(
            found,
            trend=found.trend if is_sure else "unknown",
            severity=severity_by_time(fit.rate, used_bytes, total.last("gpu_total_bytes")),
            _gpu_share=1,
        )

    def of_driver(fit: TrendFit, subject: str, part: str, may_be_sure: bool) -> Finding:
        is_sure = may_be_sure and is_own and fit.state == whole.state == "growing"
        found = finding(fit, f"{subject} {'keeps' if is_sure else 'may keep'} growing", part, is_sure)
        return found if is_own else replace(found, details=[*found.details, _WHOLE_GPU])

    name = f"The GPU memory of {track.name}"
    if not states:
        is_past_start_up = whole.series.span_s >= total.metrics["memory_bytes"].span_s / 3
        return GpuGrowth([of_driver(whole, name, "total", is_past_start_up)], [])
    unsplit = of_driver(whole, name, "unsplit", may_be_sure=False)
    if len(states := [state for state in states if state.time_s >= whole.series.times_s[0]]) < 2:
        return GpuGrowth([unsplit], [])
    times, objects = np.array([state[:2] for state in states], np.float64).T
    pools = {name: np.array([state.pools[name] for state in states], np.float64).T for name in states[0].pools}
    reserved, requested = np.sum(list(pools.values()), axis=0)
    pools = {name: pool for name, pool in pools.items() if pool.any()}
    pooled = reserved + _POOL_RATIO * np.maximum(objects - requested, 0)
    rest = _rest_of(whole.series, times, pooled)
    rounded = pools["CuPy"][0] if "CuPy" in pools else 0 * pooled  # the driver may count as much again
    beyond, outside, at_least = (_without(rest, Series(times, share * rounded)) for share in (0, _USUAL_ROUNDING, 1))
    unseen = judge(Series(times, np.maximum(requested - objects, 0)), _LEAST_BYTES)
    growth = GpuGrowth([], [])
    if outside.state != "levelled":
        subject = f"GPU memory outside {' and '.join(pools)}" if pools else "GPU memory that no known object owns"
        has_unread_pool = objects.any() and not pools
        may_be_sure = at_least.state == "growing" and not (has_unread_pool or any(some.is_limited for some in handles))
        found = of_driver(outside, subject, "outside", may_be_sure)
        growth.findings.append(replace(found, details=[*found.details, *map(_may_belong_to, handles[:2])]))
    elif whole.state == "growing" and _outruns(whole, times, pooled + rounded):
        growth.findings.append(unsplit)  # as when it began after the last snapshot
    elif beyond.state != "levelled":
        title = "GPU memory that the driver counts beyond CuPy's pool"
        growth.bounded.append(track_finding(beyond, "gpu-cache", title, _ROUNDING, interval_s, key="rounding"))
    if unseen.state == "growing":
        library = max(pools, key=lambda name: np.ptp(pools[name][1]))
        part, objects_name = ("unseen", "tensors") if library == "PyTorch" else ("unseen-arrays", "arrays")
        title = f"{library} has ever more {objects_name} on the GPU that no Python object refers to"
        growth.findings.append(finding(unseen, title, part, is_sure=False))
    for library, (taken, used) in pools.items():
        cache = judge(Series(times, taken - used), _LEAST_BYTES)
        if cache.state != "levelled" and cache.rate >= whole.rate / 2:
            title = f"{library}'s cache of freed GPU memory"
            growth.bounded.append(track_finding(cache, "gpu-cache", title, _CACHE[library], interval_s))
    return growth


def _without(rest: Series, allowance: Series) -> TrendFit:
    """Judge a series without the rises that new highs of the allowance cover."""
    covered = gains_within(rest.values, np.interp(rest.times_s, allowance.times_s, allowance.values))
    return judge(rest._replace(values=rest.values - np.append(0, covered.cumsum())), _LEAST_BYTES)


def _outruns(whole: TrendFit, times: Floats, pooled: Floats) -> bool:
    """Whether the total rises faster than the pools ever did, and has not levelled since the last snapshot but one."""
    readings, count = whole.series, len(whole.series.values)
    late = readings.between(min(int(np.searchsorted(readings.times_s, times[-2])), count - 2), count)
    return (np.diff(pooled) / np.diff(times)).max() < whole.rate / 2 and judge(late, _LEAST_BYTES).state != "levelled"


def _may_belong_to(handles: Handles) -> str:
    outlook = "Then it stops at their limit, so run until then." if handles.is_limited else "So fix that leak first."
    return f"It may belong to the objects in {handles.holder}, whose size on the GPU is not known. {outlook}"


def _rest_of(readings: Series, times: Floats, known: Floats) -> Series:
    """Return what the driver counts beyond `known` at these times, each of which lies between two of its readings."""
    after = np.searchsorted(readings.times_s, times).clip(1, len(readings.values) - 1)
    low, high = np.sort([readings.values[after - 1], readings.values[after]], axis=0)
    # Beside a leap, the total at that moment is not known.
    is_known = high - low <= max(_LEAP_RATIO * np.median(high - low), _LEAST_BYTES)
    return Series(times[is_known], ((low + high) / 2 - known)[is_known], float((high - low)[is_known].max()))
