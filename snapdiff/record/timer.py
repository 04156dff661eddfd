"""Runs inside the program under `snapdiff run`, and takes a snapshot at each interval. Standard library only."""

from __future__ import annotations

import _thread
import atexit
import contextlib
import ctypes
import json
import os
import time

from snapdiff.format.schema import SUFFIX
from snapdiff.probe import tracing
from snapdiff.probe.capi import python_function
from snapdiff.probe.capturing import capture
from snapdiff.probe.forking import wait_for_children
from snapdiff.probe.threads import program_frames, start_helper

SETTINGS_VARIABLE = "SNAPDIFF_RUN"
_START_UP_S = 0.5  # untraced
_BLOCKED_S = 0.5
_PROGRAM_STARTS = ("<module>", "_run_module_as_main")

_add_pending_call = python_function("Py_AddPendingCall", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_is_true = ctypes.cast(python_function("PyObject_IsTrue", ctypes.c_int, ctypes.c_void_p), ctypes.c_void_p)


def start_from_environment(bootstrap_folder: str) -> None:
    """Also takes `run` out of the environment, so that the program's children start as they would without it."""
    settings = json.loads(os.environ.pop(SETTINGS_VARIABLE))
    others = [entry for entry in os.environ.pop("PYTHONPATH", "").split(os.pathsep) if entry != bootstrap_folder]
    if others:
        os.environ["PYTHONPATH"] = os.pathsep.join(others)
    timer = _Timer(settings["folder"], settings["every_s"])
    atexit.register(timer.finish)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=timer.leave_child_alone)
    start_helper(timer.run)


class _Timer:
    def __init__(self, folder: str, every_s: float) -> None:
        self._folder, self._every_s = folder, every_s
        self._taken, self._pid = 0, os.getpid()
        self._due: list[bool] = []  # whoever pops it takes the snapshot
        self._busy = _thread.allocate_lock()
        self._is_finished = False
        self._main_thread = _thread.get_ident()

    def run(self) -> None:
        deadline = time.monotonic() + self._every_s
        time.sleep(min(_START_UP_S, self._every_s / 2))
        tracing.start()
        while not self._is_finished:
            time.sleep(max(deadline - time.monotonic(), 0))
            # The main thread takes it between two bytecodes, where a signal handler would run. Then the heap holds
            # still and a fork is safe, and no signal is taken from the program.
            self._due.append(True)
            _add_pending_call(_is_true, id(self))
            blocked_at = time.monotonic() + _BLOCKED_S
            while self._due and time.monotonic() < blocked_at:
                time.sleep(0.01)
            self._take_if_due()  # it is asleep, or waiting in native code
            with self._busy:
                deadline = time.monotonic() + self._every_s
            wait_for_children()  # so that captures that take longer than the interval do not pile up

    def __bool__(self) -> bool:
        # A pending call of PyObject_IsTrue, unlike a ctypes callback, passes a KeyboardInterrupt on to the program.
        self._take_if_due()
        return False

    def _take_if_due(self) -> None:
        try:
            self._due.pop()
        except IndexError:
            return
        with self._busy:
            if self._is_finished or not self._is_program_running():
                return
            try:
                capture(os.path.join(self._folder, f"{self._taken}{SUFFIX}"), wait=False)
                self._taken += 1
            except Exception as error:
                with contextlib.suppress(OSError):
                    os.write(2, f"snapdiff: {error}\n".encode(errors="replace"))

    def _is_program_running(self) -> bool:
        """Once the script has ended and no thread carries on, a snapshot would show its leak as freed."""
        frames = program_frames()
        outermost = frames.pop(self._main_thread, None)
        while outermost is not None and outermost.f_back is not None:
            outermost = outermost.f_back
        return bool(frames) or (outermost is not None and outermost.f_code.co_name in _PROGRAM_STARTS)

    def leave_child_alone(self) -> None:
        """A worker that the program forks takes no snapshots, and so should not pay for tracing."""
        if not self._busy.locked():  # or else this is the child of a capture, which needs the stacks
            self._is_finished = True
            tracing.stop()

    def finish(self) -> None:
        """No snapshot is taken at exit: by then the variables of main() are gone, and a leak with them."""
        self._is_finished = True
        if os.getpid() == self._pid:
            with self._busy:  # a capture that has begun is completed
                pass
