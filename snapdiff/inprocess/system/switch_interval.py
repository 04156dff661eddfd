"""Shortens how long a thread waits for the GIL before it asks for it, unless the program has chosen that itself."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable
from sys import getswitchinterval, setswitchinterval  # a test of the program's may replace them later

USUAL_S = 0.005
# The odd microseconds tell these from a program's own choice. Python rounds neither when it stores them.
WALK_S = 0.001003  # beside a thread that keeps the GIL in long calls, each of the walk's turns is costly
SHORT_S = WALK_S if sys.platform == "win32" else 0.000101  # Windows waits whole milliseconds
_MOST_TRIES = 3

_wanted: dict[Hashable, float] = {}


def _apply() -> None:
    """Set the shortest interval that is wanted. It is checked again, since another thread may be doing the same."""
    for _ in range(_MOST_TRIES):
        current_s, wanted_s = round(getswitchinterval(), 6), min(list(_wanted.values()), default=USUAL_S)
        if current_s == wanted_s or current_s not in (USUAL_S, WALK_S, SHORT_S):
            return
        setswitchinterval(wanted_s)


def shorten_interval(user: Hashable, interval_s: float = SHORT_S) -> None:
    """Keep the switch interval at most this long until this user calls `restore_interval`."""
    _wanted[user] = interval_s
    _apply()


def restore_interval(user: Hashable = None) -> None:
    _wanted.pop(user, None)
    _apply()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_wanted.clear)
    os.register_at_fork(after_in_child=restore_interval)
