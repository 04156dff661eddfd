"""Takes one snapshot of the running program."""

from __future__ import annotations

import _thread
import contextlib
import gc
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

from snapdiff.errors import CaptureError
from snapdiff.format.writer import discard, draft_path
from snapdiff.probe import forking, tracing
from snapdiff.probe.bypass import allocations_untraced
from snapdiff.probe.process import process_figures, resident_bytes
from snapdiff.probe.threads import is_only_thread
from snapdiff.probe.walk import write_heap


class _State:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.lock = _thread.allocate_lock()  # one capture at a time, since each would record the other's lists
        self.thread: int | None = None
        self.paused_collector = False
        self.process = os.urandom(8).hex()  # unlike a pid, it is never that of another run
        self.left_behind_bytes = 0  # the most that a walk in this process has added to it

    def after_fork(self) -> None:
        """A worker that another thread forks during a capture must not be left without its collector."""
        if self.paused_collector and self.thread != _thread.get_ident():
            gc.enable()
        self.reset()


_state = _State()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_state.after_fork)


def process_token() -> str:
    return _state.process


def capture(path: str | os.PathLike[str], *, fork: bool = True, wait: bool = True) -> Path:
    """Write a snapshot of this process to `path`, and return the path once the file is whole.

    A forked child walks the heap where that is safe; otherwise, or with `fork=False`, this thread does. With
    `wait=False` the call returns as soon as a child has the heap, and the file appears when it is whole.
    Raises `SnapdiffError`, which is then also an `OSError`, if the file cannot be written.
    """
    name = os.fspath(path)
    if _state.thread == _thread.get_ident():
        raise _failure(name, "a signal handler asked for it while another capture was running")
    with _state.lock:
        try:
            # A collection that the probe set off would run the program's finalizers.
            _state.thread, _state.paused_collector = _thread.get_ident(), gc.isenabled()
            gc.disable()
            _capture(name, fork, wait)
            return Path(name)
        except CaptureError:
            raise
        except (OSError, MemoryError) as error:
            raise _failure(name, forking.describe_failure(error)) from None
        finally:
            if _state.paused_collector:
                gc.enable()
            _state.thread, _state.paused_collector = None, False


def _failure(name: str, cause: str) -> CaptureError:
    return CaptureError(f"{name} was not written: {cause}. Check the folder, the free disk and memory, and try again.")


def _header() -> dict[str, object]:
    return {
        "runtime": "cpython",
        "runtime_version": "{}.{}.{}".format(*sys.version_info),
        "platform": sys.platform,
        "process": _state.process,
        "taken_at": time.time(),
        "tracing_since": tracing.started_at(),
        "figures": {
            **process_figures(),
            "capture_bytes": _state.left_behind_bytes,
            "collector_enabled": _state.paused_collector and gc.get_threshold()[0] > 0,
        },
    }


def _capture(name: str, fork: bool, wait: bool) -> None:
    header = _header()
    path = os.path.abspath(name)
    os.makedirs(os.path.dirname(path), exist_ok=True)
    draft = draft_path(path)
    alone = is_only_thread()

    def work(heartbeat: Callable[[], object]) -> None:
        # A program that traces for its own ends must not miss what its other threads allocate meanwhile.
        may_bypass = alone or tracing.started_at() is not None
        with allocations_untraced() if may_bypass else contextlib.nullcontext():
            write_heap(path, draft, header, alone, heartbeat)

    def report(cause: str) -> None:
        discard(draft)
        with contextlib.suppress(OSError):
            os.write(2, f"snapdiff: {_failure(name, cause)}\n".encode(errors="replace"))

    child = None
    if fork and forking.is_safe():
        with contextlib.suppress(OSError, RuntimeError):  # no memory or no process to spare; or Python is exiting
            child = forking.Child(work)
    if child is None:
        before = resident_bytes()
        work(tuple)
        _state.left_behind_bytes = max(_state.left_behind_bytes, resident_bytes() - before)
    elif not wait:
        child.wait_in_background(report)
    else:
        try:
            if cause := child.wait():
                raise _failure(name, cause)
        finally:
            discard(draft)
