"""Samples the metrics of some processes and all their descendants."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Iterable
from typing import NamedTuple

import psutil

from snapdiff.inprocess.system.forking import WALKER_NAME
from snapdiff.inprocess.system.memory_limits import Headroom, headroom_of, oom_kills
from snapdiff.monitor.sampling.gpu_stats import GpuReader
from snapdiff.monitor.sampling.process_stats import UNREADABLE, Metrics, ProcessReader, name_of, title_of
from snapdiff.monitor.sampling.windows_launchers import behind_launchers
from snapdiff.storage.timeline import METRICS

_SUMMED = METRICS[: METRICS.index("gpu_used_bytes")]


class Reading(NamedTuple):
    """The metrics of one process at one moment."""

    pid: int
    parent: int
    name: str
    metrics: Metrics


class Sample(NamedTuple):
    """The readings of all processes at one moment, with their total and the machine's metrics."""

    time_s: float
    processes: list[Reading]
    total: Metrics
    limit_kind: str


def cores() -> int:
    """Return the number of CPU cores that this process may use."""
    if sys.platform == "linux":
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def headroom_for(pid: int) -> Headroom:
    """Return a process's headroom, or the machine's free memory where the system tells of no limits."""
    if headroom := headroom_of(pid):
        return headroom
    memory = psutil.virtual_memory()
    return Headroom(memory.available, memory.total, "machine")


class Sampler:
    """Samples the processes `roots`, and their descendants as they appear. A capture's child is left out."""

    def __init__(self, roots: Iterable[psutil.Process]) -> None:
        self._readers = {process.pid: ProcessReader(process) for process in roots}
        self._gpus, self._epoch_s = GpuReader(), time.time() - time.monotonic()
        self._walkers: list[psutil.Process] = []
        self._parents: dict[int, int] = {}
        self._ended: list[int] = []
        self._examined: set[int] = set()  # the machine's pids, if the last look at them found nothing new
        self._oom_kills = oom_kills(os.getpid())
        self._discover()

    def now_s(self) -> float:
        """Return the Unix time, unaffected by later changes to the system clock."""
        return round(self._epoch_s + time.monotonic(), 3)

    def take(self) -> Sample | None:
        """Return a sample of all processes, or None once all have ended."""
        time_s, was_disturbed, readings = self.now_s(), bool(self._walkers), []
        for pid, reader in list(self._readers.items()):
            try:
                metrics, name = reader.read(), title_of(reader.process)
                if name != WALKER_NAME:  # it may have been found before it took that name
                    self._parents[pid] = reader.process.ppid()
                    readings.append(Reading(pid, self._parents[pid], name, metrics))
                    continue
            except psutil.Error:
                self._ended.append(pid)
            del self._readers[pid]
            self._parents.pop(pid, None)
        if not readings:
            return None
        is_disturbed = self._discover() or was_disturbed
        devices, gpu_bytes = self._gpus.read(self._readers)
        for reading in readings:
            self._readers[reading.pid].correct_for_sharing(reading.metrics, is_disturbed)
            reading.metrics.update({"gpu_bytes": gpu_bytes[reading.pid]} if reading.pid in gpu_bytes else {})
        headroom = headroom_for(max(readings, key=lambda reading: reading.metrics.get("memory_bytes", 0)).pid)
        machine = {"cores": cores(), "limit_bytes": headroom.limit_bytes, "available_bytes": headroom.available_bytes}
        return Sample(time_s, readings, _total(readings) | devices | machine, headroom.kind)

    def follows(self, pid: int) -> bool:
        """Return whether `pid` is still among the sampled processes."""
        return pid in self._readers

    def killed_for_memory(self, *also_ended: int) -> list[int]:
        """Return the pids that ended since the last call, up to as many as the kernel killed for lack of memory."""
        before, self._oom_kills = self._oom_kills, oom_kills(os.getpid())
        ended, self._ended = [*also_ended, *self._ended], []
        return ended[: max(self._oom_kills - before, 0)] if before is not None and self._oom_kills is not None else []

    def wait_for_walkers(self, timeout_s: float) -> None:
        """Wait for the forked children that are still writing snapshots, which can outlive the program."""
        if sys.platform == "linux":
            deadline = time.monotonic() + timeout_s
            for process in psutil.process_iter():
                with contextlib.suppress(psutil.Error, OSError):
                    is_ours = process in self._walkers or os.getsid(process.pid) == os.getsid(0)
                    while is_ours and process.name() == WALKER_NAME and time.monotonic() < deadline:
                        if process.status() == psutil.STATUS_ZOMBIE:
                            break
                        time.sleep(0.02)

    def _discover(self) -> bool:
        """Look for new descendants, and return whether there are any, or a capture's child.

        They are read from the next sample on.
        """
        if (pids := set(psutil.pids())) <= self._examined:  # a look reads a file for every process of the machine
            self._examined = pids
            return False
        self._walkers, known = [], len(self._readers)
        for pid, reader in list(self._readers.items()):
            if self._parents.get(pid) not in self._readers:  # an orphan is a root of its own
                with contextlib.suppress(psutil.Error):
                    for child in reader.process.children(recursive=True):
                        self._admit(child)
        has_found = bool(self._walkers) or len(self._readers) > known
        self._examined = set() if has_found else pids
        return has_found

    def _admit(self, process: psutil.Process) -> None:
        with contextlib.suppress(psutil.Error, *UNREADABLE):
            if process.pid in self._readers or process.pid == os.getpid() or process.status() == psutil.STATUS_ZOMBIE:
                return
            if name_of(process) == WALKER_NAME:
                self._walkers.append(process)
            elif behind_launchers(process) is process:
                self._readers[process.pid] = ProcessReader(process)


def _total(readings: list[Reading]) -> Metrics:
    total = {}
    for name in _SUMMED:
        if values := [reading.metrics[name] for reading in readings if name in reading.metrics]:
            total[name] = max(values) if name == "busiest_thread_percent" else round(sum(values), 1)
    return total
