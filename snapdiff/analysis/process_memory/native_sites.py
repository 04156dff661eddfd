"""Finds the lines behind growth that no object's stack explains, from the totals that a profiler keeps by site."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import chain

import numpy as np

from snapdiff.analysis.series.growth import Growth
from snapdiff.model.stacks import shared_library_of, site_of
from snapdiff.storage.schema import Frame, SiteTotal

_MINOR_SHARE, _ALIKE = 0.05, 4
_BEYOND_CHANCE_BYTES = 100_000  # three of V8's samples; any line may gain one or two


def native_sites(growth: Growth, bytes_per_interval: float) -> list[SiteTotal]:
    """Return the lines whose unfreed memory per interval comes closest to the growth.

    The largest need not be the leak: what a native cache replaces all the time is unfreed at each snapshot too.
    """
    first, last = growth.heaps[0].about, growth.heaps[-1].about
    if any(heap.about.malloc_sites is not None for heap in growth.heaps[1:]):
        return _closest(_recorded(growth), bytes_per_interval)
    before = first.native_sites if first.tracing_since == last.tracing_since else ()
    return _closest(_gains(before, last.native_sites, growth), bytes_per_interval)


def live_sites(growth: Growth, bytes_per_interval: float) -> list[SiteTotal]:
    """Return the sites whose sampled memory grew about as much as a leak, where its objects have no stacks."""
    gains = _gains(growth.heaps[0].about.live_sites, growth.heaps[-1].about.live_sites, growth)
    gains = [total for total in gains if total.size_bytes * (len(growth.heaps) - 1) >= _BEYOND_CHANCE_BYTES]
    alike = [total for total in gains if 1 / _ALIKE < total.size_bytes / max(bytes_per_interval, 1) < _ALIKE]
    return _closest(alike, bytes_per_interval)


def _closest(gains: list[SiteTotal], bytes_per_interval: float) -> list[SiteTotal]:
    found = [total for total in gains if total.size_bytes >= max(_MINOR_SHARE * bytes_per_interval, 1)]
    return sorted(found, key=lambda total: abs(math.log((total.size_bytes + 1) / (bytes_per_interval + 1))))[:3]


def _gains(before: Sequence[SiteTotal], after: Sequence[SiteTotal], growth: Growth) -> list[SiteTotal]:
    """Return each line's gain per interval, from all that it has left allocated at the first snapshot and the last.

    Its stack is that of the shared library that gained most there. Another may have more, from a single allocation.
    """
    gains: defaultdict[Frame, Counter[str]] = defaultdict(Counter)
    for sign, totals in ((-1, before), (1, after)):
        for total in totals:
            gains[site_of(total.stack)][shared_library_of(total.stack)] += sign * total.size_bytes
    ranked = sorted(after, key=lambda t: (gains[site_of(t.stack)][shared_library_of(t.stack)], t.size_bytes))
    stacks = {site_of(total.stack): total.stack for total in ranked}
    return [SiteTotal(gains[site].total() // (len(growth.heaps) - 1), stack) for site, stack in stacks.items()]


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
