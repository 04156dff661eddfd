"""Makes the program's other threads wait while one walks the heap in its process.

The walk keeps every object alive until it ends. A thread that ran on would find the files that it has dropped still
open, and their finalizers would run on the wrong thread. It would also take most of the GIL's time from the walk.

A thread stops at its next line or call: by a trace function, or from Python 3.12 by `sys.monitoring`, or by a pending
call if it is the main one. Native code runs on. The waiting itself is in native/pause.c.
"""

from __future__ import annotations

import os
import sys
from types import CodeType, FrameType

from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.inprocess.native.library import core
from snapdiff.inprocess.system.threads import program_frames
from snapdiff.storage.original_os import get_ident

_TOOL, _TOOLS, _NAME = 4, 6, "snapdiff"  # Python has set that number aside for no kind of tool
_MOST_TRIES = 20
_FOR_EVER_MS = 0xFFFFFFFF

_monitored: dict[int, CodeType] = {}


def pause_other_threads(longest_s: float | None) -> None:
    """Begin a pause, which `resume_other_threads` must end. Without the C library, the threads run on."""
    if core:
        core.pause_begin(_FOR_EVER_MS if longest_s is None else int(1000 * longest_s))
        _monitor_other_threads()


def extend_pause() -> None:
    """Say that the walk is making progress. The threads go on by themselves if it makes none."""
    if core:
        core.pause_heartbeat()


def resume_other_threads() -> None:
    if core:
        try:
            _stop_monitoring()
        finally:
            core.pause_end()


def _running_code() -> dict[int, CodeType]:
    """Return the code on the stacks of the threads that only monitoring can stop."""
    found, others = {}, program_frames()
    main = getattr(loaded_module("threading").get("_main_thread"), "ident", None)
    others.pop(get_ident(), None)  # this very frame would be in a cycle, and keep all the others
    for thread in others.keys() - {main}:
        frame: FrameType | None = others[thread]
        while frame is not None:
            found[id(frame.f_code)], frame = frame.f_code, frame.f_back
    return found


if sys.version_info >= (3, 12):
    _EVENTS = (sys.monitoring.events.LINE, sys.monitoring.events.CALL)
    _wait = core and core.pause_callback(id(None))

    def _monitor_other_threads() -> None:
        """Watch only the code that they are in, since events for all code would slow the walk and change much more."""
        monitoring, threading = sys.monitoring, loaded_module("threading")
        tracers = (sys.gettrace(), sys.getprofile(), threading.get("_trace_hook"), threading.get("_profile_hook"))
        if any(tracer is not None for tracer in tracers):  # it has events of its own in the same code
            return
        if any(map(monitoring.get_tool, range(_TOOLS))) or not _running_code():
            return
        monitoring.use_tool_id(_TOOL, _NAME)
        for event in _EVENTS:
            monitoring.register_callback(_TOOL, event, _wait)
        for _ in range(_MOST_TRIES):  # a thread may have moved on meanwhile
            if not (new := [code for key, code in _running_code().items() if key not in _monitored]):
                break
            for code in new:
                _monitored[id(code)] = code
                monitoring.set_local_events(_TOOL, code, sum(_EVENTS))

    def _stop_monitoring() -> None:
        monitoring = sys.monitoring
        if monitoring.get_tool(_TOOL) == _NAME:
            for code in _monitored.values():
                monitoring.set_local_events(_TOOL, code, 0)
            _monitored.clear()
            for event in _EVENTS:
                monitoring.register_callback(_TOOL, event, None)
            monitoring.free_tool_id(_TOOL)

else:

    def _monitor_other_threads() -> None:
        pass

    _stop_monitoring = _monitor_other_threads


if core and hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=core.pause_forget)
    os.register_at_fork(after_in_child=_stop_monitoring)
