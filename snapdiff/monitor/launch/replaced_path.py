"""Notices early that a Python takes no snapshots because a script has replaced its PYTHONPATH."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from pathlib import Path

import psutil

from snapdiff.monitor.sampling.process_stats import UNREADABLE
from snapdiff.monitor.sampling.sampler import Sample
from snapdiff.storage import timeline

_BRIEF_S = 5  # a helper that ends by then is not worth a warning
_WARNING = (
    "{name} (pid {pid}) takes no snapshots, because its PYTHONPATH was replaced. Add to that variable instead, as in "
    "PYTHONPATH=.:$PYTHONPATH, or put snapdiff run right in front of python."
)


class ReplacedPath:
    """Warns once. `bootstrap` is the folder that PYTHONPATH must have."""

    def __init__(self, bootstrap: str, folder: str, warn: Callable[[str], object]) -> None:
        self._bootstrap, self._timeline, self._warn = bootstrap, Path(folder, timeline.FILE_NAME), warn
        self._due_s: dict[int, float] = {}
        self._has_warned = False

    def look(self, sample: Sample) -> None:
        pythons = {one.pid: one.name for one in sample.processes if one.name.lower().startswith("python")}
        self._due_s = {pid: self._due_s.get(pid, sample.time_s + _BRIEF_S) for pid in pythons}
        for pid in (pid for pid, due_s in self._due_s.items() if due_s <= sample.time_s and not self._has_warned):
            self._due_s[pid] = float("inf")
            if self._is_left_out(pid):
                self._has_warned = True
                self._warn(_WARNING.format(name=pythons[pid], pid=pid))

    def _is_left_out(self, pid: int) -> bool:
        """Windows shows the variables as they are now, and a measured program may have changed them since."""
        with contextlib.suppress(psutil.Error, *UNREADABLE):
            variables = psutil.Process(pid).environ()  # a process that sets its title wipes them
            if variables and self._bootstrap not in variables.get("PYTHONPATH", ""):
                measured = timeline.row_text({"pid": pid, "event": timeline.MEASURED}).rstrip()
                return measured.encode() not in self._timeline.read_bytes()
        return False
