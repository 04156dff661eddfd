"""Finds child processes that are started again and again and never end. No single one of them need grow."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.findings import finding_id, site_fields
from snapdiff.analysis.explain.severity import severity_by_time
from snapdiff.analysis.timeline.track_findings import track_finding
from snapdiff.analysis.trend.timelines import judge_metric
from snapdiff.model.arrays import Floats
from snapdiff.model.report import Finding
from snapdiff.model.stacks import site_of
from snapdiff.model.timeline import Series, Timeline, Track, TrendFit
from snapdiff.model.units import size
from snapdiff.storage.schema import Frame

_FEWEST_GAINED = 4  # a program may start a few helpers one by one, as it comes to need them
_LEAST_RISE = 1.5  # one process more or less is no rise
_ADVICE = (
    "New ones are started while the earlier ones still run. Dropping the object that started a process does not end "
    "it. Call close() on each environment or pool when it is done with, or terminate() and then wait for the process. "
    "Or start one, and use it again."
)


class ProcessPile(NamedTuple):
    """Processes of one name, whose number keeps rising."""

    name: str
    parent: int | None
    number: TrendFit
    survivors: list[Track]  # those that ran when there were most
    bytes_each: float  # with the processes that each has started in its turn

    @property
    def sentence(self) -> str:
        first, most = self.number.series.values[0], self.number.series.values.max()
        return f"The number of {self.name} processes has risen from {first:,.0f} to {most:,.0f}."


def find_process_piles(timeline: Timeline) -> list[ProcessPile]:
    by_name: defaultdict[str, list[Track]] = defaultdict(list)
    for track in timeline.processes:
        if "memory_bytes" in track.metrics:
            by_name[track.name].append(track)
    whole = timeline.totals[0].metrics.get("memory_bytes")
    piles = [pile for tracks in by_name.values() if whole and (pile := _pile_of(tracks, whole.times_s))]
    return [_with_descendants(pile, piles) for pile in piles if not any(_is_below(pile, other) for other in piles)]


def pile_finding(pile: ProcessPile, timeline: Timeline, interval_s: float, stack: Sequence[Frame]) -> Finding:
    """Return the finding for a pile. `stack` is the one that starts processes in their parent, if that is known."""
    is_sure, total, rate = pile.number.state == "growing", timeline.totals[0], pile.number.rate * pile.bytes_each
    title = f"Child processes {'pile up' if is_sure else 'may pile up'}: {pile.name}"
    series, line = pile.number.series, pile.number.line
    memory = replace(
        pile.number, series=series._replace(values=series.values * pile.bytes_each), line=line._replace(rate=rate)
    )
    found = track_finding(pile.survivors[0], memory, "child-processes", title, _ADVICE, interval_s)
    return replace(
        found,
        id=finding_id(found.kind, pile.name),
        details=[f"{pile.sentence} Each takes about {size(pile.bytes_each)}.", *found.details],
        severity=severity_by_time(rate, float(total.metrics["memory_bytes"].values.max()), total.last("limit_bytes")),
        **site_fields([site_of(tuple(stack))] if stack else [], stack),
    )


def _pile_of(tracks: Sequence[Track], times: Floats) -> ProcessPile | None:
    if len(tracks) < _FEWEST_GAINED:
        return None
    starts, ends = np.array([track.metrics["memory_bytes"].times_s[[0, -1]] for track in tracks]).T
    counts = np.searchsorted(np.sort(starts), times, "right") - np.searchsorted(np.sort(ends), times, "left")
    fit = judge_metric(Track("", {"count": Series(times, counts.astype(np.float64))}), "count", _LEAST_RISE)
    if not fit or fit.state == "levelled" or counts.max() - counts[0] < _FEWEST_GAINED:
        return None
    most_at = times[np.flatnonzero(counts == counts.max())[-1]]
    is_alive = (starts <= most_at) & (ends >= most_at)
    # Jobs that come and go are at times many, but then they are all young. A pool starts its workers together.
    if not np.histogram(starts[is_alive], 3, (times[0], most_at))[0].all():
        return None
    survivors = [track for track, alive in zip(tracks, is_alive, strict=True) if alive]
    parent = Counter(track.parent for track in survivors).most_common(1)[0][0]
    bytes_each = float(np.median([np.median(track.metrics["memory_bytes"].values) for track in survivors]))
    return ProcessPile(tracks[0].name, parent, fit, survivors, bytes_each)


def _is_below(pile: ProcessPile, other: ProcessPile) -> bool:
    """Whether most of a pile are children of another, as when each is started through a shell."""
    pids = {track.pid for track in other.survivors if track.pid != other.parent}
    return pile is not other and 2 * sum(track.parent in pids for track in pile.survivors) > len(pile.survivors)


def _with_descendants(pile: ProcessPile, piles: Sequence[ProcessPile]) -> ProcessPile:
    others = [other for other in piles if other is not pile]
    below = [_with_descendants(other, others) for other in others if _is_below(other, pile)]
    their_bytes = sum(other.bytes_each * len(other.survivors) for other in below)
    return pile._replace(bytes_each=pile.bytes_each + their_bytes / len(pile.survivors))
