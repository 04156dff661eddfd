"""Reads the operating system's and the allocators' memory statistics for this process."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import re
import sys
from typing import Any

from snapdiff.inprocess.interpreter.c_api import python_function, system_library
from snapdiff.inprocess.native.library import core
from snapdiff.inprocess.system.memory_limits import headroom_of
from snapdiff.inprocess.system.page_stats import inherited_stats, mapping_stats, segment_stats, sizes_in
from snapdiff.storage.original_os import system


def process_stats() -> dict[str, int]:
    """Return this process's memory and garbage collection metrics. One that cannot be read is left out."""
    generations = gc.get_stats()
    metrics = {
        "full_collections": generations[-1]["collections"],
        "collected_objects": sum(generation["collected"] for generation in generations),
    }
    for read in _READERS.get(sys.platform, ()):
        with contextlib.suppress(OSError, AttributeError, KeyError, ValueError):
            metrics.update(read())
    return metrics


def allocated_bytes() -> int | None:
    """Return the bytes in use in malloc and pymalloc, or None if unknown. It is quicker than `process_stats`."""
    with contextlib.suppress(OSError, AttributeError):
        return _glibc_allocators().get("allocated_bytes") if sys.platform == "linux" else None
    return None


def used_bytes() -> int:
    """Return the memory that this process uses, or 0 if that is unknown. It is quick, and calls no mock of `open`."""
    with contextlib.suppress(OSError, AttributeError, KeyError, ValueError, IndexError):
        if sys.platform != "linux":
            return _READERS[sys.platform][0]()["resident_bytes"]
        descriptor = system.open("/proc/self/statm", os.O_RDONLY | os.O_CLOEXEC)
        try:
            return int(system.read(descriptor, 200).split()[1]) * system.sysconf("SC_PAGE_SIZE")
        finally:
            system.close(descriptor)
    return 0


def peak_bytes() -> int:
    """Return the most memory that this process has ever used, or 0 if that is unknown."""
    with contextlib.suppress(OSError, AttributeError, KeyError, ValueError):
        return _READERS[sys.platform][0]()["peak_bytes"]
    return 0


def _linux_memory() -> dict[str, int]:
    sizes = sizes_in("/proc/self/status")
    return {
        "resident_bytes": sizes["VmRSS"] + sizes.get("VmSwap", 0),
        "peak_bytes": sizes.get("VmHWM", 0),
        "committed_bytes": sizes["VmData"],
        "shared_memory_bytes": sizes.get("RssShmem", 0),
        "file_bytes": sizes.get("RssFile", 0),
    }


def _limit() -> dict[str, int]:
    if headroom := headroom_of(os.getpid()):
        return {"limit_bytes": headroom.limit_bytes}
    return {"limit_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")}


class _MallocInfo(ctypes.Structure):
    _fields_ = tuple(
        (name, ctypes.c_size_t)
        for name in (
            "arena",
            "ordblks",
            "smblks",
            "hblks",
            "hblkhd",
            "usmblks",
            "fsmblks",
            "uordblks",
            "fordblks",
            "keep",
        )
    )


def _small_object_allocator(libc: Any) -> tuple[int, int]:
    """Return the bytes in use and the bytes held by pymalloc, which reports them only as a printed table."""
    print_table = python_function("_PyObject_DebugMallocStats", ctypes.c_int, ctypes.c_void_p)
    if print_table is None:
        raise AttributeError("no pymalloc")
    text = ctypes.create_string_buffer(1 << 14)
    libc.fmemopen.restype = ctypes.c_void_p
    stream = libc.fmemopen(text, ctypes.c_size_t(len(text) - 1), b"w")
    if not stream:
        raise OSError("fmemopen failed")
    if core:
        core.python_hooks_print_statistics(print_table, stream)
    else:
        print_table(stream)
    libc.fclose(ctypes.c_void_p(stream))
    found = (re.search(row + rb"\s*=\s*([\d,]+)", text.value) for row in (b"in allocated blocks", b"bytes/arena"))
    used, held = (int(match[1].replace(b",", b"")) if match else 0 for match in found)
    return used, held


def _glibc_allocators() -> dict[str, int]:
    libc = system_library("PyDLL", None)
    libc.mallinfo2.restype = _MallocInfo
    info = libc.mallinfo2()
    if not info.arena:  # another malloc has been loaded in its place
        return {}
    used, held = _small_object_allocator(libc)
    if not held and not os.environ.get("PYTHONMALLOC", "").startswith("malloc"):  # in use, but wrapped and so silent
        return {}
    return {"allocated_bytes": info.uordblks + info.hblkhd + used, "free_bytes": info.fordblks + held - used}


def macos_footprint(pid: int) -> int:
    """Return a process's physical footprint on macOS, in bytes.

    Unlike the resident size, it includes compressed pages, where a leak soon ends up.
    """
    usage = (ctypes.c_uint64 * 12)()  # rusage_info_v0, whose tenth word is the physical footprint
    if system_library("CDLL", None).proc_pid_rusage(pid, 0, usage):
        raise OSError("proc_pid_rusage failed")
    return int(usage[9])


def _macos_memory() -> dict[str, int]:
    usage = (ctypes.c_uint64 * 37)()  # rusage_info_v4, whose 31st word is the highest footprint
    if system_library("CDLL", None).proc_pid_rusage(os.getpid(), 4, usage):
        raise OSError("proc_pid_rusage failed")
    return {"resident_bytes": int(usage[9]), "peak_bytes": int(usage[30])}


class _WindowsCounters(ctypes.Structure):
    """PROCESS_MEMORY_COUNTERS_EX."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("page_faults", ctypes.c_uint32),
        ("others", ctypes.c_size_t * 6),
        ("page_file_bytes", ctypes.c_size_t),
        ("peak_private_bytes", ctypes.c_size_t),
        ("private_bytes", ctypes.c_size_t),
    )


def _windows_memory() -> dict[str, int]:
    kernel = system_library("WinDLL", "kernel32")
    counters = _WindowsCounters(ctypes.sizeof(_WindowsCounters))
    if not kernel.K32GetProcessMemoryInfo(ctypes.c_void_p(-1), ctypes.byref(counters), counters.size):
        raise OSError("GetProcessMemoryInfo failed")
    # Private bytes, because Windows trims the working set at will.
    used = counters.private_bytes or counters.page_file_bytes  # two names for one figure; Wine fills only the second
    return {"resident_bytes": used, "committed_bytes": used, "peak_bytes": counters.peak_private_bytes}


_READERS = {
    "linux": (_linux_memory, _limit, _glibc_allocators, inherited_stats, mapping_stats, segment_stats),
    "darwin": (_macos_memory, _limit),
    "win32": (_windows_memory, _limit),
}
