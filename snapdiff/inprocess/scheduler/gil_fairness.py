"""Makes sure that a helper thread gets the GIL, by shortening the switch interval.

A thread asks for the GIL only after it has waited a whole switch interval, and begins anew whenever the GIL is let go,
however briefly. So a loop that makes a quick system call every few milliseconds can shut it out for minutes.
"""

from __future__ import annotations

import sys
from time import monotonic

from snapdiff.inprocess.system.threads import program_frames
from snapdiff.storage.original_os import sleep

USUAL_S, SHORT_S = 0.005, 0.001 if sys.platform == "win32" else 0.0001  # Windows waits whole milliseconds
_LATE_S, _STAY_SHORT_S = 0.2, 10


def _set_interval(wanted_s: float) -> None:
    """Set the switch interval, unless the program has chosen one of its own."""
    if round(sys.getswitchinterval(), 5) == (USUAL_S if wanted_s == SHORT_S else SHORT_S):
        sys.setswitchinterval(wanted_s)


class FairSleeper:
    """Puts a helper thread to sleep so that it gets the GIL promptly when it wakes."""

    def __init__(self) -> None:
        self._starved_at = -float("inf")

    def sleep(self, seconds: float) -> None:
        """Sleep, with a short switch interval where that is harmless or needed.

        It is harmless in a program with one thread. In any other, it is used for a while after a late wake-up.
        """
        now = monotonic()
        _set_interval(SHORT_S if len(program_frames()) <= 1 or now - self._starved_at < _STAY_SHORT_S else USUAL_S)
        sleep(max(seconds, 0))
        if monotonic() - now > seconds + _LATE_S:
            self._starved_at = monotonic()

    def end(self) -> None:
        """Restore the usual switch interval."""
        _set_interval(USUAL_S)
