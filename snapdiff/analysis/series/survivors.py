"""Estimates the growth of the few entries that stay in a container while the others come and go."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.analysis.series.summary import scaled_samples
from snapdiff.model.arrays import NONE, Floats, Ints, Mask, sum_by
from snapdiff.model.stacks import site_key


class Survivors(Growth):
    """The same series, in which some nodes and all beneath them count only the objects that came and stayed.

    Their figures are estimates. Nothing shows yet which of the newest will stay, so the last interval goes on at the
    rate of those before.
    """

    def __init__(self, growth: Growth, tops: Ints) -> None:
        vars(self).update(vars(growth))  # what it has worked out already is of the real totals, and stays so
        top_of = growth.nodes.nearest(tops)
        self.is_estimated: Mask = top_of != NONE
        places = np.where(self.is_estimated, np.searchsorted(tops, top_of), NONE)

        objects = np.flatnonzero(self.is_estimated[self.node_of])
        births = np.zeros_like(objects) if growth.births is None else growth.births[objects]
        objects, births = objects[births > 0], births[births > 0]
        # An object is of interval 0 if the first snapshot had it.
        intervals = np.searchsorted([heap.latest_birth for heap in self.heaps[:-1]], births)
        weights, sizes = scaled_samples(self.snapshot, objects) or (np.ones_like(objects), self.snapshot.sizes[objects])
        so_far = self._totals_so_far(places[self.node_of[objects]], intervals, weights, len(tops))
        # Some types are never sampled, so the share that stays is measured on the nodes of the others.
        sampled = np.unique(self.node_of[objects])
        everything = sum_by(places[sampled], np.bincount(self.node_of)[sampled], len(tops))
        shares = (so_far / everything[:, None]).clip(max=1)

        rows = np.flatnonzero(self.is_estimated[self.changed])
        self.counts, self.bytes = growth.counts.copy(), growth.bytes.copy()
        for table in (self.counts, self.bytes):
            table[rows] = np.rint(table[rows, -1:] * shares[places[self.changed[rows]]])
        groups = growth.by_type.where(self.is_estimated[growth.by_type.nodes])
        earlier = 1 - shares[places[groups.nodes], -1]
        counts, totals = (np.rint(now * earlier).astype(np.int64) for now in (groups.count_after, groups.bytes_after))
        self.by_type = groups._replace(count_before=counts, bytes_before=totals)
        has_stayed = (intervals > 0) & (intervals < len(self.heaps) - 1)
        self.by_site = self._sites_of(objects[has_stayed], weights[has_stayed], sizes[has_stayed])

    def _totals_so_far(self, places: Ints, intervals: Ints, weights: Ints, count: int) -> Floats:
        """Return, for each top and each snapshot, how many objects had come to stay by then."""
        totals = np.zeros((count, len(self.heaps)))
        np.add.at(totals, (places, intervals), weights)
        so_far = totals.cumsum(axis=1) - totals[:, :1]
        times, middle = self.trends.times, (len(self.heaps) - 3) // 2
        rates = (so_far[:, -2] - so_far[:, middle]) / (times[-2] - times[middle])
        so_far[:, -1] = so_far[:, -2] + rates * (times[-1] - times[-2])
        return np.asarray(so_far)

    def _sites_of(self, objects: Ints, counts: Ints, sizes: Ints) -> BeforeAfter | None:
        stack_of, stacks = self.snapshot.stack_of, self.snapshot.stacks
        if stack_of is None:
            return None
        sites = self._history.sites.number(map(site_key, stacks.frames))[stacks.sites[stack_of[objects]]]
        zeros = np.zeros_like(counts)
        return BeforeAfter(self.node_of[objects], sites, zeros, counts, zeros, sizes).where(sites != NONE)
