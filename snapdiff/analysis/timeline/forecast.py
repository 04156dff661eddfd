"""Gives the verdict on a timeline: whether memory grows, why, and when it will run out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.common_advice import COPY_ON_WRITE, SHARED_MEMORY
from snapdiff.analysis.explain.doubts import doubt_of
from snapdiff.analysis.timeline.gpu_load import gpu_notes, usual
from snapdiff.analysis.timeline.process_count import find_process_piles
from snapdiff.analysis.timeline.slowdown import slowdown_of
from snapdiff.analysis.trend.rule import worst
from snapdiff.analysis.trend.timelines import START_UP_S, judge_metric
from snapdiff.errors import SnapdiffError
from snapdiff.model.timeline import Forecast, GpuUse, ProcessTrend, Progress, State, Timeline, Track, TrendFit
from snapdiff.model.units import size, speed
from snapdiff.model.verdicts import Verdict

_LEAST_COUNT = 20  # of threads or handles
_FEWEST_READINGS = 5  # of one process, for a word on it
VERDICTS: dict[State, Verdict] = {"growing": "leak", "undecided": "suspect", "levelled": "no-leak"}


class Cause(NamedTuple):
    kind: str
    verdict: Verdict
    text: str


class _Candidate(NamedTuple):
    track: Track
    metric: str
    fit: TrendFit


def _gain(track: Track, metric: str, fit: TrendFit) -> float | None:
    """Return a metric's gain over the part of the timeline that decided `fit`."""
    if metric not in track.metrics:
        return None
    times, values, _ = track.metrics[metric]
    end_s = fit.series.times_s[fit.series.values.argmax()]
    start_s = fit.line.since if fit.line.since < end_s else times[0]
    return float(np.diff(np.interp([start_s, end_s], times, values))[0])


def cause_of(track: Track, fit: TrendFit) -> Cause | None:
    """Return the cause of a rise in memory that the track's other metrics show, or None."""
    names = ("memory_bytes", "resident_bytes", "committed_bytes", "shared_memory_bytes")
    gain, resident, committed, shared = (_gain(track, name, fit) for name in names)
    if fit.state == "levelled" or not gain or resident is None or committed is None:
        return None
    if shared is not None and shared >= gain / 2:
        return Cause("shared-memory", VERDICTS[fit.state], f"What grows is shared memory. {SHARED_MEMORY}")
    if max(resident, committed) < gain / 4:
        text = (
            "This is copy-on-write, which ends once forked workers have their own copy of all they read. "
            f"{COPY_ON_WRITE}"
        )
        return Cause("copy-on-write", "no-leak", text)
    if committed < gain / 4:
        text = (
            "It asks for no new memory, and touches what it reserved earlier. If that is a preallocated buffer that is "
            f"filling, it ends by {size(track.metrics['committed_bytes'].values.max())} at most. If it is a runtime's "
            "own heap, snapshots will tell."
        )
        return Cause("paging-in", "suspect", text)
    return None


def _lasting(candidates: list[_Candidate]) -> list[_Candidate]:
    """Leave out the processes of a listing that only passed by, since they may only have started up."""
    longest_s = max(entry.fit.series.span_s for entry in candidates)
    return [
        entry
        for entry in candidates
        if entry.fit.series.span_s >= longest_s / 3
        or (_is_telling(entry.fit) and entry.fit.series.span_s >= START_UP_S)
    ]


