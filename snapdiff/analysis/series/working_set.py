"""Tells growth from the swings of a program's working set, which a timer's snapshots catch at random heights.

Four such heights are in rising order once in 24 times, and a heap has hundreds of paths. The sampler sees what happens
between the snapshots: the least and the most memory that each line has. A leak raises the least, which is its floor.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.model.arrays import Ints
from snapdiff.model.stacks import site_key, site_of
from snapdiff.storage.schema import LIGHT_SAMPLE_BYTES, Frame, SiteTotal

PASSING_BYTES = 1_000_000  # a timer also catches requests that are under way, and a runtime's own start-up
_SLIGHT_SHARE = 0.02  # of the process; more may be the start of a spike
_EVEN = 0.6  # the slowest interval of a steady rise, beside the mean
_STANDARD_ERRORS = 2


def is_uneven(growth: Growth, series: Ints) -> bool:
    """Whether a timer took the snapshots, and the series did not rise steadily in their times."""
    if not growth.trends.is_by_timer or len(series) < 3:
        return False
    rates = np.diff(series) / np.diff([heap.about.taken_at or 0 for heap in growth.heaps])
    return not rates.min() >= _EVEN * rates.mean() > 0


def process_bytes(growth: Growth) -> int:
    """Return the size of the process at the last snapshot, or that of its heap if no more is known."""
    return max(growth.snapshot.about.metrics.resident_bytes or 0, growth.heaps[-1].bytes, 1)


def is_slight(growth: Growth, size_bytes: int) -> bool:
    """Whether this much may be taken for work in progress without the sampler's evidence."""
    return size_bytes <= max(_SLIGHT_SHARE * process_bytes(growth), PASSING_BYTES)


class LineMemory:
    """The least and the most that some lines had in the interval before each snapshot. No lines stand for all."""

    def __init__(self, growth: Growth, sites: Collection[Frame]) -> None:
        self._growth, self._sites = growth, sites
        self._is_recorded = all(heap.about.ceiling_sites for heap in growth.heaps[1:])  # not so at exit
        self.floors = np.array([self._total(heap.about.floor_sites) for heap in growth.heaps])
        self._ranges = np.array([self._total(heap.about.ceiling_sites) for heap in growth.heaps]) - self.floors
        self._error = _STANDARD_ERRORS * math.sqrt(2 * int(self.floors[-1]) * LIGHT_SAMPLE_BYTES)

    def _total(self, totals: Iterable[SiteTotal]) -> int:
        sites = self._sites
        return sum(total.size_bytes for total in totals if not sites or site_key(site_of(total.stack)) in sites)

    def gained_outside(self, nodes: Ints) -> int:
        """Return what the objects of these lines have gained in all other nodes."""
        if (change := self._growth.by_site) is None:
            return 0
        is_own = np.array([not self._sites or site in self._sites for site in self._growth.sites], np.bool_)
        return int(change.bytes_delta[is_own[change.keys] & ~np.isin(change.nodes, nodes)].sum())

    def explains(self, series: Ints, others_bytes: int = 0) -> bool:
        """Whether an uneven rise is within the swings of an earlier interval, while the floor has stayed level.

        `others_bytes` of the floor's rise are known to be elsewhere. The interval before the first snapshot may be
        start-up, and shows no swing.
        """
        if not (self._is_recorded and is_uneven(self._growth, series)):
            return False
        gain, floor_gain = series[-1] - series.min(), self.floors[-1] - self.floors[1:].min() - others_bytes
        # The floor is an estimate. What rose in every interval does not get the benefit of that doubt.
        allowed = self._error if np.diff(series).min() <= 0 else min(self._error, gain / 10)
        return bool(2 * self._ranges[1:-1].max() >= gain and floor_gain <= allowed)

    def hidden_rise(self, others_bytes: int) -> int:
        """Return the rise of the floor beyond `others_bytes`, if it goes on beneath swings that may hide it, or 0."""
        rises = np.diff(self.floors)
        if not self._is_recorded or len(rises) < 3 or not self._ranges[-1] > rises[-1] > self._error:
            return 0
        gain = int(self.floors[-1] - self.floors[1]) - others_bytes
        is_growing = self._growth.trends.fit(self.floors, self._error).state == "growing"
        return gain if is_growing and gain > max(self._error, others_bytes, PASSING_BYTES) else 0
