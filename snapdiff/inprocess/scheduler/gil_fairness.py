"""Sees to it that a helper thread gets the GIL.

A thread asks for the GIL only after it has waited a whole switch interval, and begins anew whenever the GIL is let go,
however briefly. So a loop that makes a quick system call every few milliseconds can shut it out for minutes.
"""

from __future__ import annotations

import sys
from time import monotonic

from snapdiff.inprocess.system.threads import program_frames
from snapdiff.storage.original_os import sleep

USUAL_S, SHORT_S = 0.005, 0.001 if sys.platform == "win32" else 0.0001  # Windows waits whole milliseconds
_LATE_S, _GRUDGE_S = 0.2, 10


def _set_interval(wanted_s: float) -> None:
    """One that the program has chosen stays."""
    if round(sys.getswitchinterval(), 5) == (USUAL_S if wanted_s == SHORT_S else SHORT_S):
        sys.setswitchinterval(wanted_s)


class Turns:
    def __init__(self) -> None:
        self._shut_out_at = -float("inf")

    def sleep(self, seconds: float) -> None:
        """The interval means nothing to a program with one thread. In any other, it is short after a long wait."""
        now = monotonic()
        _set_interval(SHORT_S if len(program_frames()) <= 1 or now - self._shut_out_at < _GRUDGE_S else USUAL_S)
        sleep(max(seconds, 0))
        if monotonic() - now > seconds + _LATE_S:
            self._shut_out_at = monotonic()

    def end(self) -> None:
        _set_interval(USUAL_S)