def forecast_of(timeline: Timeline, limit_bytes: int | None = None, progress: Progress | None = None) -> Forecast:
    candidates = [
        _Candidate(track, metric, fit)
        for track in timeline.totals
        # The whole device's total includes other programs, so it counts only where the program's own is unknown.
        for metric in ("memory_bytes", "gpu_bytes" if "gpu_bytes" in track.metrics else "gpu_used_bytes")
        if (fit := judge_metric(track, metric))
    ]
    if not candidates:
        raise SnapdiffError(f"{timeline.source} has fewer than two readings, and a trend needs two. Watch for longer.")
    lasting = _lasting(candidates) if len(timeline.totals) > 1 else candidates
    state = worst(*(entry.fit for entry in lasting)).state
    rising = [entry for entry in lasting if entry.fit.state == state != "levelled"]
    fastest = max((entry.fit.rate for entry in rising), default=0)
    track, metric, fit = next((entry for entry in rising if entry.fit.rate >= fastest / 2), lasting[0])
    is_gpu = metric != "memory_bytes"
    cause = None if is_gpu else cause_of(track, fit)
    verdict = cause.verdict if cause else VERDICTS[fit.state]

    values = fit.series.values
    known_limit = limit_bytes or track.last("gpu_total_bytes" if is_gpu else "limit_bytes")
    left = None if limit_bytes else track.last("available_bytes") if not (is_gpu and timeline.processes) else None
    if left is None and known_limit:
        left = known_limit - ((track.last("gpu_used_bytes") or values[-1]) if is_gpu else values[-1])
    will_run_out = left is not None and (
        verdict == "leak" or fit.shape == "two-readings" or (cause and cause.verdict == "suspect")
    )
    gpu = next(
        (entry for entry in (_Candidate(track, metric, fit), *candidates) if entry.metric != "memory_bytes"), None
    )
    notes = [
        *timeline.notes,
        *([cause.text] if cause else []),
        *_growth_notes(timeline, track, fit),
        *gpu_notes(gpu.track if gpu else track, timeline.processes, bool(gpu and gpu.fit.state != "levelled")),
    ]
    if metric == "gpu_used_bytes" and fit.state == "growing":
        whose = "The figure is of the whole GPU, so" if timeline.processes else "If the figure is of the whole GPU,"
        notes.append(f"{whose} it includes any other program on it.")
    listed = [(entry.track, entry.fit) for entry in candidates] if len(timeline.totals) > 1 else []
    listed += [(own, found) for own in timeline.processes if (found := judge_metric(own, "memory_bytes"))]
    if brief := len(candidates) - len(lasting):
        notes.append(f"{brief:,} of the series are too brief to count towards the verdict.")
    is_by_step, slowdown = timeline.clock == "steps", slowdown_of(timeline, track, fit, progress)
    until_limit = round(max(left or 0, 0) / fit.rate, 1) if will_run_out and fit.rate > 0 else None
    return Forecast(
        source=timeline.source,
        subject=track.name or ("GPU memory" if is_gpu else "memory"),
        verdict=verdict,
        trend=fit.trend,
        shape=fit.shape,
        bytes_per_second=None if is_by_step else round(fit.rate, 3),
        bytes_per_second_error=None if is_by_step else fit.error and round(fit.error, 3),
        is_provisional=fit.state == "undecided",
        samples=len(values),
        elapsed_s=None if is_by_step else round(fit.series.span_s, 3),
        first_bytes=int(values[0]),
        last_bytes=int(values[-1]),
        peak_bytes=int(values.max()),
        limit_bytes=_whole(known_limit),
        limit_kind=None if not known_limit else "given" if limit_bytes else "gpu" if is_gpu else timeline.limit_kind,
        seconds_until_limit=None if is_by_step else until_limit,
        cause=cause.kind if cause else None,
        processes=[_watched(*entry, is_by_step) for entry in sorted(listed, key=_by_interest)],
        gpu=_gpu_use(gpu.track if gpu else track, gpu.fit if gpu else None, is_by_step),
        notes=list(dict.fromkeys(notes)),
        warnings=timeline.warnings,
        reason=track.reason,
        step=timeline.step if is_by_step else slowdown.step if slowdown else None,
        bytes_per_step=round(fit.rate, 3) if is_by_step else slowdown.bytes_per_step if slowdown else None,
        steps_until_limit=until_limit if is_by_step else None,
        slowdown=slowdown,
        fit=fit,
        _is_of_whole_gpu=metric == "gpu_used_bytes",
    )


def _growth_notes(timeline: Timeline, track: Track, fit: TrendFit) -> Iterator[str]:
    if fit.state == "undecided":
        yield doubt_of(fit)
    elif fit.shape == "restarts":
        yield "Each fall to half or less is taken for a restart, and the rate is that of the climb before one."
    elif fit.state == "growing" and fit.series.span_s < START_UP_S and timeline.processes:
        yield "That is a short time, in which warm-up can look like a leak."
    if len(timeline.processes) > 1:
        fits = [(own, judge_metric(own, "memory_bytes")) for own in timeline.processes]
        rising = [(found.rate, own) for own, found in fits if found and _is_telling(found)]
        if rising:
            rate, own = max(rising, key=lambda entry: entry[0])
            start = "Most of it is in" if fit.state == "growing" and rate >= fit.rate / 2 else "The fastest to grow is"
            yield f"{start} {own.name} (pid {own.pid}), at {speed(rate)}."
    yield from (pile.sentence for pile in find_process_piles(timeline))
    yield from rising_counts(track)


def rising_counts(track: Track) -> Iterator[str]:
    """Yield a sentence on the threads, and one on the open files and sockets, if there are ever more."""
    for metric, things in (("threads", "threads"), ("handles", "handles, such as open files and sockets,")):
        if (found := judge_metric(track, metric, _LEAST_COUNT)) and found.state == "growing":
            first, last = found.series.values[0], found.series.values.max()
            yield (
                f"The number of {things} keeps rising, from {first:,.0f} to {last:,.0f}. Some are never "
                "ended or closed."
            )


def _is_telling(fit: TrendFit) -> bool:
    return fit.state == "growing" and len(fit.series.values) >= _FEWEST_READINGS


def _whole(value: float | None) -> int | None:
    return None if value is None else int(value)


def _watched(track: Track, fit: TrendFit, is_by_step: bool) -> ProcessTrend:
    cpu = usual(track, "cpu_percent")
    return ProcessTrend(
        track.name,
        track.pid,
        fit.trend,
        None if is_by_step else round(fit.rate, 3),
        int(fit.series.values[-1]),
        _whole(track.last("resident_bytes")),
        _whole(track.last("private_bytes")),
        None if cpu is None else round(cpu, 1),
        _whole(track.last("threads")),
        _whole(track.last("handles")),
        _whole(track.last("gpu_bytes")),
        round(fit.rate, 3) if is_by_step else None,
    )


def _by_interest(entry: tuple[Track, TrendFit]) -> tuple[float, float]:
    fit = entry[1]
    return -fit.rate * (fit.state == "growing"), -fit.series.values[-1]


def _gpu_use(track: Track, fit: TrendFit | None, is_by_step: bool) -> GpuUse | None:
    used, total, load = track.last("gpu_used_bytes"), track.last("gpu_total_bytes"), usual(track, "gpu_load_percent")
    if used is None and load is None and fit is None:
        return None
    rate = None if fit is None or is_by_step else round(fit.rate, 3)
    return GpuUse(_whole(used), _whole(total), load and round(load, 1), fit.trend if fit else None, rate)
