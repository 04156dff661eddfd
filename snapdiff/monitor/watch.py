"""Finds the processes that a user names, and samples them at a steady pace."""

from __future__ import annotations

import contextlib
import difflib
import os
import time
from collections.abc import Callable

import psutil

from snapdiff.errors import SnapdiffError
from snapdiff.monitor.sampling.loop import sample_into, until_interrupted
from snapdiff.monitor.sampling.process_stats import UNREADABLE, script_of
from snapdiff.monitor.sampling.sampler import Sample, Sampler
from snapdiff.monitor.sampling.timeline_file import TimelineFile
from snapdiff.monitor.sampling.windows_launchers import behind_launchers


def process_with(pid: int) -> psutil.Process:
    """Return the running process with this pid, or raise `SnapdiffError`."""
    with contextlib.suppress(psutil.NoSuchProcess, OverflowError, ValueError):
        if (process := psutil.Process(pid)).status() != psutil.STATUS_ZOMBIE:
            return process
    raise SnapdiffError(f"No process has the pid {pid}. Check that it is still running.")


def _bare(name: str) -> str:
    return name.lower().removesuffix(".exe")


def processes_named(target: str) -> list[psutil.Process]:
    """Return the processes that `target` names: by pid, or by the name of the program or its script.

    A match that descends from another match is left out, since it is sampled with that one.
    """
    if target.isdecimal():
        return [behind_launchers(process_with(int(target)))]
    found, known = {}, set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, *UNREADABLE):
            name = process.name()
            names = {name, script_of(process, name) or name}
            known |= names
            if _bare(target) in map(_bare, names) and process.status() != psutil.STATUS_ZOMBIE:
                program = behind_launchers(process)
                if program.pid != os.getpid():
                    found[program.pid] = program, {parent.pid for parent in program.parents()}
    if not found:
        similar = difflib.get_close_matches(target, known, n=1)
        hint = f"Did you mean {similar[0]}?" if similar else "Start it first, or give its pid."
        raise SnapdiffError(f"No process is named {target}. {hint}")
    return [process for process, above in found.values() if above.isdisjoint(found)]


def watch_processes(
    roots: list[psutil.Process], file: TimelineFile, every_s: float, duration_s: float, show: Callable[[Sample], object]
) -> None:
    """Sample the processes into `file` every `every_s`, until the time is up, all have ended, or Ctrl+C."""
    sampler, due = Sampler(roots), time.monotonic()
    end = due + duration_s
    with until_interrupted():
        while sample := sample_into(file, sampler):
            show(sample)
            if due >= end - every_s / 100:
                return
            due = min(max(due + every_s, time.monotonic()), end)
            time.sleep(max(due - time.monotonic(), 0))
