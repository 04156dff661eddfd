"""Hides snapdiff's tracing windows from a program that uses tracemalloc itself.

The program's own `start` closes the window first, so the end of a window never stops the program's trace.
"""

from __future__ import annotations

import _tracemalloc
import sys
from _tracemalloc import is_tracing, start, stop
from collections.abc import Callable

from snapdiff.inprocess.sites import tracing


def _start(*frames: int) -> None:
    tracing.close_window()
    start(*frames)


def _stop() -> None:
    if not tracing.is_window():
        stop()


def _is_tracing() -> bool:
    return is_tracing() and not tracing.is_window()


def _put(**functions: Callable[..., object]) -> None:
    for module in filter(None, (_tracemalloc, sys.modules.get("tracemalloc"))):
        vars(module).update(functions)


def hide_windows() -> None:
    """Replace tracemalloc's `start`, `stop` and `is_tracing` with versions that ignore snapdiff's windows."""
    _put(start=_start, stop=_stop, is_tracing=_is_tracing)


def restore() -> None:
    """Put tracemalloc's own functions back."""
    _put(start=start, stop=stop, is_tracing=is_tracing)
