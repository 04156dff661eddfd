"""Forks through the C library, in a way that the program cannot notice. native/fork.c says how."""

from __future__ import annotations

import _imp
import gc
import os
import sys

from snapdiff.inprocess.native.library import core, words

_LISTS = 3  # of hooks: before a fork, after it in the parent, and after it in the child
ALL_CHILDREN = 0x40000000  # __WALL, without which waitpid does not see such a child


def _find_hook_lists() -> bytes | None:
    """Return the addresses of the interpreter's lists of at-fork hooks, which live as long as it does."""
    if not core or sys.platform != "linux":
        return None
    marker = bytearray().clear
    os.register_at_fork(before=marker, after_in_parent=marker, after_in_child=marker)
    found = [id(referrer) for referrer in gc.get_referrers(marker) if type(referrer) is list]
    return words(*found) if len(found) == _LISTS else None  # gc.freeze() hides them


_hook_lists = _find_hook_lists()
is_available = _hook_lists is not None


def fork() -> int:
    """Fork as `os.fork` does. All signals must be blocked."""
    _imp.acquire_lock()  # the fork would wait for it, and let other threads run while the hooks are hidden
    try:
        pid: int = core.fork_walker(_hook_lists)
    finally:
        _imp.release_lock()
    if pid < 0:
        raise OSError(-pid, os.strerror(-pid))
    return pid
