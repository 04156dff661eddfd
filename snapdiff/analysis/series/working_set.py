"""Tells growth from the swings of a program's working set, which a timer's snapshots catch at random heights.

Four such heights are in rising order once in 24 times, and a heap has hundreds of paths. The sampler sees what happens
between the snapshots: how much each line frees, and how much of its memory was alive at the peak.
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
_LEAST_TURNOVER = 3  # how many times the gain the lines must free in one interval
_MOST_PEAK_SHARE = 0.5  # of the gain; a leak raises the peak by all of it
_STANDARD_ERRORS = 2
_SLIGHT_SHARE = 0.02  # of the process; more may be the start of a spike
_EVEN = 0.6  # the slowest interval of a steady rise, beside the mean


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


def is_swing(growth: Growth, series: Ints, sites: Collection[Frame], may_stay: bool) -> bool:
    """Whether an uneven rise in bytes is of lines that free far more all the time, and whose peak has not followed it.

    Without `sites`, the whole program stands for them. `may_stay` says that nothing shows whether the memory of one
    snapshot is still there in the next. Then these lines must have had about as much at an earlier peak.
    """
    first, before, last = (growth.heaps[at].about for at in (0, -2, -1))
    if not (is_uneven(growth, series) and last.dropped_bytes_per_s and last.churn_sites and first.peak_stacks):
        return False
    share = _bytes_at(last.churn_sites, sites) / max(_bytes_at(last.churn_sites, ()), 1)
    freed_bytes = share * last.dropped_bytes_per_s * ((last.taken_at or 0) - (before.taken_at or 0))
    peak_before, peak_after = (_bytes_at(about.peak_stacks, sites) for about in (first, last))
    gain = int(series[-1] - series.min())
    if may_stay and peak_before < _MOST_PEAK_SHARE * gain:
        return False
    # The peak is an estimate. What rose in every interval does not get the benefit of that doubt.
    error = _STANDARD_ERRORS * math.sqrt((peak_before + peak_after) * LIGHT_SAMPLE_BYTES) * (np.diff(series).min() <= 0)
    has_followed = peak_after - peak_before >= max(_MOST_PEAK_SHARE * gain, error)
    return bool(freed_bytes >= _LEAST_TURNOVER * gain and not has_followed)


def _bytes_at(totals: Iterable[SiteTotal], sites: Collection[Frame]) -> int:
    """Return the sum of the totals of these lines, or of all if there are none."""
    return sum(total.size_bytes for total in totals if not sites or site_key(site_of(total.stack)) in sites)
