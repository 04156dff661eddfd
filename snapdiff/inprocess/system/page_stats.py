"""Asks the kernel about a process's pages: which were never touched, and which are shared."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys

from snapdiff.inprocess.interpreter.c_api import system_library
from snapdiff.storage.original_os import open_file, unix_time

LARGE_BUFFER_BYTES = 1 << 20
_PAGES_AT_ONCE = 1 << 16
_TOUCHED_FLAGS = 0x21 if sys.platform == "darwin" else 1  # in core, or else compressed: MINCORE_PAGED_OUT
_IS_TOUCHED = bytes(bool(value & _TOUCHED_FLAGS) for value in range(256))
_FORKED_WITHOUT_EXEC = 0x40  # PF_FORKNOEXEC
_SEGMENTS = "/dev/shm"
_MAKE_SEGMENTS = ("multiprocessing.shared_memory", "posix_ipc", "SharedArray")
_NO_DATA_FILE = re.compile(rb"\.so\b|^(dev/|memfd:|SYSV)").search
_loaded_at = unix_time()


def sizes_in(path: str) -> dict[str, int]:
    """Return the sizes that a file under /proc lists, in bytes."""
    with open_file(path, "rb") as file:
        return {name.decode(): int(kib) * 1024 for name, kib in re.findall(rb"(\w+):\s+(\d+) kB", file.read())}


def untouched_bytes(address: int, size_bytes: int) -> int:
    """Return how many bytes of a buffer have never been touched.

    It is 0 for a small buffer, and on Windows, which counts a buffer in full from the start.
    """
    if size_bytes < LARGE_BUFFER_BYTES or sys.platform == "win32" or not 0 < address < 1 << 64:
        return 0
    page = os.sysconf("SC_PAGE_SIZE")
    first, end = -(-address // page), (address + size_bytes) // page
    flags, missing = ctypes.create_string_buffer(_PAGES_AT_ONCE), 0
    for start in range(first, end, _PAGES_AT_ONCE):
        count = min(_PAGES_AT_ONCE, end - start)
        if system_library("PyDLL", None).mincore(ctypes.c_void_p(start * page), ctypes.c_size_t(count * page), flags):
            return 0
        missing += flags.raw[:count].translate(_IS_TOUCHED).count(0)
    return missing * page


def inherited_stats() -> dict[str, int]:
    """Return the bytes that a forked worker still shares with its parent.

    The kernel takes a while to answer, so a process that was not forked does not ask.
    """
    with open_file("/proc/self/stat", "rb") as file:
        if not int(file.read().rpartition(b")")[2].split()[6]) & _FORKED_WITHOUT_EXEC:
            return {}
    sizes = sizes_in("/proc/self/smaps_rollup")
    return {"inherited_bytes": max(sizes["Anonymous"] - sizes["Private_Dirty"], 0)}


def mapping_stats() -> dict[str, int]:
    """Return how many mappings only repeat another of the same part of a data file. A database maps each once."""
    with open_file("/proc/self/maps", "rb") as file:
        parts = [line.split()[2:5] for line in file if (path := line.partition(b" /")[2]) and not _NO_DATA_FILE(path)]
    return {"repeated_mappings": len(parts) - len(set(map(tuple, parts)))}


def segment_stats() -> dict[str, int]:
    """Return the bytes of the shared memory segments that this process may have made.

    A segment that is closed and not unlinked belongs to no process, so this user's recent ones are counted.
    """
    makes_any = any(name in sys.modules for name in _MAKE_SEGMENTS)
    total = 0
    with os.scandir(_SEGMENTS) as entries:
        for entry in entries:
            if makes_any or entry.name.startswith(f"torch_{os.getpid()}_"):
                with contextlib.suppress(OSError):
                    facts = entry.stat(follow_symlinks=False)
                    total += facts.st_blocks * 512 * (facts.st_uid == os.geteuid() and facts.st_ctime >= _loaded_at)
    return {"segment_bytes": total}
