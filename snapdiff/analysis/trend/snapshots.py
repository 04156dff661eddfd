"""Applies the rule to what a series of snapshots counts. Rates here are per interval of the usual length."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.trend.rule import judge, worst
from snapdiff.model.arrays import Floats, Ints, Mask
from snapdiff.model.snapshot import SnapshotInfo
from snapdiff.model.timeline import Series, TrendFit

_WOBBLE = 0.02  # of a series' range


class Thresholds(NamedTuple):
    """The least growth per interval that is reported."""

    objects: int = 20
    bytes: int = 16 * 1024
    is_strict: bool = False  # growth above these is a finding even where it costs too little to matter


def thresholds_from(objects: int | None, size_bytes: int | None, has_budget: bool = False) -> Thresholds:
    """Return the thresholds for a user's settings. Whoever lowers one, or sets a budget, wants all growth reported."""
    usual = Thresholds()
    objects, size_bytes = (usual[at] if given is None else given for at, given in enumerate((objects, size_bytes)))
    return Thresholds(objects, size_bytes, has_budget or objects < usual.objects or size_bytes < usual.bytes)


class Rises(NamedTuple):
    """The rule's answer for each row of a table."""

    rates: Floats  # 0 where it has levelled
    are_sure: Mask  # growing, and not undecided


class SnapshotTrends:
    """Judges any series that has a value for each of these snapshots.

    A timer's snapshots mark time. Those that a program takes mark equal work, and are judged by their times as well.
    """

    def __init__(self, abouts: Sequence[SnapshotInfo]) -> None:
        times = np.array([about.taken_at for about in abouts], np.float64)
        is_timed = len({about.process for about in abouts}) == 1 and bool((np.diff(times) > 0).all())
        self.is_by_timer = is_timed and all(about.every_s for about in abouts)
        self._axes = [] if self.is_by_timer else [np.arange(len(abouts), dtype=np.float64)]
        if is_timed and (self.is_by_timer or len(abouts) > 2):
            self._axes.append((times - times[0]) / np.diff(times).mean())
        shares = np.array([about.cpu_share for about in abouts[1:]], np.float64)
        self.cpu_use = shares if is_timed and np.isfinite(shares).all() else None
        self._fits: dict[tuple[bytes, float], TrendFit] = {}  # many nodes of a tree have the same series

    @property
    def times(self) -> Floats:
        """How much time or work had passed at each snapshot, in intervals of the usual length."""
        return self._axes[0]

    def fit(self, series: Ints, threshold: float) -> TrendFit:
        """Return the rule's answer. A change counts unless it is small beside both `threshold` and the series."""
        values = (series - series[0]).astype(np.float64)
        key = values.tobytes(), threshold
        if key not in self._fits:
            least = min(threshold / 2, _WOBBLE * float(values.max() - values.min()))
            self._fits[key] = worst(*(judge(Series(axis, values), least, self.cpu_use) for axis in self._axes))
        return self._fits[key]

    def rise(self, series: Ints, threshold: float) -> float:
        """Return the recent rate of a series that has not levelled, if that reaches `threshold`, or else 0."""
        fit = self.fit(series, threshold)
        return fit.rate if fit.state != "levelled" and fit.rate >= threshold else 0

    def rises(self, table: Ints, threshold: float) -> Rises:
        """Judge each row. Rates below `threshold` are kept, since several may add up to it."""
        if table.shape[1] == 2:  # one interval leaves any rise undecided
            return Rises(np.maximum(table[:, 1] - table[:, 0], 0).astype(np.float64), np.zeros(len(table), np.bool_))
        rates, are_sure = np.zeros(len(table)), np.zeros(len(table), np.bool_)
        for row in np.flatnonzero(table[:, -1] > table.min(axis=1)).tolist():
            if (fit := self.fit(table[row], threshold)).state != "levelled":
                rates[row], are_sure[row] = max(fit.rate, 0), fit.state == "growing"
        return Rises(rates, are_sure)


def per_interval(series: Ints) -> float:
    """Return the mean rise of one series, leaving out a start that warm-up has inflated or that it fell from."""
    lowest = int(series.argmin())
    has_fallen = series[0] - series[lowest] > series[-1] - series[0] and lowest < len(series) - 2
    rises = np.diff(series[lowest:] if has_fallen else series)
    if len(rises) >= 3 and rises[0] > 4 * np.median(rises) > 0:
        rises = rises[1:]
    return float(rises.mean())
