"""Reads facts about a class without going through its metaclass."""

from __future__ import annotations

import ctypes
import gc
import re
import sys
from collections.abc import Callable
from typing import Any

from snapdiff.inprocess.interpreter.c_api import python_function

_IMMUTABLE = 1 << 8
HEAP_TYPE = 1 << 9
HAS_GC = 1 << 14
INLINE_VALUES = 1 << 2
MANAGED_WEAKREF = 1 << 3
MANAGED_DICT = 1 << 4
_DEALLOC_SLOT = 52


def getter(cls: type, name: str) -> Callable[[Any], Any]:
    """Return a function that reads attribute `name` through the descriptor of `cls`, so no subclass overrides it."""
    descriptor = next(namespace(base)[name] for base in mro(cls) if name in namespace(base))
    read: Callable[[Any], Any] = descriptor.__get__
    return read


flags: Callable[[type], int] = type.__dict__["__flags__"].__get__
basic_size: Callable[[type], int] = type.__dict__["__basicsize__"].__get__
item_size: Callable[[type], int] = type.__dict__["__itemsize__"].__get__
dict_offset: Callable[[type], int] = type.__dict__["__dictoffset__"].__get__
plain_name: Callable[[type], str] = type.__dict__["__name__"].__get__
qualified_name: Callable[[type], str] = type.__dict__["__qualname__"].__get__
_mro = type.__dict__["__mro__"].__get__
_module = type.__dict__["__module__"].__get__
_dict_proxy = type.__dict__["__dict__"].__get__
_get_slot = python_function("PyType_GetSlot", ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int)


def mro(cls: type) -> tuple[type, ...]:
    return _mro(cls) or (cls, object)  # None while a metaclass is still computing it


def derives(cls: type, base: type) -> bool:
    """Return whether `cls` is `base` or a subclass of it, without calling `__subclasscheck__`."""
    return id(base) in map(id, mro(cls))


def has_managed_dict(cls: type) -> bool:
    """Return whether an instance's dict, or its inline values, are found through the words before it."""
    return sys.version_info >= (3, 11) and bool(flags(cls) & MANAGED_DICT)


def namespace(cls: type) -> dict[str, Any]:
    """Return the real dict behind `cls.__dict__`."""
    found = gc.get_referents(_dict_proxy(cls))
    return found[0] if found else {}


def member(cls: type, name: str) -> Any:
    """Return the attribute `name` of a class or of a base as it is stored, or None."""
    return next((scope[name] for scope in map(namespace, mro(cls)) if name in scope), None)


def without_folders(name: str) -> str:
    """Return `name` without its folders. Some loaders name a module, or generated code, after an absolute path."""
    return re.sub(r"(?:[A-Za-z]:)?[/\\].*[/\\]", "", name) if "/" in name or "\\" in name else name


def module_name(cls: type) -> str:
    try:
        name = _module(cls)
    except AttributeError:
        return ""
    return name if type(name) is str else ""


def full_name(cls: type) -> str:
    """Return `module.QualifiedName`, or the qualified name alone for a built-in class."""
    module, name = without_folders(module_name(cls)), str.__str__(qualified_name(cls))
    return name if module in ("", "builtins") else f"{module}.{name}"


class _PythonClass:
    """An example of a class written in Python."""


_PYTHON_DEALLOC = _get_slot(id(_PythonClass), _DEALLOC_SLOT)


def is_written_in_python(cls: type) -> bool:
    is_mutable_heap_type = flags(cls) & (HEAP_TYPE | _IMMUTABLE) == HEAP_TYPE
    return is_mutable_heap_type and _get_slot(id(cls), _DEALLOC_SLOT) == _PYTHON_DEALLOC


def native_base(cls: type) -> type:
    """Return the C type that gives instances of `cls` their layout."""
    return next((base for base in mro(cls) if not is_written_in_python(base)), object)
