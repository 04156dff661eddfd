"""Says how long the memory that is left will last: on the host, in a heap with a limit, or on the GPU."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from snapdiff.model.notes import ReportNote, note
from snapdiff.model.report import Finding
from snapdiff.model.timeline import Timeline
from snapdiff.model.units import duration, size, speed
from snapdiff.storage import timeline as events


class _Room(NamedTuple):
    left_bytes: float | None
    rate: float
    kind: str


def _sure(findings: Iterable[Finding]) -> list[tuple[float, Finding]]:
    return [(finding.bytes_per_second or 0, finding) for finding in findings if finding._is_sure]


def time_left_note(
    timeline: Timeline, findings: Sequence[Finding], heaps: Iterable[tuple[int | None, Sequence[Finding]]]
) -> ReportNote | None:
    """Return the note on whichever runs out first. `heaps` has each process's room in its heap, and its findings."""
    total, leaks = timeline.totals[0], _sure(findings)
    on_gpu = sum(rate * leak._gpu_share for rate, leak in leaks)
    on_host = sum(rate * (1 - leak._gpu_share) for rate, leak in leaks)
    capacity = total.last("gpu_total_bytes")
    # What would run out first is not known.
    if (on_gpu > on_host and not capacity) or any(leak.kind == "workers" for _, leak in leaks):
        return None
    rooms = [
        _Room(total.last("available_bytes"), on_host, timeline.limit_kind),
        _Room(capacity - (total.last("gpu_used_bytes") or 0) if capacity else None, on_gpu, "GPU"),
        *(_Room(left, sum(rate * leak._heap_share for rate, leak in _sure(own)), "heap") for left, own in heaps),
    ]
    known = [(left / rate, rate, left, kind) for left, rate, kind in rooms if left is not None and rate > 0]
    if not known:
        return None
    seconds, rate, left, kind = min(known)
    has_exit = any(event.kind == events.EXITED for event in timeline.events)
    return note(
        "forecast",
        f"The leaks take {speed(rate, signed=False)}{' of the heap' * (kind == 'heap')}, leaving out bounded growth "
        f"and noise. At that rate, the {size(left)} that the {kind} "
        f"{'had left would last' if has_exit else 'has left will last'} {duration(seconds)}.",
    )
