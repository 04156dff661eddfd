"""Turns the recording of allocation sites on and off."""

from __future__ import annotations

import _tracemalloc
import contextlib
import sys
import time
from typing import Any

from snapdiff.probe.bypass import allocations_untraced
from snapdiff.probe.origins import is_library_package
from snapdiff.probe.tracer_cost import cost

_importlib: Any = sys.modules["_frozen_importlib"]
_ImportLock: Any = _importlib._ModuleLockManager
_started_at: float | None = None


class _UntracedImport(_ImportLock):  # type: ignore[misc]
    """Keeps a library's late imports untraced: making a torch optimizer would otherwise take over a minute.

    Python holds this lock for exactly as long as it imports a module, and it adds no frame to the module's stack.
    """

    def __init__(self, name: str) -> None:
        super().__init__(name)
        self._bypass = (
            allocations_untraced() if is_library_package(name.partition(".")[0]) else contextlib.nullcontext()
        )

    def __enter__(self) -> None:
        super().__enter__()
        self._bypass.__enter__()

    def __exit__(self, *error: object) -> None:
        try:
            self._bypass.__exit__(None, None, None)
        finally:
            super().__exit__(*error)


def start(frames: int = 25) -> None:
    """Record the stack of every allocation from here on, at most `frames` deep.

    This slows allocation several times over. If the program already runs tracemalloc, its stacks are used as they are.
    """
    global _started_at
    if not _tracemalloc.is_tracing():
        cost.begin()
        _tracemalloc.start(frames)
        _started_at = time.time()
        _importlib._ModuleLockManager = _UntracedImport


def stop() -> None:
    """End what `start` began, and forget the stacks. Tracing that the program began itself goes on."""
    global _started_at
    if _started_at is not None:
        _importlib._ModuleLockManager = _ImportLock
        _tracemalloc.stop()
        _started_at = None


def started_at() -> float | None:
    """When snapdiff began the tracing that is on now."""
    return _started_at if _tracemalloc.is_tracing() else None
