"""Estimates the native memory that tracemalloc takes, which is several times what it reports.

It reports only its hash tables: an entry for each live block, one for each distinct traceback that it has ever seen,
and their buckets. Recursive code makes new tracebacks without end, and their frames would look like a native leak.
"""

from __future__ import annotations

import _tracemalloc
import sys
from _tracemalloc import is_tracing

_ENTRY_BYTES, _BUCKET_BYTES, _FRAME_BYTES = 32, 8, 12
_LEAST_PER_ENTRY_BYTES = _ENTRY_BYTES + 2 * _BUCKET_BYTES  # a table is at most half full
_UNDERCOUNT = 1.3
_COST_OF_TABLES = 2  # with malloc's overhead, and the second block that each trace has


class TracemallocOverhead:
    """Estimates tracemalloc's own memory, from how its reported size changes between snapshots."""

    def __init__(self) -> None:
        self._untraced_blocks: int | None = None
        self._last: tuple[int, int] | None = None  # the bytes reported, and the traces
        self._tracebacks = self._bucket_bytes = 0

    def begin(self) -> None:
        """Reset the estimate. Call this just before tracing starts."""
        self._untraced_blocks, self._last = sys.getallocatedblocks(), None
        self._tracebacks = self._bucket_bytes = 0

    def estimate_bytes(self) -> int:
        """Update the estimate and return it, or return 0 if tracing is off."""
        if not is_tracing():
            return 0
        reported, blocks = _tracemalloc.get_tracemalloc_memory(), sys.getallocatedblocks()
        if self._untraced_blocks is None:  # the program began the tracing itself
            self._untraced_blocks = blocks - reported // _LEAST_PER_ENTRY_BYTES
        traces = blocks - self._untraced_blocks
        if self._last is not None:
            self._account_for(reported - self._last[0], self._last[1], traces, reported // _LEAST_PER_ENTRY_BYTES)
        self._last = reported, traces
        frame_bytes = self._tracebacks * _FRAME_BYTES * _tracemalloc.get_traceback_limit()
        return _COST_OF_TABLES * reported - self._bucket_bytes + frame_bytes

    def _account_for(self, gained_bytes: int, traces_before: int, traces: int, most_traces: int) -> None:
        """Count as new tracebacks the growth that neither new traces nor a doubling of their table explains."""
        surplus = gained_bytes - _ENTRY_BYTES * (traces - traces_before)
        # The table doubles when its entries pass a power of two. There are somewhat more of them than can be counted.
        entries = 1 << max(int(min(traces, most_traces) * _UNDERCOUNT).bit_length() - 1, 0)
        step_bytes = 2 * entries * _BUCKET_BYTES
        if (
            min(traces_before, most_traces) < _UNDERCOUNT * entries
            and self._bucket_bytes < step_bytes <= 1.25 * surplus
        ):
            surplus -= step_bytes
            self._bucket_bytes += step_bytes
        self._tracebacks += max(surplus, 0) // _LEAST_PER_ENTRY_BYTES


tracemalloc_overhead = TracemallocOverhead()
