"""Walks the heap in Python, a batch of one type at a time.

It runs where the C library is missing, and the native walk is tested against it.
"""

from __future__ import annotations

import sys
from _tracemalloc import is_tracing
from array import array
from collections.abc import Callable
from typing import Any

from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.frontier import PythonFrontier, tracked_objects
from snapdiff.inprocess.heap.traced_stacks import TracedStacks
from snapdiff.inprocess.heap.type_handlers import TypeHandlers
from snapdiff.storage.schema import IMMORTAL


def begin_python_walk(alone: bool) -> PythonWalk:
    """List the objects that the collector tracks, before the walk has any of its own."""
    return PythonWalk(tracked_objects(with_tuples=alone))


class PythonWalk:
    """One walk, which must be closed."""

    def __init__(self, tracked: list[Any]) -> None:
        self.frontier = PythonFrontier()
        self.frontier.add(tracked)
        # Every object is kept until the end, so that no address is used twice.
        self._batches: list[list[Any]] = []

    def describe_objects(
        self, context: Context, handlers: TypeHandlers, heartbeat: Callable[[], object]
    ) -> TracedStacks | None:
        """Write every object with its references, and with its stack if stacks are recorded."""
        write, stacks = context.recorder.writer.extend, TracedStacks(context) if is_tracing() else None
        while batch := self.frontier.take():
            heartbeat()
            handler = handlers.of_type(type(batch[0]))
            self._batches.append(batch)
            for rows in handler.describe(batch):
                write("object_id", array("Q", map(id, rows.objects)))
                write("object_type", array("I", (handler.type_number,)) * len(rows.objects))
                write("object_size", rows.sizes)
                write("object_degree", rows.degrees)
                write("ref_target", rows.targets)
                write("ref_label", rows.labels)
            if stacks:
                stacks.record(batch, handler)
        return stacks

    def count_references(self, context: Context) -> None:
        """Write each object's reference count, less the walk's own references."""
        own = next(map(sys.getrefcount, [object()]))
        for batch in self._batches:
            counts = list(map(own.__rsub__, map(sys.getrefcount, batch)))
            if max(counts) >= IMMORTAL:
                counts = [min(count, IMMORTAL) for count in counts]
            context.recorder.writer.extend("object_refcount", counts)

    def close(self) -> None:
        self._batches.clear()
        self.frontier.clear()
