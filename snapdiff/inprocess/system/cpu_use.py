"""Measures how busy the program is between snapshots, so that the analysis can tell work from idleness."""

from __future__ import annotations

from snapdiff.storage.original_os import cpu_time, steady_time, thread_cpu_time


class CpuMeter:
    """Measures from the moment at which it is made."""

    def __init__(self, is_on_helper_thread: bool = False) -> None:
        self._is_on_helper_thread = is_on_helper_thread  # whose own time is not the program's
        self._began_at, self._began_cpu_s = steady_time(), self._cpu_s()

    def _cpu_s(self) -> float:
        return cpu_time() - (thread_cpu_time() if self._is_on_helper_thread else 0)

    def share(self) -> float | None:
        """Return the program's CPU time as a share of the time that has passed, or None if none has."""
        elapsed_s = steady_time() - self._began_at
        return round(max(self._cpu_s() - self._began_cpu_s, 0) / elapsed_s, 6) if elapsed_s > 0 else None
