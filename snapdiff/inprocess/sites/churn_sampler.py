"""Watches, within a window of tracing, for memory that is allocated and dropped again."""

from __future__ import annotations

import _tracemalloc
from collections import Counter
from time import monotonic
from typing import Any

from snapdiff.inprocess.sites.site_totals import largest_sites
from snapdiff.storage.schema import SiteTotal

_WORTH_A_LOOK_BYTES = 1 << 18
_MOST_TABLE_BYTES = 8_000_000  # about 150,000 blocks, which are listed in a few hundredths of a second
_MOST_LOOKS, _FEWEST_DROPS, _MOST_STACKS = 3, 2, 200
_traces: Any = _tracemalloc._get_traces


class ChurnWatch:
    def __init__(self) -> None:
        self._began_at = self._looked_at = monotonic()
        self._dropped_bytes = self._drops = self._looks = self._fullest_bytes = 0
        self._stacks: Counter[tuple[tuple[str, int], ...]] = Counter()

    def look(self) -> None:
        """Only the fall from the peak since the last look can be seen, so the total is a lower bound."""
        current, peak = _tracemalloc.get_traced_memory()
        _tracemalloc.reset_peak()
        self._looked_at = monotonic()
        if peak - current >= _WORTH_A_LOOK_BYTES:
            self._dropped_bytes += peak - current
            self._drops += 1
        is_fuller = current >= max(_WORTH_A_LOOK_BYTES, 2 * self._fullest_bytes)
        is_affordable = self._looks < _MOST_LOOKS and _tracemalloc.get_tracemalloc_memory() < _MOST_TABLE_BYTES
        if is_fuller and is_affordable:
            self._looks, self._fullest_bytes, self._stacks = self._looks + 1, current, Counter()
            for _, size_bytes, stack, _ in _traces():
                self._stacks[stack] += size_bytes

    def facts(self) -> dict[str, object]:
        sites: list[SiteTotal] = largest_sites(
            (size_bytes, ((file, line, "") for file, line in stack))
            for stack, size_bytes in self._stacks.most_common()[:_MOST_STACKS]  # most_common(n) imports heapq
        )
        watched_s = max(self._looked_at - self._began_at, 1e-3)
        rate = int(self._dropped_bytes / watched_s) if self._drops >= _FEWEST_DROPS else None
        return {"dropped_bytes_per_s": rate, "churn_sites": sites}
