"""Starts snapdiff's own helper threads, and tells them from the program's."""

from __future__ import annotations

import _thread
import sys
from collections.abc import Callable
from types import FrameType

_own: set[int] = set()


def start_helper(work: Callable[[], object]) -> None:
    """The `threading` module does not learn of it, so the program neither lists it nor waits for it."""
    registered = _thread.allocate_lock()
    registered.acquire()

    def run() -> None:
        _own.add(_thread.get_ident())
        registered.release()
        try:
            work()
        finally:
            _own.discard(_thread.get_ident())

    _thread.start_new_thread(run, ())
    registered.acquire()


def program_frames() -> dict[int, FrameType]:
    """The innermost frame of each of the program's threads."""
    return {thread: frame for thread, frame in sys._current_frames().items() if thread not in _own}


def is_only_thread() -> bool:
    """Whether the caller is the only thread of the program that is running Python code."""
    return not sys._current_frames().keys() - _own - {_thread.get_ident()}
