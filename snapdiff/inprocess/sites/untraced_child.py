"""Keeps tracemalloc from tracing the walk in a forked child, which would make the walk up to 70 times slower.

Stopping tracemalloc would erase the stacks that the walk reads. The program's own process is never touched.
"""

from __future__ import annotations

import ctypes
from _tracemalloc import is_tracing

from snapdiff.inprocess.interpreter.c_api import python_function

_MEM, _OBJECT = 1, 2
_Allocator = ctypes.c_size_t * 5  # a context, then malloc, calloc, realloc and free
_get_allocator = python_function("PyMem_GetAllocator", None, ctypes.c_int, ctypes.c_void_p)
_set_allocator = python_function("PyMem_SetAllocator", None, ctypes.c_int, ctypes.c_void_p)


def restore_allocators() -> None:
    """Put back the allocators that tracemalloc has saved, if its hooks are the ones in force."""
    if not (is_tracing() and _get_allocator and _set_allocator):
        return
    hooks = {_MEM: _Allocator(), _OBJECT: _Allocator()}
    for domain, hook in hooks.items():
        _get_allocator(domain, hook)
    # The context of each of tracemalloc's hooks points into one structure of three saved allocators.
    if hooks[_MEM][0] and hooks[_OBJECT][0] == hooks[_MEM][0] + 2 * ctypes.sizeof(_Allocator):
        for domain, hook in hooks.items():
            _set_allocator(domain, hook[0])
