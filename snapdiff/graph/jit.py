"""Compiles kernels with numba. They do not check bounds, so readers validate every index first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def _compiled(function: Function, **options: object) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=True, **options)(function))
    except RuntimeError:  # no folder to cache in
        return cast(Function, numba.njit(nogil=True, **options)(function))


def kernel(function: Function) -> Function:
    return _compiled(function)


def lean_kernel(function: Function) -> Function:
    """For one that makes no array. It counts no references, which in a call with many arrays is most of the time."""
    return _compiled(function, _nrt=False, error_model="numpy", forceinline=True)
