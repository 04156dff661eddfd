"""Finds the leaking processes that were replaced by others with the same leak, as a pool's recycled workers are."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from snapdiff.model.timeline import Timeline
from snapdiff.model.units import duration, size
from snapdiff.storage import timeline as events

_FEWEST_REGULAR = 2  # one restart may be a crash
_MUCH_LONGER = 1.5


class Restarts(NamedTuple):
    """What became of the processes that have one leak."""

    replaced: frozenset[int | None]  # the pids that had ended by the time that the last one started
    sentence: str  # if they are all replaced regularly, and not for lack of memory

    def adds_up(self, pid: int | None) -> bool:
        """Whether this process's leak would go on taking memory."""
        return not self.sentence and pid not in self.replaced


def restarts_of(timeline: Timeline, pids: Collection[int | None]) -> Restarts:
    tracks = (track for track in timeline.processes if track.pid in pids)
    lives = {track.pid: series for track in tracks if (series := track.metrics.get("memory_bytes"))}
    last_start = max((series.times_s[0] for series in lives.values()), default=0)
    ended = {pid: series for pid, series in lives.items() if series.times_s[-1] < last_start}
    ran_out = any(event.kind in (events.OOM_KILL, events.MEMORY_ERROR) for event in timeline.events)
    longest_s = max((series.span_s for series in ended.values()), default=0)
    is_outlived = any(series.span_s > _MUCH_LONGER * longest_s for series in lives.values())
    if len(ended) < _FEWEST_REGULAR or ran_out or is_outlived:
        return Restarts(frozenset(ended), "")
    life_s = float(np.median([series.span_s for series in ended.values()]))
    most_bytes = max(series.values.max() for series in ended.values())
    return Restarts(
        frozenset(ended),
        f"Such a process ends after about {duration(life_s)}, at {size(most_bytes)} or less, and another takes its "
        "place. That frees the leak. If you restart them because of their memory, this is the cause.",
    )
