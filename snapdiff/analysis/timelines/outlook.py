"""The verdict on a timeline: whether memory grows, why, and when it will run out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.advice import COPY_ON_WRITE, SHARED_MEMORY
from snapdiff.analysis.timelines.course import LEAST_BYTES, course_of
from snapdiff.analysis.timelines.load import gpu_notes, usual
from snapdiff.errors import SnapdiffError
from snapdiff.model.results import Verdict
from snapdiff.model.timeline import Course, GpuUse, Outlook, Timeline, Track, Watched
from snapdiff.model.units import size, speed

_LEAST_COUNT = 20  # of threads or handles
_FEWEST_READINGS = 5  # of one process, for a word on it
_BRIEF_S = 60


class Cause(NamedTuple):
    kind: str
    verdict: Verdict
    text: str


class _Candidate(NamedTuple):
    track: Track
    figure: str
    course: Course


def figure_course(track: Track, figure: str, least: float = LEAST_BYTES) -> Course | None:
    series = track.figures.get(figure)
    return course_of(series, least) if series and len(series.values) > 1 else None


def _gain(track: Track, figure: str, course: Course) -> float | None:
    """Over the part that decided `course`."""
    if figure not in track.figures:
        return None
    times, values, _ = track.figures[figure]
    end_s = course.series.times_s[course.series.values.argmax()]
    return float(np.diff(np.interp([course.since_s, end_s], times, values))[0])


def cause_of(track: Track, course: Course) -> Cause | None:
    """What the other figures say of a rise in a track's memory."""
    names = ("memory_bytes", "resident_bytes", "committed_bytes", "shared_memory_bytes")
    gain, resident, committed, shared = (_gain(track, name, course) for name in names)
    if not course.is_rising or not gain or resident is None or committed is None:
        return None
    if shared is not None and shared >= gain / 2:
        return Cause("shared-memory", "leak", f"What grows is shared memory. {SHARED_MEMORY}")
    if max(resident, committed) < gain / 4:
        text = (
            "This is copy-on-write, which ends once forked workers have their own copy of all they read. "
            f"{COPY_ON_WRITE}"
        )
        return Cause("copy-on-write", "no-leak", text)
    if committed < gain / 4:
        text = (
            "It asks for no new memory, and touches what it reserved earlier. If that is a preallocated buffer that is "
            f"filling, it ends by {size(track.figures['committed_bytes'].values.max())} at most. If it is a runtime's "
            "own heap, snapshots will tell."
        )
        return Cause("paging-in", "suspect", text)
    return None


def outlook_of(timeline: Timeline, limit_bytes: int | None = None) -> Outlook:
    candidates = [
        _Candidate(track, figure, course)
        for track in timeline.totals
        # The whole device's figure includes other programs, so it counts only where the program's own is unknown.
        for figure in ("memory_bytes", "gpu_bytes" if "gpu_bytes" in track.figures else "gpu_used_bytes")
        if (course := figure_course(track, figure))
    ]
    if not candidates:
        raise SnapdiffError(f"{timeline.source} has fewer than two readings, and a trend needs two. Watch for longer.")
    rising = [entry for entry in candidates if _verdict(entry.course) != "no-leak"]
    fastest = max((entry.course.rate for entry in rising), default=0)
    track, figure, course = next((entry for entry in rising if entry.course.rate >= fastest / 2), candidates[0])
    is_gpu = figure != "memory_bytes"
    cause = None if is_gpu else cause_of(track, course)
    verdict = cause.verdict if cause else _verdict(course)

    values = course.series.values
    known_limit = limit_bytes or track.last("gpu_total_bytes" if is_gpu else "limit_bytes")
    left = None if limit_bytes else track.last("available_bytes") if not (is_gpu and timeline.processes) else None
    if left is None and known_limit:
        left = known_limit - ((track.last("gpu_used_bytes") or values[-1]) if is_gpu else values[-1])
    will_run_out = left is not None and _verdict(course) != "no-leak"
    gpu = next(
        (entry for entry in (_Candidate(track, figure, course), *candidates) if entry.figure != "memory_bytes"), None
    )
    notes = [
        *timeline.notes,
        *([cause.text] if cause else []),
        *_growth_notes(timeline, track, course),
        *gpu_notes(gpu.track if gpu else track, timeline.processes, bool(gpu and gpu.course.is_rising)),
    ]
    if figure == "gpu_used_bytes" and course.is_rising:
        notes.append("The figure is of the whole GPU, so it includes any other program on it.")
    listed = [(entry.track, entry.course) for entry in candidates] if len(timeline.totals) > 1 else []
    listed += [(own, found) for own in timeline.processes if (found := figure_course(own, "memory_bytes"))]
    return Outlook(
        source=timeline.source,
        subject=track.name or ("GPU memory" if is_gpu else "memory"),
        verdict=verdict,
        trend=course.trend,
        shape=course.shape,
        bytes_per_second=round(course.rate, 3),
        bytes_per_second_error=course.error and round(course.error, 3),
        is_provisional=course.shape == "two-readings",
        samples=len(values),
        elapsed_s=round(course.series.span_s, 3),
        first_bytes=int(values[0]),
        last_bytes=int(values[-1]),
        peak_bytes=int(values.max()),
        limit_bytes=_whole(known_limit),
        limit_kind=None if not known_limit else "given" if limit_bytes else "gpu" if is_gpu else timeline.limit_kind,
        seconds_until_limit=round(max(left or 0, 0) / course.rate, 1) if will_run_out and course.rate > 0 else None,
        cause=cause.kind if cause else None,
        processes=sorted((_watched(*entry) for entry in listed), key=_by_interest),
        gpu=_gpu_use(gpu.track if gpu else track, gpu.course if gpu else None),
        notes=list(dict.fromkeys(notes)),
        warnings=timeline.warnings,
        course=course,
    )


