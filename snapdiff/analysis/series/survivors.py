"""Finds the few entries that stay in a container while the others come and go.

The total of such a container varies by more than they add, so it takes a long run to show them. Their ages show them
at once: some are left from each interval, and hardly any that has outlived a whole interval goes afterwards.
"""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.analysis.series.summary import scaled_samples
from snapdiff.model.arrays import NONE, Floats, Ints, Mask, sum_by
from snapdiff.model.stacks import site_key

_FEWEST_SAMPLES = 4
_RARELY = 0.2


def nodes_with_survivors(growth: Growth, taken: Mask) -> Ints:
    """Return the nodes of such entries, outside `taken`."""
    if growth.births is None or len(growth.heaps) < 4:
        return np.zeros(0, np.int64)
    members, count = growth.earlier_members, len(growth.nodes)
    first, third_last = growth.heaps[0].latest_birth, growth.heaps[-3].latest_birth
    is_known = (members.births > 0) & ~taken[members.nodes]
    has_stayed, is_young = growth.matches != NONE, members.births > third_last

    def own(chosen: Mask) -> Ints:
        return np.bincount(members.nodes[chosen & is_known], minlength=count)

    # An entry's parts add to its samples.
    young_gone = own(~has_stayed & is_young)
    young_kept, old_kept, old_gone = (
        growth.nodes.subtree_totals(own(chosen))
        for chosen in (
            has_stayed & is_young,
            has_stayed & ~is_young & (members.births > first),
            ~has_stayed & ~is_young,
        )
    )
    come_and_go = young_gone >= _FEWEST_SAMPLES
    kept_per_interval = (young_kept + old_kept) / (len(growth.heaps) - 2)
    some_stay = (young_kept > 0) & (old_kept >= _FEWEST_SAMPLES) & (old_gone <= _RARELY * kept_per_interval)
    return growth.nodes.topmost(np.flatnonzero(come_and_go & some_stay & growth.is_item & (growth.row_of != NONE)))


class Survivors(Growth):
    """The same series, in which some nodes and all beneath them count only the objects that came and stayed.

    Their figures are estimates. Nothing shows yet which of the newest will stay, so the last interval goes on at the
    rate of those before.
    """

    def __init__(self, growth: Growth, tops: Ints) -> None:
        vars(self).update(vars(growth))
        top_of = growth.nodes.nearest(tops)
        self.is_estimated: Mask = top_of != NONE
        places = np.where(self.is_estimated, np.searchsorted(tops, top_of), NONE)

        births = np.asarray(growth.births)
        objects = np.flatnonzero(self.is_estimated[self.node_of] & (births > 0))
        # An object is of interval 0 if the first snapshot had it.
        intervals = np.searchsorted([heap.latest_birth for heap in self.heaps[:-1]], births[objects])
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
