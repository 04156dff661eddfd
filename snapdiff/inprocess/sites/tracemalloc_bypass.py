"""Lets allocations bypass tracemalloc for a while, without stopping it, which would erase its stacks."""

from __future__ import annotations

import contextlib
import ctypes
from _tracemalloc import is_tracing
from collections.abc import Iterator

from snapdiff.inprocess.interpreter import object_layout
from snapdiff.inprocess.interpreter.c_api import python_function

_RAW, _MEM, _OBJECT = range(3)


class _Allocator(ctypes.Structure):
    _fields_ = tuple((name, ctypes.c_void_p) for name in ("context", "malloc", "calloc", "realloc", "free"))


_get_allocator = python_function("PyMem_GetAllocator", None, ctypes.c_int, ctypes.c_void_p)
_set_allocator = python_function("PyMem_SetAllocator", None, ctypes.c_int, ctypes.c_void_p)


def _allocator(domain: int) -> _Allocator:
    allocator = _Allocator()
    _get_allocator(domain, ctypes.addressof(allocator))
    return allocator


def _tracemalloc_hooks() -> dict[int, _Allocator]:
    """Return the installed allocator hooks by domain, or nothing if they are not tracemalloc's.

    Those of tracemalloc each point into one struct of the three saved allocators.
    """
    if not (object_layout.KNOWN and is_tracing()):
        return {}
    mem, objects = map(_allocator, (_MEM, _OBJECT))
    if mem.context and objects.context == mem.context + 2 * ctypes.sizeof(_Allocator):
        return {_MEM: mem, _OBJECT: objects}
    return {}


def leave_raw_allocations_untraced() -> None:
    """Remove tracemalloc's hook from the raw allocator, which native threads use without the GIL.

    That makes it safe to stop tracing and to start again. Such a thread waits for the GIL inside the hook, and before
    3.12.9 it crashes if tracing has stopped by then. Objects are never allocated this way, so no site is lost.
    """
    hook = _allocator(_RAW)
    if (hooks := _tracemalloc_hooks()) and hook.context == hooks[_MEM].context + ctypes.sizeof(_Allocator):
        original = _Allocator.from_address(hook.context)
        if original.context in (None, hook.context):
            # The plain allocator ignores its context. With the hook's, a thread that reads half of each is unharmed.
            original.context = hook.context
            _set_allocator(_RAW, hook.context)


@contextlib.contextmanager
def allocations_untraced(frees_too: bool = False) -> Iterator[None]:
    """Hide the allocations within the block from tracemalloc.

    Unless `frees_too`, tracemalloc still sees frees, so that no stack outlives its memory. That is much slower.
    """
    bypassed = {}
    try:
        for domain, hook in _tracemalloc_hooks().items():
            original = _Allocator.from_address(hook.context)
            # An allocator that has no context of its own can be given the hook's.
            if not original.context and hook.malloc != original.malloc:
                free = original.free if frees_too else hook.free
                bypass = _Allocator(hook.context, original.malloc, original.calloc, original.realloc, free)
                bypassed[domain] = hook, bytes(bypass)
                _set_allocator(domain, ctypes.addressof(bypass))
        yield
    finally:
        for domain, (hook, installed) in bypassed.items():
            if bytes(_allocator(domain)) == installed:  # or else another thread has stopped tracing meanwhile
                _set_allocator(domain, ctypes.addressof(hook))
