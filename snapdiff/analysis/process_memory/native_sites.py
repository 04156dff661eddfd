"""Finds the lines behind native growth: from memray's record where there is one, or else from the sampler's."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from itertools import chain

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.model.stacks import site_of
from snapdiff.storage.schema import Frame, SiteTotal

_MINOR_SHARE = 0.05


def native_sites(growth: Growth, bytes_per_interval: float) -> list[SiteTotal]:
    """Return the lines whose unfreed memory per interval comes closest to the growth.

    The largest need not be the leak: what a native cache replaces all the time is unfreed at each snapshot too.
    """
    is_exact = any(heap.about.malloc_sites is not None for heap in growth.heaps[1:])
    found = [
        total
        for total in (_recorded(growth) if is_exact else _sampled(growth))
        if total.size_bytes >= max(_MINOR_SHARE * bytes_per_interval, 1)
    ]
    return sorted(found, key=lambda total: abs(math.log((total.size_bytes + 1) / (bytes_per_interval + 1))))[:3]


def _sampled(growth: Growth) -> list[SiteTotal]:
    """Return each line's gain per interval. A snapshot has all that the line has left allocated so far."""
    first, last = growth.heaps[0].about, growth.heaps[-1].about
    before = {site_of(total.stack): total.size_bytes for total in first.native_sites}
    if first.tracing_since != last.tracing_since:
        before.clear()
    return [
        total._replace(size_bytes=(total.size_bytes - before.get(site_of(total.stack), 0)) // (len(growth.heaps) - 1))
        for total in last.native_sites
    ]


def _recorded(growth: Growth) -> list[SiteTotal]:
    """Return each line's usual unfreed bytes, beyond those of its objects. A snapshot has those of one interval."""
    records = [heap.about.malloc_sites for heap in growth.heaps[1:] if heap.about.malloc_sites is not None]
    amounts: defaultdict[Frame, list[int]] = defaultdict(list)
    stacks = {}
    for total in chain.from_iterable(records):
        amounts[site_of(total.stack)].append(total.size_bytes)
        stacks[site_of(total.stack)] = total.stack
    in_objects: Counter[tuple[str, int]] = Counter()
    if (change := growth.by_site) is not None:
        totals = change.totals_by(change.keys)
        for key, gain in zip(totals.keys.tolist(), totals.bytes_delta.tolist(), strict=True):
            in_objects[growth.sites[key].file, growth.sites[key].line] += max(gain, 0) // (len(growth.heaps) - 1)
    found = []
    for site, sizes in amounts.items():
        usual = float(np.median([*sizes, *[0] * (len(records) - len(sizes))])) or sum(sizes) / len(records)
        found.append(SiteTotal(int(usual - in_objects[site.file, site.line]), stacks[site]))
    return found
