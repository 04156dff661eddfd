"""Estimates the native memory that tracemalloc takes, which is several times what it reports.

It reports only its hash tables: an entry for each live block, one for each distinct traceback that it has ever seen,
and their buckets. Recursive code makes new tracebacks without end, and their frames would look like a native leak.
"""

from __future__ import annotations

import _tracemalloc
import sys

_ENTRY_BYTES, _BUCKET_BYTES, _FRAME_BYTES = 32, 8, 12
_LEAST_PER_ENTRY_BYTES = _ENTRY_BYTES + 2 * _BUCKET_BYTES  # a table is at most half full
_COST_OF_TABLES = 2  # with malloc's overhead, and the second block that each trace has


class TracerCost:
    def __init__(self) -> None:
        self._untraced_blocks: int | None = None
        self._surplus_bytes: int | None = None
        self._tracebacks = 0

    def begin(self) -> None:
        self._untraced_blocks, self._surplus_bytes, self._tracebacks = sys.getallocatedblocks(), None, 0

    def estimate_bytes(self) -> int:
        if not _tracemalloc.is_tracing():
            return 0
        reported, blocks = _tracemalloc.get_tracemalloc_memory(), sys.getallocatedblocks()
        most_traces = reported // _LEAST_PER_ENTRY_BYTES
        if self._untraced_blocks is None:  # the program began the tracing itself
            self._untraced_blocks = blocks - most_traces
        traces = blocks - self._untraced_blocks
        buckets = 1 << (2 * min(max(traces, 0), most_traces)).bit_length()
        surplus = reported - _ENTRY_BYTES * traces - _BUCKET_BYTES * buckets
        if self._surplus_bytes is not None:  # only rises count, so an error never makes a leak appear
            self._tracebacks += max(surplus - self._surplus_bytes, 0) // _LEAST_PER_ENTRY_BYTES
        self._surplus_bytes = surplus
        return _COST_OF_TABLES * reported + self._tracebacks * _FRAME_BYTES * _tracemalloc.get_traceback_limit()


cost = TracerCost()
