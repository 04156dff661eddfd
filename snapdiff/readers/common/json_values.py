"""Checks the values in the JSON that snapdiff stores."""

from __future__ import annotations

import math
from typing import Any, get_args

from snapdiff.readers.common.reader import require
from snapdiff.storage.schema import Library, Trigger


def typed(value: Any, *kinds: type, optional: bool = False) -> Any:
    """Return a value from the file's JSON, after checking its type and, for a number, its range."""
    if value is None and optional:
        return None
    require(type(value) in kinds, "a field has the wrong type")
    require(type(value) not in (int, float) or (abs(value) < 1 << 62 and math.isfinite(value)), "a number is too large")
    return value


def trigger_of(value: Any) -> Trigger | None:
    """Return why a snapshot was taken, or None if that is not said, or is something that this version does not know."""
    return value if value in get_args(Trigger) else None


def libraries_of(rows: Any) -> tuple[tuple[str, Library], ...]:
    """Return the libraries in a list of [module, name, version]."""
    return tuple(
        (typed(module, str), Library(typed(name, str), typed(version, str, optional=True)))
        for module, name, version in typed(rows, list)
    )
