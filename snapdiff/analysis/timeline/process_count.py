"""Finds child processes that are started again and again and never end. No single one of them need grow."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.findings import site_fields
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
_FEWEST_WAVES, _PARTS_OF_SURE_RISE = 3, 20  # they must start in so many parts of the run
_DRAINING_SHARE = 0.25
_IN_DOUBT = "Their number may yet stop rising. Run twice as long, under the same load."
_ADVICE = (
    "New ones are started while the earlier ones still run. Dropping the object that started a process does not end "
    "it. Call close() on each environment or pool when it is done with, or terminate() and then wait for the process. "
    "Or start one, and use it again. A pool that is still adding workers stops at its size, and needs no fix."
)


class ProcessPile(NamedTuple):
    """Processes of one name, whose number keeps rising."""

    name: str
    parents: dict[int | None, int]  # how many of them each has started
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


def pile_finding(
    pile: ProcessPile, parent: int | None, stack: Sequence[Frame], timeline: Timeline, interval_s: float
) -> Finding:
    """Return the finding for one parent's share of a pile. `stack` is the one that starts them, if that is known."""
    scale = pile.bytes_each * pile.parents[parent] / sum(pile.parents.values())
    is_sure, total, rate = pile.number.state == "growing", timeline.totals[0], pile.number.rate * scale
    title = f"Child processes {'pile up' if is_sure else 'may pile up'}: {pile.name}"
    series, line = pile.number.series, pile.number.line
    memory = replace(pile.number, series=series._replace(values=series.values * scale), line=line._replace(rate=rate))
    found = track_finding(memory, "child-processes", title, _ADVICE, interval_s, key=pile.name)
    return replace(
        found,
        details=[f"{pile.sentence} Each takes about {size(pile.bytes_each)}.", *[_IN_DOUBT] * (not is_sure)],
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
    starts, ends = starts[is_alive], ends[is_alive]
    if _spread(ends) > _DRAINING_SHARE * _spread(starts):  # they end one by one, so nothing has forgotten them
        return None
    # A pool starts its workers together. Jobs that come and go are at times many, but then they are all young.
    parts = _PARTS_OF_SURE_RISE if fit.state == "growing" else _FEWEST_WAVES
    if np.count_nonzero(np.histogram(starts, parts, (times[0], most_at))[0]) < _FEWEST_WAVES:
        return None
    survivors = [track for track, alive in zip(tracks, is_alive, strict=True) if alive]
    children = Counter(track.parent for track in survivors).most_common()
    parents = {pid: count for pid, count in children if count >= _FEWEST_GAINED} or dict(children[:1])
    bytes_each = float(np.median([np.median(track.metrics["memory_bytes"].values) for track in survivors]))
    return ProcessPile(tracks[0].name, parents, fit, survivors, bytes_each)


def _spread(times: Floats) -> float:
    return float(np.ptp(np.percentile(times, [25, 75])))


def _is_below(pile: ProcessPile, other: ProcessPile) -> bool:
    """Whether most of a pile are children of another, as when each is started through a shell."""
    pids = {track.pid for track in other.survivors if track.pid not in other.parents}
    return pile is not other and 2 * sum(track.parent in pids for track in pile.survivors) > len(pile.survivors)


def _with_descendants(pile: ProcessPile, piles: Sequence[ProcessPile]) -> ProcessPile:
    others = [other for other in piles if other is not pile]
    below = [_with_descendants(other, others) for other in others if _is_below(other, pile)]
    their_bytes = sum(other.bytes_each * len(other.survivors) for other in below)
    return pile._replace(bytes_each=pile.bytes_each + their_bytes / len(pile.survivors))
