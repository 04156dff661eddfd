"""Says how a recording is going, and names its first finding as soon as that is sure."""

from __future__ import annotations

import contextlib
import json
import sys
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from subprocess import DEVNULL, PIPE

import psutil

from snapdiff.cli.status_line import is_possible, status_line
from snapdiff.model.units import duration, plural, size
from snapdiff.monitor.recording import snapshots_in
from snapdiff.monitor.sampling.sampler import Sample

_REDRAW_S = 1
_FEWEST_SNAPSHOTS = 5  # with fewer, a warm-up may still look like a leak
_REST = 10  # the wait after an analysis, in units of the time that it took
_LEAST_SPARE_BYTES = 500_000_000  # besides as much as the program has, since an analysis must not crowd it out


class _EarlyAnalysis:
    """Runs `snapdiff diff` on the folder now and then, in a process of the lowest priority."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._seen, self._free_at = folder, set[Path](), 0.0
        self._process: psutil.Popen | None = None
        self.finding = ""

    def start_if_due(self, snapshots: set[Path]) -> None:
        if len(snapshots) < _FEWEST_SNAPSHOTS or snapshots <= self._seen or time.monotonic() < self._free_at:
            return
        self._seen, self._free_at = snapshots, float("inf")
        command = [sys.executable, "-m", "snapdiff", "diff", str(self._folder), "--format", "json", "--top", "1"]
        with contextlib.suppress(OSError, psutil.Error):
            self._process = process = psutil.Popen(command, stdin=DEVNULL, stdout=PIPE, stderr=DEVNULL)
            threading.Thread(target=self._read, args=(process, time.monotonic()), daemon=True).start()
            process.nice(getattr(psutil, "IDLE_PRIORITY_CLASS", 19))

    def _read(self, process: psutil.Popen, began_at: float) -> None:
        with contextlib.suppress(ValueError):  # it was ended, or has refused a file
            found = json.loads(process.communicate()[0])["findings"]
            sure = [entry for entry in found if entry["trend"] != "unknown" and not entry["accepted"]]
            self.finding = ": ".join(filter(None, (sure[0]["holder"], sure[0]["title"]))) if sure else ""
        self._free_at = time.monotonic() + _REST * (time.monotonic() - began_at)

    def stop(self) -> None:
        with contextlib.suppress(psutil.Error):
            if self._process:
                self._process.kill()


@contextlib.contextmanager
def live_status(folder: Path) -> Iterator[Callable[[Sample], object]]:
    """Yield the function to call with each sample. It does nothing unless there is a terminal."""
    if not is_possible():
        yield lambda _: None
        return
    analysis, began_at, drawn_at = _EarlyAnalysis(folder), time.monotonic(), -float("inf")

    def update(sample: Sample) -> None:
        nonlocal drawn_at
        if time.monotonic() - drawn_at < _REDRAW_S:
            return
        drawn_at, snapshots = time.monotonic(), set(snapshots_in(folder))
        used_bytes = sample.total.get("memory_bytes", 0)
        if sample.total["available_bytes"] > used_bytes + _LEAST_SPARE_BYTES:
            analysis.start_if_due(snapshots)
        outcome = f"LEAK {analysis.finding}" if analysis.finding else plural(len(snapshots), "snapshot")
        show(f"snapdiff  {duration(round(drawn_at - began_at))}  {size(used_bytes)}  {outcome}")

    with status_line() as show:
        try:
            yield update
        finally:
            analysis.stop()
