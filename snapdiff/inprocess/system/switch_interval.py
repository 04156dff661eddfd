"""Shortens how long a thread waits for the GIL before it asks for it, unless the program has chosen that itself."""

from __future__ import annotations

import os
import sys
from collections.abc import Hashable

USUAL_S = 0.005
SHORT_S = 0.001 if sys.platform == "win32" else 0.0001  # Windows waits whole milliseconds

_users: set[Hashable] = set()
_is_shortened = False


def _interval_s() -> float:
    return round(sys.getswitchinterval(), 5)


def shorten_interval(user: Hashable) -> None:
    """Keep the switch interval short until this user and all others have called `restore_interval`."""
    global _is_shortened
    _users.add(user)
    if _interval_s() == USUAL_S:
        _is_shortened = True  # first, since a signal handler may raise after any call
        sys.setswitchinterval(SHORT_S)


def adopt_interval() -> None:
    """Take over the short interval that `attach` has set to get its code in, so that it is restored like our own."""
    global _is_shortened
    _is_shortened = True


def restore_interval(user: Hashable = None) -> None:
    global _is_shortened
    _users.discard(user)
    if _is_shortened and not _users:
        if _interval_s() == SHORT_S:
            sys.setswitchinterval(USUAL_S)
        _is_shortened = False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_users.clear)
    os.register_at_fork(after_in_child=restore_interval)
