"""Counts the functions that atexit keeps, without those that snapdiff adds between snapshots."""

from __future__ import annotations

import atexit
from collections.abc import Callable

_own: list[None] = []


def register_own(function: Callable[[], object]) -> None:
    atexit.register(function)
    _own.append(None)


def exit_hook_count() -> int:
    return max(atexit._ncallbacks() - len(_own), 0)
