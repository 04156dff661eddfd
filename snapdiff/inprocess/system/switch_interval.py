"""Shortens how long a thread waits for the GIL before it asks for it, unless the program has chosen that itself."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable

USUAL_S = 0.005
SHORT_S = 0.001 if sys.platform == "win32" else 0.0001  # Windows waits whole milliseconds
# It is also how long the walk's turns are. Beside a thread that keeps the GIL in long calls, each one is costly.
WALK_S = 0.001

_wanted: dict[Hashable, float] = {}
_own_values = {USUAL_S}  # any other is the program's


def _apply() -> None:
    if round(sys.getswitchinterval(), 5) in _own_values:
        interval_s = min(list(_wanted.values()), default=USUAL_S)
        _own_values.add(interval_s)  # first, since a signal handler may raise after any call
        sys.setswitchinterval(interval_s)
        if not _wanted:
            _own_values.discard(SHORT_S)
            _own_values.discard(WALK_S)


def shorten_interval(user: Hashable, interval_s: float = SHORT_S) -> None:
    """Keep the switch interval at most this long until this user calls `restore_interval`."""
    _wanted[user] = interval_s
    _apply()


def adopt_interval() -> None:
    """Take over the short interval that `attach` has set to get its code in, so that it is restored like our own."""
    _own_values.add(SHORT_S)


def restore_interval(user: Hashable = None) -> None:
    _wanted.pop(user, None)
    _apply()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_wanted.clear)
    os.register_at_fork(after_in_child=restore_interval)
