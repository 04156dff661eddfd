"""Compiles kernels with numba. They do not check bounds, so readers validate every index first."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import pickle
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from llvmlite.binding import add_symbol  # type: ignore[import-untyped]
from numba.core.caching import FunctionCache, IndexDataCacheFile
from numba.core.runtime import _nrt_python

from snapdiff.graph.compile_status import has_compiled

Function = TypeVar("Function", bound=Callable[..., Any])


class _KernelUnpickler(pickle.Unpickler):
    """Loads a cached kernel without importing the modules of numba's own helpers, such as the one behind `np.empty`.

    numba imports them only for their globals, which compiled code never reads. That takes a tenth of a small diff.
    """

    def find_class(self, module: str, name: str) -> Any:
        found = super().find_class(module, name)
        if (module, name) != ("numba.core.environment", "_rebuild_env"):
            return found
        return lambda owner, *rest: found("numba" if owner.startswith("numba.") else owner, *rest)


class _SharedCacheFile(IndexDataCacheFile):  # type: ignore[misc]
    """A numba cache file that several processes can write at once.

    numba numbers its files as it goes, so two processes that compile at once can give two signatures one file. Here a
    file is named after what it holds. A race, like a full disk, then costs no more than compiling again.
    """

    def save(self, key: object, data: object) -> None:
        number = int(hashlib.sha256(repr((key, self._source_stamp, self._version)).encode()).hexdigest()[:12], 16)
        with contextlib.suppress(OSError):
            self._save_data(self._data_name(number), data)
            self._save_index({**self._load_index(), key: self._data_name(number)})

    def _load_data(self, name: str) -> object:
        with open(self._data_path(name), "rb") as file:
            return _KernelUnpickler(file).load()

    def load(self, key: object) -> object:
        try:
            data = super().load(key)
        except Exception:  # damaged, as by a power cut
            data = None
            with contextlib.suppress(OSError):
                self.flush()
        if data is None:
            has_compiled.set()
        return data


@functools.cache
def _link_allocator() -> None:
    """Tell LLVM where numba's allocator is.

    numba's own set-up also compiles its reference counting, which each cached kernel has a copy of. Running LLVM's
    optimiser and code generator for that takes 18 MB.
    """
    for name, address in _nrt_python.c_helpers.items():
        add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


class _QuickCache(FunctionCache):  # type: ignore[misc]
    """A numba cache that loads a kernel without importing the compiler.

    numba normally imports its whole compiler first, and SciPy too, which is a third of a small diff. A kernel that is
    compiled already needs only numba's allocator, as long as it does not call `hash()`.
    """

    def load_overload(self, signature: object, context: object) -> object:
        with contextlib.suppress(Exception):
            _link_allocator()
            return self._load_overload(signature, context)
        return super().load_overload(signature, context)


def _compiled(function: Function, **options: object) -> Function:
    try:
        dispatcher = numba.njit(cache=True, nogil=True, **options)(function)
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        has_compiled.set()
        return cast(Function, numba.njit(nogil=True, **options)(function))
    with contextlib.suppress(AttributeError):  # a numba that keeps its cache in another way
        dispatcher._cache._cache_file.__class__ = _SharedCacheFile
        dispatcher._cache.__class__ = _QuickCache
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Compile a function with numba, cached on disk and releasing the GIL."""
    return _compiled(function)


def lean_kernel(function: Function) -> Function:
    """Compile a kernel that allocates no array, without reference counting.

    In a call with many arrays, counting references takes most of the time.
    """
    return _compiled(function, _nrt=False, error_model="numpy", forceinline=True)
