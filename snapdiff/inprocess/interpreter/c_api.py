"""Calls into the interpreter's C API and the system's libraries."""

from __future__ import annotations

import ctypes
import functools
from typing import Any


@functools.cache
def python_function(name: str, result: Any, *arguments: Any) -> Any:
    """Return the C API function `name`, or None where this interpreter does not export it."""
    # `ctypes.pythonapi.name` is shared with the program, whose own `argtypes` must stay as they are.
    try:
        return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))
    except AttributeError:
        return None


@functools.cache
def system_library(loader: str, name: str | None) -> Any:
    """Return a shared library, loaded through the ctypes class named `loader`.

    It is loaded only once, because each loading makes classes that only the garbage collector frees.
    """
    return getattr(ctypes, loader)(name)
