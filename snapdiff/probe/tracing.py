"""Turns the recording of allocation sites on and off, and keeps it away from the probe's own allocations."""

from __future__ import annotations

import _tracemalloc
import contextlib
import ctypes
import time
from collections.abc import Iterator

from snapdiff.probe import layout
from snapdiff.probe.capi import python_function

_RAW, _MEM, _OBJECT = range(3)
_started_at: float | None = None


class _Allocator(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free"))


_get_allocator = python_function("PyMem_GetAllocator", None, ctypes.c_int, ctypes.c_void_p)
_set_allocator = python_function("PyMem_SetAllocator", None, ctypes.c_int, ctypes.c_void_p)


def start(frames: int = 40) -> None:
    """Record the stack of every allocation from here on, at most `frames` deep.

    This slows allocation several times over, so call it after the imports. If the program already runs
    tracemalloc, its stacks are used as they are.
    """
    global _started_at
    if not _tracemalloc.is_tracing():
        _tracemalloc.start(frames)
        _started_at = time.time()


def stop() -> None:
    """End what `start` began, and forget the stacks. Tracing that the program began itself goes on."""
    global _started_at
    if _started_at is not None:
        _tracemalloc.stop()
        _started_at = None


def started_at() -> float | None:
    """When snapdiff began the tracing that is on now."""
    return _started_at if _tracemalloc.is_tracing() else None


def _allocator(domain: int) -> _Allocator:
    allocator = _Allocator()
    _get_allocator(domain, ctypes.addressof(allocator))
    return allocator


def _tracemalloc_hooks() -> dict[int, _Allocator]:
    """The hooks in force, if they are tracemalloc's: each points into one struct of the three saved allocators."""
    if not (layout.KNOWN and _tracemalloc.is_tracing()):
        return {}
    raw, mem, objects = map(_allocator, (_RAW, _MEM, _OBJECT))
    size = ctypes.sizeof(_Allocator)
    if mem.context and raw.context == mem.context + size and objects.context == mem.context + 2 * size:
        return {_MEM: mem, _OBJECT: objects}
    return {}


@contextlib.contextmanager
def allocations_untraced() -> Iterator[None]:
    """Let allocations bypass tracemalloc, which would slow the walk tenfold. It still sees frees and keeps its stacks."""
    bypassed = {}
    try:
        for domain, hook in _tracemalloc_hooks().items():
            original = _Allocator.from_address(hook.context)
            if not original.context:  # it ignores its context, so it can be given the hook's
                bypass = _Allocator(hook.context, original.malloc, original.calloc, hook.realloc, hook.free)
                bypassed[domain] = hook, bytes(bypass)
                _set_allocator(domain, ctypes.addressof(bypass))
        yield
    finally:
        for domain, (hook, installed) in bypassed.items():
            if bytes(_allocator(domain)) == installed:  # or else another thread has stopped tracing meanwhile
                _set_allocator(domain, ctypes.addressof(hook))
