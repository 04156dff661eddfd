"""Keeps automatic garbage collections off snapdiff's helper threads.

A collection runs on whichever thread allocates when one is due, and so do the finalizers of its garbage. Tk aborts the
process if that is not the thread that made the window. So while a helper is awake, the collector's count of new objects
is set far below zero. Unlike `gc.disable()`, that is no setting which the program may save or change meanwhile.
"""

from __future__ import annotations

import ctypes
import gc
import os
from collections.abc import Callable

from snapdiff.inprocess.interpreter.object_layout import KNOWN, WORD
from snapdiff.storage.original_os import get_ident

_FAR_BELOW = -100_000  # if it is never put back, collections still go on after so many allocations
_TRIES = 10  # another thread may allocate in between


def _find_count() -> ctypes.c_int | None:
    """Return the count of the youngest generation, or None if it is not where it is expected.

    The newest object links to the head of that generation's list, and the threshold and the count follow the head.
    """
    words = ctypes.cast(WORD, ctypes.POINTER(ctypes.c_size_t))  # element i is at address (i + 1) * WORD
    for _ in range(_TRIES * KNOWN):
        newest: list[object] = []
        links = id(newest) - 2 * WORD
        head = words[links // WORD - 1] & ~3  # no call follows before it is read, so no other thread can free it
        previous, figures = words[head // WORD] & ~3, words[head // WORD + 1]
        count, threshold = divmod(figures, 1 << 32)
        if previous == links and threshold == gc.get_threshold()[0] and abs(count - gc.get_count()[0]) <= _TRIES:
            return ctypes.c_int.from_address(head + 2 * WORD + ctypes.sizeof(ctypes.c_int))
    return None


class GcPostponer:
    """A helper calls `postpone` when it wakes, and `resume` before it waits. Neither makes a tracked object."""

    def __init__(self, helpers: set[int]) -> None:
        self._helpers, self._count = helpers, _find_count()
        self._awake: set[int] = set()
        self._saved = 0
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._awake.clear)
            os.register_at_fork(after_in_child=self.resume)

    def postpone(self) -> None:
        """Do nothing on a thread of the program."""
        if self._count is not None and get_ident() in self._helpers:
            self._awake.add(get_ident())
            if (count := self._count.value) >= 0:
                self._saved = count
            self._count.value = _FAR_BELOW

    def resume(self) -> None:
        """Put the count back, unless another helper is awake, or a collection has set it to 0."""
        self._awake.discard(get_ident())
        if not self._awake and self._count is not None and self._count.value < 0:
            self._count.value = self._saved

    def wait(self, blocking: Callable[[float], object], seconds: float) -> None:
        """Call a built-in that waits. The program's collections go on meanwhile."""
        self.resume()
        blocking(seconds)
        self.postpone()
