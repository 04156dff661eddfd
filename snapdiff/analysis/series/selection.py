"""Chooses the snapshots to judge, out of those that a scheduler took by following events."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from snapdiff.model.snapshot import SnapshotInfo

_FEWEST, _ENOUGH = 3, 4
_START_UP_SHARE, _LATE_SHARE, _SAME_LEVEL = 0.2, 0.3, 1.25
# A little less than the scheduler's own intervals, so that only the snapshots that it took early are left out.
_LEAST_GAP_SHARE, _LEAST_GAP_S = 0.2, 300


def selections(abouts: Sequence[SnapshotInfo]) -> list[list[int]]:
    """Return the positions of the snapshots to judge. Any further list is judged if the one before has no finding.

    The snapshot at exit may lack what `main()` held, so it serves only where the others are too few, and never clears
    a leak that they show.
    """
    if not all(about.follows_events and about.taken_at for about in abouts):
        return [list(range(len(abouts)))]
    everything = _without_last_peak(abouts)
    running = [at for at in everything if abouts[at].trigger != "exit"]
    if len(running) >= _FEWEST:
        return [_without_start_up(abouts, _spaced(abouts, running))]
    return [everything, running] if len(running) == 2 < len(everything) else [everything]


def _without_last_peak(abouts: Sequence[SnapshotInfo]) -> list[int]:
    """Leave out the snapshots of a last spike that was gone again at exit. The report gives it as the peak.

    A rise counts as a spike if it came late, or if it began from a level and was seen to fall.
    """
    first = len(abouts) - 1
    while first > 2 and abouts[first - 1].trigger in ("growth", "fall"):
        first -= 1
    if abouts[-1].trigger == "exit" and first >= 2:
        began_at, rose_at, ended_at = (abouts[at].taken_at or 0 for at in (0, first, -1))
        earlier, before, after = (abouts[at].metrics.resident_bytes or 0 for at in (first - 2, first - 1, -1))
        is_late = rose_at >= ended_at - _LATE_SHARE * (ended_at - began_at)
        has_fallen = before < _SAME_LEVEL * earlier and any(about.trigger == "fall" for about in abouts[first:])
        if (is_late or has_fallen) and after < _SAME_LEVEL * before:
            return [*range(first), len(abouts) - 1]
    return list(range(len(abouts)))


def _spaced(abouts: Sequence[SnapshotInfo], positions: list[int]) -> list[int]:
    """Leave out snapshots that come shortly before another, or one spike would look like a steady rise."""
    ages = [(about.taken_at or 0) - (abouts[0].taken_at or 0) for about in abouts]
    kept = [positions[-1]]
    for at in reversed(positions[:-1]):
        if ages[kept[-1]] - ages[at] >= min(_LEAST_GAP_SHARE * ages[kept[-1]], _LEAST_GAP_S):
            kept.append(at)
    return kept[::-1] if len(kept) >= _ENOUGH else positions


def _without_start_up(abouts: Sequence[SnapshotInfo], positions: list[int]) -> list[int]:
    """Leave out the first snapshot, and those that are early both by the clock and by the program's CPU time.

    By the clock alone, a load test that is followed by a long idle spell would be taken for start-up.
    """
    gaps = np.diff([about.taken_at or 0 for about in abouts])
    is_early = np.ones(len(positions), np.bool_)
    for shares in (1.0, np.array([about.cpu_share or 0 for about in abouts[1:]])):
        spent = np.append(0, gaps * shares).cumsum()[positions]
        is_early &= spent <= _START_UP_SHARE * spent[-1]
    return positions[max(min(int(is_early.sum()), len(positions) - _ENOUGH), 0) :]