def _verdict(course: Course) -> Verdict:
    first, last = course.series.values[[0, -1]]
    if course.shape == "two-readings":
        return "suspect" if last - first >= max(LEAST_BYTES, 0.01 * first) else "no-leak"
    return "leak" if course.is_rising else "no-leak"


def _growth_notes(timeline: Timeline, track: Track, course: Course) -> Iterator[str]:
    if course.shape == "two-readings":
        yield (
            "Two readings cannot tell a leak from warm-up, so the rate is provisional. A third would: a leak "
            "grows again."
        )
    elif course.is_rising and course.series.span_s < _BRIEF_S and timeline.processes:
        yield "That is a short time, in which warm-up can look like a leak."
    if len(timeline.processes) > 1:
        courses = [(own, figure_course(own, "memory_bytes")) for own in timeline.processes]
        rising = [(found.rate, own) for own, found in courses if found and _is_telling(found)]
        if rising:
            rate, own = max(rising, key=lambda entry: entry[0])
            start = "Most of it is in" if course.is_rising and rate >= course.rate / 2 else "The fastest to grow is"
            yield f"{start} {own.name} (pid {own.pid}), at {speed(rate)}."
    for figure in ("threads", "handles"):
        if (found := figure_course(track, figure, _LEAST_COUNT)) and found.is_rising:
            first, last = found.series.values[0], found.series.values.max()
            yield (
                f"The number of {figure} keeps rising, from {first:,.0f} to {last:,.0f}. Some are never "
                "ended or closed."
            )


def _is_telling(course: Course) -> bool:
    return course.is_rising and len(course.series.values) >= _FEWEST_READINGS


def _whole(value: float | None) -> int | None:
    return None if value is None else int(value)


def _watched(track: Track, course: Course) -> Watched:
    cpu = usual(track, "cpu_percent")
    return Watched(
        track.name,
        track.pid,
        course.trend,
        round(course.rate, 3),
        int(course.series.values[-1]),
        _whole(track.last("resident_bytes")),
        _whole(track.last("private_bytes")),
        None if cpu is None else round(cpu, 1),
        _whole(track.last("threads")),
        _whole(track.last("handles")),
        _whole(track.last("gpu_bytes")),
    )


def _by_interest(row: Watched) -> tuple[float, int]:
    return -row.bytes_per_second * (row.trend in ("linear", "accelerating")), -row.memory_bytes


def _gpu_use(track: Track, course: Course | None) -> GpuUse | None:
    used, total, load = track.last("gpu_used_bytes"), track.last("gpu_total_bytes"), usual(track, "gpu_load_percent")
    if used is None and load is None and course is None:
        return None
    rate = None if course is None else round(course.rate, 3)
    return GpuUse(_whole(used), _whole(total), load and round(load, 1), course.trend if course else None, rate)
