"""Finds the helper processes that lived for a moment, which would only clutter a report."""

from __future__ import annotations

from collections.abc import Sequence

from snapdiff.model.snapshot import SnapshotInfo
from snapdiff.model.timeline import Timeline
from snapdiff.storage import timeline as events

_BRIEF_SHARE, _BRIEF_S, _SHUTDOWN_S = 0.2, 30, 5


def brief_helpers(timeline: Timeline, abouts: Sequence[Sequence[SnapshotInfo]]) -> set[int | None]:
    """Return the pids that were seen for only a small part of the run. `abouts` has each process's snapshots.

    The command itself is never among them, nor the largest process, nor one that ran out of memory. Nor is a
    worker that is brief only because the run ended.
    """
    if (whole := timeline.totals[0].metrics.get("memory_bytes")) is None:
        return set()
    seen = {track.pid: series for track in timeline.processes if (series := track.metrics.get("memory_bytes"))}
    notable = (events.LAUNCHED, events.OOM_KILL, events.MEMORY_ERROR, events.GPU_OUT_OF_MEMORY)
    kept = {event.pid for event in timeline.events if event.kind in notable}
    kept.add(max(seen, key=lambda pid: seen[pid].values.max(), default=None))
    kept.update(pid for pid, series in seen.items() if series.span_s >= min(_BRIEF_SHARE * whole.span_s, _BRIEF_S))
    names = {track.name for track in timeline.processes if track.pid in kept}
    at_the_end = {pid for pid, series in seen.items() if series.times_s[-1] >= whole.times_s[-1] - _SHUTDOWN_S}
    kept.update(track.pid for track in timeline.processes if track.pid in at_the_end and track.name in names)
    # On a busy machine, a worker can take its snapshots between two readings. Nothing then says that it was brief.
    kept.update(series[0].pid for series in abouts if len(series) > 1 and series[0].pid not in seen)
    return {track.pid for track in timeline.processes} - kept
