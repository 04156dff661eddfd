"""Takes one snapshot at a moment, on a thread and in a way that does the program no harm."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import os
import sys
from collections.abc import Callable, Mapping
from threading import main_thread
from time import monotonic
from types import FrameType, FunctionType, MethodType
from weakref import ref

from snapdiff.inprocess.capture import CaptureOptions, capture_with
from snapdiff.inprocess.heap.roots import stack_of
from snapdiff.inprocess.interpreter.c_api import python_function
from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.inprocess.native.library import core
from snapdiff.inprocess.scheduler.run_folder import RunFolder
from snapdiff.inprocess.system import forking
from snapdiff.inprocess.system.memory_limits import headroom_of
from snapdiff.inprocess.system.threads import gc_postponer, is_from_signal_handler, program_frames, program_threads
from snapdiff.storage import timeline
from snapdiff.storage.original_os import allocate_lock, get_ident, sleep

_PROGRAM_STARTS = ("<module>", "_run_module_as_main", "_bootstrap")
_WORK_CALLED_IN = {"run": "_target", "_bootstrap": "run"}  # methods and attributes of a Process
_SERVERS = ("gunicorn.", "uvicorn.", "hypercorn.", "asyncio.", "socketserver", "twisted.")
_LONGEST_PAUSE_OF_SERVER_S = 1
# What a walk needs. A forked one also copies the pages that it touches.
_FIXED_BYTES, _BYTES_PER_BLOCK, _FORKED_BYTES_PER_BLOCK = 30_000_000, 40, 60 if core else 160

_add_pending_call = python_function("Py_AddPendingCall", ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_is_true = ctypes.cast(core.pending_is_true if core else python_function("PyObject_IsTrue", None), ctypes.c_void_p)
_kept_alive: list[SnapshotTaker] = []  # a pending call has only the address, and may come at any later time


def _is_serving(frame: FrameType) -> bool:
    """Return whether the stack that ends in `frame` runs a server.

    Any greenlet counts, since its stack does not show the server that it belongs to.
    """
    stack = stack_of(frame)
    if stack and "greenlet" in sys.modules and stack[0].f_code.co_name not in _PROGRAM_STARTS:
        return True
    names = (caller.f_globals.get("__name__") for caller in stack)
    return any(type(name) is str and name.startswith(_SERVERS) for name in names)


def _is_scheduler_frame(frame: FrameType) -> bool:
    return frame.f_globals is globals()


def _cancels_tasks(frame: FrameType) -> bool:
    return frame.f_code.co_name == "_cancel_all_tasks" and frame.f_globals is loaded_module("asyncio.runners")


def _ending_loop(thread: int | None) -> object:
    """Return the event loop whose tasks asyncio.run() is cancelling on a thread, or None."""
    # A variable that held the stack, which may include this very frame, would be a cycle and keep all of it alive.
    frame = next(filter(_cancels_tasks, stack_of(program_frames().get(thread or 0))), None)
    return frame and frame.f_locals.get("loop")


def _has_finished_its_work(stack: list[FrameType], is_own: bool) -> bool:
    """Return whether a multiprocessing worker's function has just returned.

    A snapshot that falls due while that function frees its variables is taken just after it returns. From Python 3.12
    that is at the start of the worker's clean-up. Seen from another thread, the clean-up may be waiting for the rest.
    """
    scopes = [loaded_module(name) for name in ("multiprocessing.util", "threading")]
    cleans_up = is_own and len(stack) > 1 and any(stack[-1].f_globals is scope for scope in scopes)
    innermost = stack[-2] if cleans_up and stack[-2].f_code.co_name == "_bootstrap" else stack[-1]
    scope, name = loaded_module("multiprocessing.process"), _WORK_CALLED_IN.get(innermost.f_code.co_name)
    if innermost.f_globals is not scope or name is None:
        return False
    work = getattr(scope.get("_current_process"), name, None)
    return type(work.__func__ if type(work) is MethodType else work) is FunctionType  # compiled work has no frame


def _belongs_to_script(outermost: FrameType) -> bool:
    """Return whether the stack that starts at `outermost` shows that the script is still running.

    A greenlet's stack does not reach back to the script, so there the script counts as running until Python shuts down.
    """
    if outermost.f_code.co_name in _PROGRAM_STARTS:
        return True
    if "greenlet" not in sys.modules or outermost.f_code.co_name == "_shutdown":
        return False
    threading = loaded_module("threading")
    shutdown = threading.get("_shutdown")  # eventlet's is from a copy of the module
    scopes = (threading, shutdown.__globals__ if type(shutdown) is FunctionType else {})
    return not any(scope.get("_SHUTTING_DOWN") for scope in scopes)


def _needed_bytes(per_block: int) -> int:
    return _FIXED_BYTES + per_block * sys.getallocatedblocks()


def spare_bytes() -> float:
    """Return by how much this process can grow, and still have the memory for a snapshot."""
    headroom = headroom_of(os.getpid())
    return headroom.available_bytes - _needed_bytes(_BYTES_PER_BLOCK) if headroom else float("inf")


class _Abandoned(Exception):
    """The program is exiting."""


class SnapshotTaker:
    """Takes the scheduler's snapshots, on the main thread where it can, and skips those that memory is short for.

    `script_thread` is the main thread, if it runs a script whose end is the end of the program.
    """

    def __init__(self, folder: RunFolder, script_thread: int | None) -> None:
        _kept_alive.append(self)
        self._folder, self._script_thread = folder, script_thread
        self._due: list[Mapping[str, object]] = []  # whoever pops it takes the snapshot
        self._busy = allocate_lock()
        self._is_server = self.is_closed = False
        self._first_ending_loop: ref[object] | None = None
        atexit.register(setattr, self, "is_closed", True)  # for an exit with too little memory to call close()
        self.taken = 0
        self.began_at = 0.0  # of the last snapshot
        self.spare_bytes = float("inf")  # as `spare_bytes` gave it then

    def take(self, facts: Mapping[str, object], timeout_s: float, is_wanted: Callable[[], bool]) -> None:
        """Take one snapshot, with `facts` in its header. Call this on a helper thread.

        The main thread takes it between two bytecodes, where a signal handler would run. Then the heap holds still and
        a fork is safe, and no signal is taken from the program. A server that cannot fork must soon answer again, or
        its supervisor would end it. So there the helper walks the heap, and the server waits only for a moment.

        `timeout_s` is how long to wait for a main thread that could fork.
        """
        could_fork = forking.is_safe(is_alone=len(program_threads()) == 1, is_unasked=True)
        self._is_server = not could_fork and self._is_main_thread_serving()
        self._due.append(facts)
        if not self._is_server:
            _add_pending_call(_is_true, id(self))
            blocked_at = monotonic() + (timeout_s if could_fork else min(timeout_s, 0.5))
            while self._due and monotonic() < blocked_at and is_wanted():
                gc_postponer.wait(sleep, 0.01)
        self._take_if_due()  # it is asleep, or waiting in native code
        with self._busy:
            pass  # until the main thread has finished with it

    def close(self) -> None:
        """Stop taking snapshots, and wait until one that is in progress has let go.

        A walk within the process is abandoned, since a supervisor ends a worker that is slow to exit.
        """
        self.is_closed = True
        with self._busy:
            pass

    def take_last(self, facts: Mapping[str, object], may_pause: bool) -> None:
        """Take a snapshot on this thread as the program exits, if there is memory for it. Call `close` first.

        Without `may_pause`, it is taken only if a child can be forked for it.
        """
        can_fork = forking.is_safe(is_alone=len(program_threads()) == 1, is_unasked=True)
        with contextlib.suppress(Exception):  # the program must end as it would have
            if (can_fork or may_pause) and spare_bytes() > 0:
                path, options = self._folder.snapshot_path(self.taken), CaptureOptions(facts, is_scheduled=True)
                began_at = monotonic()
                capture_with(options._replace(is_last=True), path, fork=True, wait=False)
                self._folder.record(f"{timeline.PAUSED} {monotonic() - began_at:.3f}")

    def __bool__(self) -> bool:
        """Take the snapshot that is due. The pending call runs this on the main thread."""
        # A pending call of PyObject_IsTrue, unlike a ctypes callback, passes a KeyboardInterrupt on to the program.
        try:
            self._take_if_due()
        except MemoryError as error:  # the program must not get ours, at a line that asked for no memory
            try:
                is_programs = is_from_signal_handler(error)
            except MemoryError:
                is_programs = False
            if is_programs:
                raise
        return False

    def _take_if_due(self) -> None:
        if not self._due or self.is_closed or not self._busy.acquire(blocking=False):
            return
        try:
            if self._due:
                facts, self.began_at = self._due.pop(), monotonic()
                if self._is_program_running():
                    self._capture({**facts, "trigger": "exit"} if self._seems_to_end(facts) else facts)
        finally:
            self._busy.release()

    def _capture(self, facts: Mapping[str, object]) -> None:
        headroom, needed_bytes = headroom_of(os.getpid()), _needed_bytes(_BYTES_PER_BLOCK)
        self.spare_bytes = headroom.available_bytes - needed_bytes if headroom else float("inf")
        if headroom and headroom.available_bytes < needed_bytes:
            cause = (
                f"it needs about {needed_bytes / 1e6:,.0f} MB of memory, and the {headroom.kind} has "
                f"{headroom.available_bytes / 1e6:,.0f} MB left."
            )
            self._folder.skipped(cause, "memory")
            return
        can_afford_fork = not headroom or headroom.available_bytes >= _needed_bytes(_FORKED_BYTES_PER_BLOCK)
        try:
            longest_pause_s = _LONGEST_PAUSE_OF_SERVER_S if self._is_server else None
            options = CaptureOptions(
                facts, self._heartbeat, self._folder.failed, is_scheduled=True, longest_pause_s=longest_pause_s
            )
            capture_with(options, self._folder.snapshot_path(self.taken), fork=can_afford_fork, wait=False)
            self.taken += 1
            if not forking.has_walker():
                self._folder.record(f"{timeline.PAUSED} {monotonic() - self.began_at:.3f}")
        except _Abandoned:
            pass
        except Exception as error:
            if is_from_signal_handler(error):
                raise
            self._folder.failed(error)

    def _is_main_thread_serving(self) -> bool:
        frames, main = program_frames(), self._script_thread or main_thread().ident
        if main is not None and main in frames:
            return _is_serving(frames[main])
        return any(map(_is_serving, frames.values()))  # gevent and eventlet give it a greenlet's number

    def _seems_to_end(self, facts: Mapping[str, object]) -> bool:
        """Return whether asyncio.run() is ending the tasks that are left. With many leaked ones, that takes long.

        Only the first loop that is seen to end counts, since a program may call asyncio.run() for each piece of work.
        """
        if facts.get("trigger") == "interval" or (loop := _ending_loop(self._script_thread)) is None:
            return False
        self._first_ending_loop = self._first_ending_loop or ref(loop)
        return self._first_ending_loop() is loop

    def _heartbeat(self) -> None:
        if self.is_closed:
            raise _Abandoned

    def _is_program_running(self) -> bool:
        """Return whether the script, or another of the program's threads, is still running.

        After that, a snapshot would show the program's leak as freed.
        """
        if self._script_thread is None:
            return True
        frames = program_frames()
        stack = [frame for frame in stack_of(frames.pop(self._script_thread, None)) if not _is_scheduler_frame(frame)]
        if stack and _has_finished_its_work(stack, is_own=get_ident() == self._script_thread):
            return False
        return bool(frames) or (bool(stack) and _belongs_to_script(stack[0]))
