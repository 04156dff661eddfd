"""Lets memray see `malloc` when it is called through ctypes.

memray hooks the tables by which libraries find one another's functions, and ctypes bypasses those. CPython's raw
allocator does nothing but call the same functions through such a table, so ctypes is pointed at that meanwhile.
"""

from __future__ import annotations

import ctypes
import gc
import os
import sys
from itertools import compress, repeat
from operator import is_
from typing import Any

from snapdiff.inprocess.heap.frontier import tracked_objects
from snapdiff.inprocess.interpreter.c_api import system_library
from snapdiff.inprocess.interpreter.object_layout import IS_FREE_THREADED

_FUNCTION_CLASS: Any = type(ctypes.CFUNCTYPE(None))
_STAND_INS = {name: f"PyMem_Raw{name.capitalize()}" for name in ("malloc", "calloc", "free")}


def _pointer(function: Any) -> ctypes.c_void_p:
    return ctypes.c_void_p.from_address(ctypes.addressof(function))


def _with_frozen(tracked: list[Any]) -> list[Any]:
    """Add what the modules lead to, if `gc.freeze()` has taken objects off the collector's list."""
    found: dict[int, Any] = {}
    level: list[Any] = [sys.modules] if gc.get_freeze_count() else []
    while level:
        found.update(zip(map(id, level), level, strict=True))
        referents = filter(gc.is_tracked, gc.get_referents(*level))
        level = list({id(obj): obj for obj in referents if id(obj) not in found}.values())
    return [*tracked, *found.values()]


class Redirection:
    """Points the existing ctypes functions for malloc, calloc and free at CPython's raw allocator, until `undo`."""

    def __init__(self) -> None:
        self._originals: list[tuple[Any, int | None]] = []
        if sys.flags.dev_mode or hasattr(sys, "gettotalrefcount") or "debug" in os.environ.get("PYTHONMALLOC", ""):
            return  # there, the raw allocator puts a header before each block
        if sys.version_info >= (3, 15) and (IS_FREE_THREADED or os.environ.get("PYTHONMALLOC") == "mimalloc"):
            return  # there, it is mimalloc, whose blocks libc cannot free
        libc = system_library("CDLL", None)
        ends = [(libc[name], ctypes.pythonapi[stand_in]) for name, stand_in in _STAND_INS.items()]
        stand_ins = {_pointer(real).value: _pointer(stand_in).value for real, stand_in in ends}
        objects = _with_frozen(tracked_objects(with_tuples=False))
        for function in compress(objects, map(is_, map(type, map(type, objects)), repeat(_FUNCTION_CLASS))):
            if (address := _pointer(function).value) in stand_ins:
                self._originals.append((function, address))
                _pointer(function).value = stand_ins[address]

    def undo(self) -> None:
        while self._originals:
            function, address = self._originals.pop()
            _pointer(function).value = address
