"""The system's own threads, locks, clock and files, whatever the measured program has put in their place.

gevent and eventlet replace them with ones that run the program's other greenlets while they wait. Tests replace
them with mocks, which count their calls.
"""

from __future__ import annotations

import _io
import _thread
import sys
import time
from functools import partial
from importlib.machinery import BuiltinImporter
from types import BuiltinFunctionType, ModuleType
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import os as system
elif sys.platform == "win32":
    import nt as system
else:
    import posix as system  # what `os` copies its functions from

__all__ = [
    "allocate_lock",
    "cpu_time",
    "get_ident",
    "open_file",
    "sleep",
    "start_new_thread",
    "steady_time",
    "system",
    "thread_cpu_time",
    "unix_time",
]


def _unpatched(module: ModuleType, *names: str) -> ModuleType:
    """Return a built-in module, or a fresh instance of it if one of the functions `names` has been replaced."""
    is_intact = all(type(getattr(module, name)) is BuiltinFunctionType for name in names)
    if is_intact or not (spec := BuiltinImporter.find_spec(module.__name__)):
        return module
    fresh = BuiltinImporter.create_module(spec) or module
    BuiltinImporter.exec_module(fresh)
    return fresh


if not TYPE_CHECKING:
    _thread, time = (
        _unpatched(_thread, "start_new_thread"),
        _unpatched(time, "sleep", "time", "monotonic", "process_time"),
    )

allocate_lock, get_ident, start_new_thread = _thread.allocate_lock, _thread.get_ident, _thread.start_new_thread
sleep = time.sleep
if TYPE_CHECKING:
    open_file = open
else:
    open_file = partial(_io.open)  # programs replace the built-in with one that has a fixed encoding
unix_time = partial(time.time)  # freezegun replaces the bare function in every module that has it
steady_time, cpu_time, thread_cpu_time = partial(time.monotonic), time.process_time, time.thread_time
