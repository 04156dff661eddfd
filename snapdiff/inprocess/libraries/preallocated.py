"""Recognises a list or an array of objects that was made at its full size, and is being filled from its start."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import repeat
from operator import is_not

from snapdiff.inprocess.heap.recorder import Recorder
from snapdiff.storage.schema import Inference

PLACEHOLDERS = frozenset((id(None), id(0)))  # as in [None] * capacity and numpy.zeros(capacity, object)


def record_capacity(recorder: Recorder, container: object, items: Iterable[object], last: object) -> None:
    """Record the container's length as its capacity, if all its items from some point on are one placeholder."""
    if id(last) in PLACEHOLDERS:
        is_filled = bytes(map(is_not, items, repeat(last)))
        if 0 < (filled := is_filled.count(1)) == is_filled.find(0) < len(is_filled) - 1:
            recorder.bound(id(container), len(is_filled), filled, Inference.EMPTY_SLOTS)
