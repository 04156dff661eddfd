"""Names the likeliest cause of a run's death."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.model.report import Ending, Finding
from snapdiff.model.timeline import Timeline, Track
from snapdiff.model.units import duration, size
from snapdiff.storage import timeline as events

_KILL = 9
_KILLED = (-_KILL, events.shell_status(-_KILL))  # a shell in between passes it on as a status
_ASKED_TO_STOP = (-1, -2, -15, 129, 130, 143, 0xC000013A)  # a hang-up, Ctrl+C or a polite kill
_WINDOWS_FAULTS = 0x80000000  # from here on, a status is known by its hexadecimal form
_WINDOWS_NO_MEMORY = (0xC0000017, 0xC000012D)
_NEARLY_FULL = 0.1
_SPIKE_S, _SPIKE_BYTES = 15, 30_000_000
_PART_OF_SPIKE = 0.25
_LAST_MOMENTS_S = 30
_LIMITS = {
    "container": "the container's limit",
    "process": "the process's own limit",
    "machine": "the machine's memory",
}


class _End(NamedTuple):
    status: int | None
    happened: set[str]  # the kinds of event shortly before it
    how: str


def _end(timeline: Timeline) -> _End | None:
    exits = [event for event in timeline.events if event.kind == events.EXITED and event.detail.lstrip("-").isdecimal()]
    if not any(event.kind == events.LAUNCHED for event in timeline.events):
        return None
    status = int(exits[-1].detail[:12]) if exits else None
    series = timeline.totals[0].metrics.get("memory_bytes")
    end_s = max([event.time_s for event in timeline.events] + ([series.times_s[-1]] if series else []))
    happened = {event.kind for event in timeline.events if end_s - event.time_s <= _LAST_MOMENTS_S}
    if status == 0 or status in _ASKED_TO_STOP:
        return None
    if status is None:
        how = "The record stops without an exit: the program is still running, or was killed along with snapdiff."
    elif events.OOM_KILL in happened:
        how = "The kernel killed the program for lack of memory."
    elif events.MEMORY_ERROR in happened:
        how = "The program died of a MemoryError."
    elif status < 0:
        how = f"The program was killed by {'SIGKILL' if status == -_KILL else f'signal {-status}'}."
    else:
        how = f"The program ended with status {f'0x{status:X}' if status >= _WINDOWS_FAULTS else status}."
    return _End(status, happened, how)


class _Spike(NamedTuple):
    size_bytes: float
    text: str


def _spike(timeline: Timeline) -> _Spike | None:
    """Describe a leap at the very end that dwarfs the growth before it, or return None."""
    if (series := timeline.totals[0].metrics.get("memory_bytes")) is None or len(series.values) < 5:
        return None
    times, values, _ = series
    span_s = min(_SPIKE_S, series.span_s / 3)
    is_late = times > times[-1] - span_s
    before = values[~is_late]
    leap, earlier = values[is_late].max() - before[-1], before[-1] - np.median(before)
    if leap < max(_SPIKE_BYTES, 0.3 * before[-1], 3 * earlier):
        return None
    text = f"memory leapt from {size(before[-1])} to {size(values[is_late].max())} in the last {duration(span_s)}"
    return _Spike(leap, text)


def _host_gain(finding: Finding) -> float:
    return (1 - finding._gpu_share) * finding._gained_bytes


def _gpu_gain(finding: Finding) -> float:
    return finding._gpu_share * finding._gained_bytes


def _gpu_cause(end: _End, total: Track, leaks: list[Finding]) -> str | None:
    """Return why a lack of GPU memory seems to have ended the run, or None."""
    used, capacity = total.last("gpu_used_bytes") or 0, total.last("gpu_total_bytes") or 0
    own = total.last("gpu_bytes") or used
    # A slight leak is not what filled the GPU.
    largest = max((leak for leak in leaks if _gpu_gain(leak) > _NEARLY_FULL * own), key=_gpu_gain, default=None)
    blame = (
        f" {'It was' if largest._is_sure else 'It may have been'} used up by a leak: {largest.title}."
        if largest
        else ""
    )
    if events.GPU_OUT_OF_MEMORY in end.happened:
        return f"a request for more of it failed.{blame}"
    if largest and end.status is not None and capacity - used < _NEARLY_FULL * capacity:
        return f"{size(capacity - used)} was left of {size(capacity)} at the last reading.{blame}"
    return None


def _leaking_worker(timeline: Timeline, leaks: list[Finding]) -> str | None:
    """Return the name of a leaking worker that lived to the end, or None.

    A pool or a data loader fails when one of its workers is killed, and only the parent learns how it ended.
    """
    launched = {event.pid for event in timeline.events if event.kind == events.LAUNCHED}
    leaking = {pid for leak in leaks for pid in leak.processes} - launched
    ends = {
        track.pid: track.metrics["memory_bytes"].times_s[-1]
        for track in timeline.processes
        if "memory_bytes" in track.metrics
    }
    last_s = max(ends.values(), default=0)
    workers = (t for t in timeline.processes if t.pid in leaking and last_s - ends.get(t.pid, 0) <= _LAST_MOMENTS_S)
    return next((f"{track.name} (pid {track.pid})" for track in workers), None)


def exit_cause_of(timeline: Timeline, leaks: list[Finding], rise_bytes: float) -> Ending | None:
    """Return how a run ended and its likeliest cause, or None if it ended well.

    `rise_bytes` is the gain of a leak that the timeline shows, whatever the snapshots say.
    """
    if (end := _end(timeline)) is None:
        return None
    status = None if end.status is None else events.shell_status(end.status)
    has_run_out = bool(end.happened & {events.OOM_KILL, events.MEMORY_ERROR})
    total = timeline.totals[0]
    if not has_run_out and (why := _gpu_cause(end, total, leaks)):  # PyTorch also reports failures that it survives
        return Ending(status, "gpu-memory", f"{end.how} The likeliest cause is GPU memory: {why}")

    limit, left = total.last("limit_bytes"), total.last("available_bytes")
    is_full = bool(limit and left is not None and left < _NEARLY_FULL * limit)
    is_certain = has_run_out or end.status in _WINDOWS_NO_MEMORY
    if not (is_certain or is_full or end.status in _KILLED or end.status is None):
        if worker := _leaking_worker(timeline, leaks):
            text = (
                f"Its worker {worker} leaked. If the error says that a worker was killed, that is the likeliest cause."
            )
            return Ending(status, "unknown", f"{end.how} {text}")
        return Ending(status, "unknown", f"{end.how} Nothing points to a lack of memory.")
    room = ""
    if limit and left is not None:
        room = (
            f" At the last reading, {size(left)} was left of {_LIMITS.get(timeline.limit_kind, 'the limit')}, "
            f"{size(limit)}."
        )
    if not (is_certain or is_full):
        room += " So something else may have ended it, such as a scheduler with a limit of its own."
    start = f"{end.how} {'If it died, the' if end.status is None else 'The'} likeliest cause is"
    spike_advice = (
        "Look for one large allocation: a whole file read at once, a copy of a large array, or an outsized batch."
    ) + " The growth below is too small to explain it." * any(leak._is_sure for leak in leaks)
    if spike := _spike(timeline):
        # The last snapshot came some time before the end, so a finding has only a part of the leap.
        largest = max(leaks, key=_host_gain, default=None)
        if largest is None or _host_gain(largest) < _PART_OF_SPIKE * spike.size_bytes:
            return Ending(status, "spike", f"{start} a spike: {spike.text}. {spike_advice}{room}")
        if not largest._is_sure:
            where = f" The last snapshot shows it building up in {largest.holder}." if largest.holder else ""
            return Ending(status, "spike", f"{start} a spike: {spike.text}.{where}{room}")
    leaks = sorted(leaks, key=lambda leak: -_host_gain(leak))
    gained = max(sum(map(_host_gain, leaks)), rise_bytes)
    # A slight leak is not why a request failed that was larger than all that was left.
    if gained and (not is_certain or gained >= _NEARLY_FULL * (left or 0)):
        which = f": {leaks[0].title}" if leaks else ": memory rose steadily to the end"
        sudden = f" It came on suddenly: {spike.text}." if spike else ""
        return Ending(status, "leak", f"{start} a leak{which}.{sudden}{room}")
    if is_full or (is_certain and limit and left is not None and left < limit / 3):
        text = (
            f"{start} the limit itself: nothing leaks, and the program needs more.{room} Raise it, or use fewer "
            "workers or smaller buffers."
        )
        return Ending(status, "container-limit" if timeline.limit_kind == "container" else "memory-limit", text)
    if is_certain:
        return Ending(status, "spike", f"{start} a spike, too quick for the readings to show. {spike_advice}{room}")
    return Ending(status, "unknown", f"{end.how} Nothing points to a lack of memory.")
