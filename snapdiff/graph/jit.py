"""Compiles kernels with numba. They do not check bounds, so readers validate every index first."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    try:
        return cast(Function, numba.njit(cache=True, nogil=True)(function))
    except RuntimeError:  # no folder to cache in
        return cast(Function, numba.njit(nogil=True)(function))
