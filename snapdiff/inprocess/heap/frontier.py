"""The objects that the walk has seen, and those of them that it has yet to describe."""

from __future__ import annotations

import gc
from collections import defaultdict
from collections.abc import Iterable
from functools import partial
from itertools import chain, compress, repeat, starmap
from operator import is_not
from typing import Any, cast

from snapdiff.inprocess.interpreter.object_layout import WORD

_PAGE_BITS = 16
_IN_PAGE = (1 << _PAGE_BITS) - 1
_SLOT_BITS = 4 if WORD == 8 else 3  # no object is smaller than two words
_SEEN, _NAMESPACE = 1, 2
_BATCH = 4096


def tracked_objects(with_tuples: bool) -> list[Any]:
    """Return the objects that the garbage collector tracks.

    `tuple(generator)` fails in another thread if anyone else refers to its half-built tuple. Without `with_tuples`, the
    tuples are dropped within the one C call that lists them, and the walk finds the finished ones through referrers.
    """
    if with_tuples:
        return gc.get_objects()
    # One unpacking lists, filters and clears. The result is made after the listing, or it would contain itself.
    listed: list[Any] = []
    others = compress(listed, map(is_not, map(type, listed), repeat(tuple)))
    fill, clear = map(listed.extend, starmap(gc.get_objects, [()])), starmap(listed.clear, [()])
    _, found, _ = chain(fill, map(list, [others]), clear)
    return cast("list[Any]", found)


class PythonFrontier:
    """The walk's set of seen addresses, and its queue of objects to describe, grouped by type."""

    def __init__(self) -> None:
        # One byte for each possible address costs a tenth of what a set of addresses would.
        self._pages: defaultdict[int, bytearray] = defaultdict(partial(bytearray, 1 << (_PAGE_BITS - _SLOT_BITS)))
        self._waiting: defaultdict[int, list[Any]] = defaultdict(list)

    def add(self, objects: Iterable[Any]) -> None:
        """Queue those of the objects that have not been seen before."""
        pages, waiting = self._pages, self._waiting
        for obj in objects:
            address = id(obj)
            page = pages[address >> _PAGE_BITS]
            slot = (address & _IN_PAGE) >> _SLOT_BITS
            if not page[slot]:
                page[slot] = _SEEN
                waiting[id(type(obj))].append(obj)

    def add_namespace(self, scope: object) -> None:
        """Queue a dict, and note that its keys are attribute names."""
        address = id(scope)
        self.add((scope,))
        self._pages[address >> _PAGE_BITS][(address & _IN_PAGE) >> _SLOT_BITS] = _NAMESPACE

    def is_namespace(self, address: int) -> bool:
        return self._pages[address >> _PAGE_BITS][(address & _IN_PAGE) >> _SLOT_BITS] == _NAMESPACE

    def clear(self) -> None:
        self._waiting.clear()

    def take(self) -> list[Any]:
        """Remove and return a batch of queued objects of one type, or an empty list when none is left.

        Dicts come last, once their owners have said which of them are namespaces.
        """
        waiting = self._waiting
        if not waiting:
            return []
        key = next((key for key in reversed(waiting) if key != id(dict)), id(dict))
        batch = waiting[key][-_BATCH:]
        del waiting[key][-_BATCH:]
        if not waiting[key]:
            del waiting[key]
        return batch
