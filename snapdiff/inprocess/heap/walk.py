"""Describes every object of the heap to a writer, a batch of one type at a time."""

from __future__ import annotations

import sys
from _tracemalloc import is_tracing
from array import array
from collections.abc import Callable, Iterator, Mapping
from itertools import chain, repeat
from types import CodeType
from typing import Any

from snapdiff.inprocess.heap.allocation_stacks import AllocationStacks
from snapdiff.inprocess.heap.context import Context, Extension
from snapdiff.inprocess.heap.duplicate_buffers import DuplicateBuffers
from snapdiff.inprocess.heap.frontier import Frontier, tracked_objects
from snapdiff.inprocess.heap.recorder import Recorder
from snapdiff.inprocess.heap.roots import Roots
from snapdiff.inprocess.heap.shared_buffers import SharedBuffers
from snapdiff.inprocess.heap.type_handlers import TypeHandler, TypeHandlers
from snapdiff.storage.schema import IMMORTAL, Frame
from snapdiff.storage.writer import writing

_BATCH_BYTES = 1 << 20

FindExtensions = Callable[[Context], dict[int, Extension]]


def write_heap(
    path: str,
    draft: str,
    header: Mapping[str, object],
    alone: bool,
    heartbeat: Callable[[], object],
    find_extensions: FindExtensions,
) -> None:
    """Walk the heap into the file `draft`, and rename that to `path` when it is complete.

    `alone` promises that no other thread runs Python code meanwhile. `heartbeat` is called before each batch.
    """
    # Listed first, so that the list holds none of the walk's own objects.
    tracked = tracked_objects(with_tuples=alone)
    frontier = Frontier()
    frontier.add(tracked, map(id, tracked))
    del tracked
    with writing(path, draft) as writer:
        recorder = Recorder(writer)
        walk = _Walk(Context(recorder, SharedBuffers(recorder), DuplicateBuffers(recorder), frontier, alone))
        try:
            frames = walk.describe_objects(find_extensions, heartbeat)
            walk.count_references()
            walk.describe_buffers()
        finally:  # an exception's traceback must not keep the whole heap alive
            walk.batches.clear()
            frontier.clear()
        recorder.finish(header, frames)


def _by_weight(batch: list[Any], sizes: array[int]) -> Iterator[list[Any]]:
    """Split a batch of large containers, whose references would not fit in memory all at once."""
    start = weight = 0
    if sum(sizes) > _BATCH_BYTES:
        for end, size in enumerate(sizes):
            if weight + size > _BATCH_BYTES and end > start:
                yield batch[start:end]
                start, weight = end, 0
            weight += size
    yield batch[start:]


class _Walk:
    def __init__(self, context: Context) -> None:
        self._context, self._writer = context, context.recorder.writer
        self._stacks = AllocationStacks(context) if is_tracing() else None
        # Every object is kept until the end, so that no address is used twice.
        self.batches: list[list[Any]] = []

    def describe_objects(self, find_extensions: FindExtensions, heartbeat: Callable[[], object]) -> list[Frame]:
        """Write every object with its references, and return the table of allocation frames."""
        handlers = TypeHandlers(self._context, find_extensions(self._context))
        try:
            Roots(self._context).record()
            while batch := self._context.frontier.take():
                heartbeat()
                self._describe(batch, handlers.of_type(type(batch[0])))
        finally:
            handlers.close()
        heartbeat()
        self._context.duplicates.record()
        codes = chain.from_iterable(batch for batch in self.batches if type(batch[0]) is CodeType)
        return self._stacks.frames(codes) if self._stacks else []

    def _describe(self, batch: list[Any], handler: TypeHandler) -> None:
        write = self._writer.extend
        sizes = handler.sizes(batch)
        self.batches.append(batch)
        write("object_id", array("Q", map(id, batch)))
        write("object_type", array("I", (handler.type_number,)) * len(batch))
        write("object_size", sizes)
        if self._stacks:
            write("object_stack", self._stacks.of_batch(batch, sizes))
        for source, label, target in handler.inspect(batch):
            self._context.frontier.add((target,), (id(target),))
            self._context.recorder.link(id(source), id(target), label)
        for part in _by_weight(batch, sizes):
            degrees, labels, targets = handler.references(part)
            addresses = array("Q", map(id, targets))
            self._context.frontier.add(targets, addresses)
            write("object_degree", degrees)
            write("ref_target", addresses)
            write("ref_label", labels)

    def count_references(self) -> None:
        """Write each object's reference count, less the walk's own references.

        A count above the references in the file tells a reader that native code holds the object.
        """
        own = next(map(sys.getrefcount, [object()]))
        for batch in self.batches:
            counts = list(map(own.__rsub__, map(sys.getrefcount, batch)))
            if max(counts) >= IMMORTAL:
                counts = [min(count, IMMORTAL) for count in counts]
            self._writer.extend("object_refcount", counts)

    def describe_buffers(self) -> None:
        """Write each shared native buffer as an object."""
        write, count = self._writer.extend, 0
        for buffer in self._context.buffers.resolve():
            write("object_id", (buffer.id,))
            write("object_type", (buffer.type,))
            write("object_size", (buffer.size_bytes,))
            count += 1
        for column in ("object_degree", "object_refcount", *(["object_stack"] if self._stacks else [])):
            write(column, repeat(0, count))
