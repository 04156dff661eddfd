"""Finds how much more memory a process can take, and which limit it will meet first."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import sys
from collections.abc import Callable, Iterator
from typing import NamedTuple

from snapdiff.inprocess.interpreter.c_api import system_library
from snapdiff.storage.original_os import open_file

# The files of a control group: its limit and its usage. The third is what begins the keys of its statistics.
_VERSION_2 = ("memory.max", "memory.current", "")
_VERSION_1 = ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_")
_PAGING_KEY = r"SYSTEM\CurrentControlSet\Control\Session Manager\Memory Management"
_OWN_LIMITS = (("Max address space", "VmSize:"), ("Max data size", "VmData:"))


class Headroom(NamedTuple):
    """The memory that is left under one limit."""

    available_bytes: int
    limit_bytes: int
    kind: str  # whose limit it is: "machine", "container" or "process"


def headroom_of(pid: int, root: str = "/") -> Headroom | None:
    """Return the headroom under the tightest limit on a process, or None where the system does not tell.

    `root` is the folder that has `proc` and `sys`.
    """
    if sys.platform == "win32":
        return _windows_headroom()
    try:
        memory = _text(root, "proc/meminfo")
        machine = Headroom(_number(memory, "MemAvailable:") * 1024, _number(memory, "MemTotal:") * 1024, "machine")
    except (OSError, ValueError):
        return None
    others = [*_container_headrooms(pid, root), *_ulimit_headrooms(pid, root)]
    return min([machine, *(headroom for headroom in others if headroom.limit_bytes < machine.limit_bytes)])


def oom_kills(pid: int, root: str = "/") -> int | None:
    """Return how many processes the kernel has killed for lack of memory, or None if that is unknown.

    The count is that of the control group of `pid`, or else of the whole machine.
    """
    places = [(folder, name) for folder, _ in _groups(pid, root) for name in ("memory.events", "memory.oom_control")]
    for place in (*places, (root, "proc/vmstat")):
        with contextlib.suppress(OSError, ValueError):
            return _number(_text(*place), "oom_kill")
    return None


def _text(*path: str) -> str:
    with open_file(os.path.join(*path), "rb") as file:
        return file.read().decode(errors="replace")


def _number(text: str, key: str) -> int:
    match = re.search(rf"^{key}\s+(\d+)", text, re.MULTILINE)
    if match is None:
        raise ValueError(key)
    return int(match[1])


def _groups(pid: int, root: str) -> Iterator[tuple[str, tuple[str, str, str]]]:
    """Yield the folder and file names of the process's control group, and of those above it.

    Inside a container, only the topmost may exist.
    """
    try:
        memberships = [line.split(":", 2) for line in _text(root, f"proc/{pid}/cgroup").splitlines()]
    except OSError:
        return
    for _, controllers, path in memberships:
        if not controllers or "memory" in controllers.split(","):
            mount = os.path.join(root, "sys/fs/cgroup", "memory" if controllers else "")
            steps = [step for step in path.split("/") if step not in ("", "..")]
            for depth in range(len(steps), -1, -1):
                yield os.path.join(mount, *steps[:depth]), _VERSION_1 if controllers else _VERSION_2


def _container_headrooms(pid: int, root: str) -> Iterator[Headroom]:
    for folder, (limit_file, usage_file, prefix) in _groups(pid, root):
        with contextlib.suppress(OSError, ValueError):  # "max" is no limit
            limit = int(_text(folder, limit_file))
            # The kernel drops cached pages of files before it kills, also those that were read more than once.
            cached = re.findall(rf"^{prefix}(?:in)?active_file (\d+)", _text(folder, "memory.stat"), re.MULTILINE)
            used = max(int(_text(folder, usage_file)) - sum(map(int, cached)), 0)
            yield Headroom(max(limit - used, 0), limit, "container")


def _ulimit_headrooms(pid: int, root: str) -> Iterator[Headroom]:
    """Yield the headroom under `ulimit -v` and `ulimit -d`."""
    for limit_key, usage_key in _OWN_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            limit = _number(_text(root, f"proc/{pid}/limits"), limit_key)
            yield Headroom(
                max(limit - _number(_text(root, f"proc/{pid}/status"), usage_key) * 1024, 0), limit, "process"
            )


class _WindowsMemory(ctypes.Structure):
    """MEMORYSTATUSEX."""

    _fields_ = (
        ("size", ctypes.c_uint32),
        ("load", ctypes.c_uint32),
        ("physical", ctypes.c_uint64 * 2),
        ("commit_limit", ctypes.c_uint64),
        ("commit_available", ctypes.c_uint64),
        ("virtual", ctypes.c_uint64 * 3),
    )


def _windows_headroom() -> Headroom | None:
    """Return the headroom under the commit limit (RAM plus page files), once the page files have grown all they can."""
    memory = _WindowsMemory(ctypes.sizeof(_WindowsMemory))
    if not system_library("WinDLL", "kernel32").GlobalMemoryStatusEx(ctypes.byref(memory)):
        return None
    growth = page_file_growth(_page_file_settings(), memory.physical[0], memory.commit_limit, _volume_of)
    return Headroom(memory.commit_available + growth, memory.commit_limit + growth, "machine")


def page_file_growth(
    settings: list[str], ram_bytes: int, commit_limit: int, volume_of: Callable[[str], tuple[int, int]]
) -> int:
    """Return how much Windows can still add to its page files. `volume_of` gives a drive's size and free bytes.

    A setting is a path with the least and the most MiB. Without those, Windows manages the file, and lets it grow to
    three times the RAM or 4 GiB, but to no more than an eighth of its volume.
    """
    most_bytes = free_bytes = 0
    for setting in filter(None, settings):
        sizes = re.search(r"\s\d+\s+(\d+)\s*$", setting)
        volume_bytes, free = volume_of(os.environ.get("SYSTEMDRIVE", "C:") if setting[0] == "?" else setting[:2])
        most_bytes += (int(sizes[1]) << 20 if sizes else 0) or min(max(3 * ram_bytes, 4 << 30), volume_bytes // 8)
        free_bytes += free
    return max(min(most_bytes - max(commit_limit - ram_bytes, 0), free_bytes), 0)


def _page_file_settings() -> list[str]:
    if sys.platform == "win32":
        import winreg

        with contextlib.suppress(OSError), winreg.OpenKey(winreg.HKEY_LOCAL_MACHINE, _PAGING_KEY) as key:
            settings = winreg.QueryValueEx(key, "PagingFiles")[0]
            return settings if type(settings) is list else []
    return []


def _volume_of(drive: str) -> tuple[int, int]:
    total, free = ctypes.c_uint64(), ctypes.c_uint64()  # both stay 0 if the call fails
    system_library("WinDLL", "kernel32").GetDiskFreeSpaceExW(
        drive + "\\", None, ctypes.byref(total), ctypes.byref(free)
    )
    return total.value, free.value
