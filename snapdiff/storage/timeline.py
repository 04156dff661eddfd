"""What a timeline file holds: CSV that is appended to as it goes. See docs/file-format.md."""

from __future__ import annotations

import csv
import io
import os
import re
import sys
from collections.abc import Mapping

from snapdiff.storage.original_os import system

TITLE = "# snapdiff timeline, version"
VERSION = 1
FILE_NAME = "timeline.csv"  # in the folder of a run
GPU_DUMPS = "out-of-memory"  # the folder beside it for PyTorch's CUDA state
TOTAL = "(total)"  # the name in the rows that have no pid, which sum all processes and describe the machine

METRICS = (
    "memory_bytes",  # what the process costs the machine: its own pages, and its share of those that others map too
    "resident_bytes",
    "private_bytes",
    "committed_bytes",
    "shared_memory_bytes",
    "swap_bytes",
    "cpu_percent",  # of one core
    "busiest_thread_percent",
    "threads",
    "handles",
    "gpu_bytes",
    "gpu_used_bytes",  # this and the rest are of the whole device or machine
    "gpu_total_bytes",
    "gpu_load_percent",
    "cores",
    "limit_bytes",
    "available_bytes",
)
COLUMNS = ("time", "pid", "parent", "name", "event", *METRICS, "limit_kind")
HEADING = f"{TITLE} {VERSION}\n{','.join(COLUMNS)}\n"

# An event is one of these words, and after a space its detail.
LAUNCHED = "launched"  # by `run`
MEASURED = "measured"  # the process takes snapshots
PAUSED = "paused"  # for this many seconds up to now, a capture took memory within the process
SKIPPED = "skipped"  # why a snapshot was not taken
EXITED = "exited"  # the exit status, or minus the number of the signal
LEFT_AT_EXIT = "left-at-exit"  # what was not freed by the very end; see native/left_at_exit.c
WITH_THREADS = "threads"  # in its detail: some were still running, and Python never frees what they refer to
MEMORY_ERROR = "memory-error"
GPU_OUT_OF_MEMORY = "gpu-out-of-memory"
OOM_KILL = "oom-kill"  # the kernel ended a process for lack of memory just as this one went

_APPEND_ONLY = 0x100004  # FILE_APPEND_DATA | SYNCHRONIZE


def open_to_append(path: str, flags: int = 0) -> int:
    """Open a file, and return a descriptor whose every write lands at the end, whoever else is writing."""
    descriptor = system.open(path, os.O_WRONLY | os.O_APPEND | flags, 0o666)
    if sys.platform == "win32":
        import _winapi
        import msvcrt

        # There, O_APPEND is a seek and then a write. The kernel itself appends for a handle that may do nothing else.
        try:
            own, handle = _winapi.GetCurrentProcess(), msvcrt.get_osfhandle(descriptor)
            return msvcrt.open_osfhandle(_winapi.DuplicateHandle(own, handle, own, _APPEND_ONLY, False), os.O_NOINHERIT)
        finally:
            system.close(descriptor)
    return descriptor


def row_text(cells: Mapping[str, object]) -> str:
    """Return one row as a line of CSV. A metric that is left out gets an empty cell, which means unknown."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(_escaped(cells.get(column)) for column in COLUMNS)
    return text.getvalue()


def _escaped(cell: object) -> object:
    """Return a cell with unprintable characters replaced, and a quote before anything like a formula.

    A process chooses its own name, and a spreadsheet would run one that starts like a formula.
    """
    if not isinstance(cell, str):
        return cell
    return re.sub(r"\A(?=\s*[=+@-])", "'", "".join(c if c.isprintable() else "?" for c in cell))


def shell_status(status: int) -> int:
    """Return an exit status as a shell gives it.

    For a fatal signal, an EXITED event has minus the signal's number, and a shell has 128 plus that number.
    """
    return status if status >= 0 else 128 - status
