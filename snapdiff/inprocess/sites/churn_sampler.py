"""Measures churn, which is memory that is allocated and soon freed again, during a window of tracing."""

from __future__ import annotations

import _tracemalloc
from collections import Counter
from time import monotonic
from typing import Any

from snapdiff.inprocess.sites.site_totals import largest_sites
from snapdiff.storage.schema import SiteTotal

_SIGNIFICANT_BYTES = 1 << 18
_MOST_TABLE_BYTES = 8_000_000  # about 150,000 blocks, which are listed in a few hundredths of a second
_MOST_LISTINGS, _FEWEST_DROPS, _MOST_STACKS = 3, 2, 200
_traces: Any = _tracemalloc._get_traces


class ChurnSampler:
    """Samples tracemalloc's totals to estimate the rate of churn, and finds the sites behind it."""

    def __init__(self) -> None:
        self._began_at = self._sampled_at = monotonic()
        self._dropped_bytes = self._drops = self._listings = self._fullest_bytes = 0
        self._stacks: Counter[tuple[tuple[str, int], ...]] = Counter()

    def sample(self) -> None:
        """Add the memory freed since the last sample, and keep the stacks if traced memory has doubled.

        Only the fall from the peak since the last sample can be seen, so the total is a lower bound.
        """
        current, peak = _tracemalloc.get_traced_memory()
        _tracemalloc.reset_peak()
        self._sampled_at = monotonic()
        if peak - current >= _SIGNIFICANT_BYTES:
            self._dropped_bytes += peak - current
            self._drops += 1
        is_fuller = current >= max(_SIGNIFICANT_BYTES, 2 * self._fullest_bytes)
        is_affordable = self._listings < _MOST_LISTINGS and _tracemalloc.get_tracemalloc_memory() < _MOST_TABLE_BYTES
        if is_fuller and is_affordable:
            self._listings, self._fullest_bytes, self._stacks = self._listings + 1, current, Counter()
            for _, size_bytes, stack, _ in _traces():
                self._stacks[stack] += size_bytes

    def facts(self) -> dict[str, object]:
        """Return the rate of churn and its sites, as entries for a snapshot's header."""
        sites: list[SiteTotal] = largest_sites(
            (size_bytes, ((file, line, "") for file, line in stack))
            for stack, size_bytes in self._stacks.most_common()[:_MOST_STACKS]  # most_common(n) imports heapq
        )
        watched_s = max(self._sampled_at - self._began_at, 1e-3)
        rate = int(self._dropped_bytes / watched_s) if self._drops >= _FEWEST_DROPS else None
        return {"dropped_bytes_per_s": rate, "churn_sites": sites}
