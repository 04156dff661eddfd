"""Finds the real Python behind a launcher on Windows, which has no exec.

`py.exe` and the programs in a virtual environment's Scripts folder start the real Python and wait for it. Taken for a
process of the program, a launcher would show steady memory, and so pass for proof that nothing leaks.
"""

from __future__ import annotations

import contextlib
import time
from pathlib import Path

import psutil

from snapdiff.monitor.sampling.process_stats import UNREADABLE

_POLL_S = 0.02


def _may_be_launcher(process: psutil.Process) -> bool:
    path = Path(process.exe().lower())
    return path.name in ("py.exe", "pyw.exe") or (path.suffix == ".exe" and path.parent.name == "scripts")


def _launched_by(process: psutil.Process) -> psutil.Process | None:
    """Return the Python that a launcher has started, or None.

    A launcher hands on its arguments, unlike a program in the same folder that has workers.
    """
    last = [argument for argument in process.cmdline()[1:][-1:] if not argument.startswith("-")]
    pythons = (child for child in process.children() if child.name().lower().startswith("python"))
    return next((child for child in pythons if last in ([], child.cmdline()[-1:])), None)


def behind_launchers(process: psutil.Process, timeout_s: float = 0) -> psutil.Process:
    """Return the Python behind a launcher, or the process itself if it is no launcher.

    `timeout_s` is how long to wait for the child of a launcher that has only just been started.
    """
    deadline = time.monotonic() + timeout_s
    with contextlib.suppress(psutil.Error, *UNREADABLE):
        while _may_be_launcher(process):
            if launched := _launched_by(process):
                process = launched
            elif time.monotonic() < deadline:
                time.sleep(_POLL_S)
            else:
                break
    return process
