"""Reads the metrics of one process from outside, on any system. One that cannot be read is left out."""

from __future__ import annotations

import contextlib
import os
import sys
import time

import psutil

from snapdiff.inprocess.system.memory_stats import macos_footprint
from snapdiff.inprocess.system.page_stats import sizes_in

Metrics = dict[str, float]
UNREADABLE = (psutil.AccessDenied, OSError, SystemError)  # on macOS, psutil lets the last two out of cmdline()

_RUNS_SCRIPTS = ("python", "pypy", "node", "java", "dotnet", "mono", "ruby", "perl")
_ROLES = {"resource_tracker": "resource tracker", "forkserver": "fork server", "spawn_main": "worker"}
_SCRIPT_SUFFIXES = (".py", ".pyw", ".js", ".mjs", ".jar", ".dll", ".exe", ".rb", ".pl")


def name_of(process: psutil.Process) -> str:
    """Return the process's name, or "unnamed" where the system withholds it. Its metrics may still be readable."""
    with contextlib.suppress(*UNREADABLE):
        return process.name()
    return "unnamed"


def script_of(process: psutil.Process, name: str) -> str | None:
    """Return the script, module or role that a process runs, or None if its `name` is not that of an interpreter.

    It is also None if the command line shows none of these. No other argument is returned, since it may be a secret.
    """
    arguments = []
    with contextlib.suppress(*UNREADABLE):
        arguments = process.cmdline()[1:] if name.lower().startswith(_RUNS_SCRIPTS) else []
    for before, argument in zip(["", *arguments], arguments, strict=False):
        if before == "-c":
            return next((f"({role})" for word, role in _ROLES.items() if word in argument), None)
        if before == "-m" or (argument.endswith(_SCRIPT_SUFFIXES) and not argument.startswith("-")):
            return os.path.basename(argument)
    return None


def title_of(process: psutil.Process) -> str:
    """Return the process's name with its script or role, for display."""
    name = name_of(process)
    script = script_of(process, name)
    return name if script is None else f"{name} {script}"


class ProcessReader:
    """Reads one process's metrics again and again, and keeps what it needs from the last reading."""

    def __init__(self, process: psutil.Process) -> None:
        self.process = process
        self._shared_bytes = 0  # how much less it costs than it has resident, by sharing with others
        self._times: tuple[float, float, dict[int, float]] | None = None

    def read(self) -> Metrics:
        """Return the process's current metrics, or raise `psutil.NoSuchProcess` once it has ended."""
        if not self.process.is_running() or self.process.status() == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(self.process.pid)
        metrics: Metrics = {}
        with self.process.oneshot():
            for read in (self._memory, self._cpu, self._threads, self._handles):
                with contextlib.suppress(psutil.AccessDenied, OSError, KeyError):
                    metrics |= read()
        if sys.platform == "linux" and "memory_bytes" not in metrics:  # it is exiting, and has let go of its memory
            raise psutil.NoSuchProcess(self.process.pid)
        return metrics

    def correct_for_sharing(self, metrics: Metrics, is_disturbed: bool) -> None:
        """Correct `metrics` in place for pages that the process shares only for the moment.

        While a capture's child shares its pages (`is_disturbed`), its share of them is misleading, so the last known
        share is used.
        """
        if (own_bytes := metrics.pop("own_bytes", None)) is None:
            return
        if is_disturbed:
            metrics["memory_bytes"] = max(own_bytes - self._shared_bytes, 0)
            metrics.pop("private_bytes", None)
        else:
            self._shared_bytes = int(own_bytes - metrics["memory_bytes"])

    def _memory(self) -> Metrics:
        if sys.platform == "linux":
            return _linux_memory(self.process.pid)
        memory = self.process.memory_info()
        if sys.platform == "win32":
            # Windows trims the working set at will, so private bytes are the cost. psutil 8 has them only as `vms`.
            return {"memory_bytes": memory.vms, "private_bytes": memory.vms, "resident_bytes": memory.rss}
        metrics: Metrics = {"memory_bytes": memory.rss, "resident_bytes": memory.rss}
        with contextlib.suppress(psutil.AccessDenied, OSError):
            is_macos = sys.platform == "darwin"
            own_bytes = macos_footprint(self.process.pid) if is_macos else self.process.memory_full_info().uss
            metrics["memory_bytes"] = metrics["private_bytes"] = own_bytes
        return metrics

    def _cpu(self) -> Metrics:
        now, cpu_s, threads = time.monotonic(), sum(self.process.cpu_times()[:2]), {}
        with contextlib.suppress(psutil.AccessDenied):
            if sys.platform != "darwin":  # there, this needs task_for_pid, which can block for ever
                threads = {thread.id: thread.user_time + thread.system_time for thread in self.process.threads()}
        before, self._times = self._times, (now, cpu_s, threads)
        if before is None or now <= before[0]:
            return {}
        scale = 100 / (now - before[0])
        metrics = {"cpu_percent": round(scale * (cpu_s - before[1]), 1)}
        if gains := [thread_s - before[2][thread] for thread, thread_s in threads.items() if thread in before[2]]:
            metrics["busiest_thread_percent"] = round(min(scale * max(gains), 100), 1)
        return metrics

    def _threads(self) -> Metrics:
        return {"threads": self.process.num_threads()}

    def _handles(self) -> Metrics:
        if sys.platform == "win32":
            return {"handles": self.process.num_handles()}
        return {"handles": self.process.num_fds()}


def _linux_memory(pid: int) -> Metrics:
    """Return a process's memory metrics from /proc.

    Pages of files do not count as its cost: the kernel drops them at need, and any process may come to share them.
    """
    sizes = sizes_in(f"/proc/{pid}/status")
    # gVisor gives only the total. It is missing in any kernel once the process has let go of its memory.
    own_bytes = sizes.get("RssAnon", sizes["VmRSS"]) + sizes.get("RssShmem", 0) + sizes.get("VmSwap", 0)
    metrics: Metrics = {"own_bytes": own_bytes, "memory_bytes": own_bytes, "resident_bytes": sizes["VmRSS"]}
    for name, key in (("committed_bytes", "VmData"), ("shared_memory_bytes", "RssShmem"), ("swap_bytes", "VmSwap")):
        if key in sizes:
            metrics[name] = sizes[key]
    with contextlib.suppress(OSError, KeyError):  # another user's process
        shares = sizes_in(f"/proc/{pid}/smaps_rollup")
        metrics["private_bytes"] = shares["Private_Dirty"] + shares["Private_Clean"]
        metrics["memory_bytes"] = shares["Pss"] - shares.get("Pss_File", 0) + shares.get("SwapPss", 0)
        metrics["shared_memory_bytes"] = shares["Pss_Shmem"]
    return metrics
