"""Walks the heap with the C library, and answers the questions that it asks on the way."""

from __future__ import annotations

from _tracemalloc import is_tracing
from array import array
from collections.abc import Callable, Iterable
from itertools import groupby
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.native_plans import plan_for
from snapdiff.inprocess.heap.sampled_stacks import SampledStacks
from snapdiff.inprocess.heap.traced_stacks import TracedStacks
from snapdiff.inprocess.heap.type_handlers import TypeHandlers
from snapdiff.inprocess.interpreter.c_api import python_function
from snapdiff.inprocess.native.library import core, words

# In the order of `ColumnName` in native/walk.h.
_COLUMNS = (
    *("object_id", "object_type", "object_size", "object_degree", "object_refcount", "object_stack"),
    *("object_birth", "ref_target", "ref_label"),
)
# The cache of attribute lookups keeps names alive, and no object refers to it. They would pass for lost objects. From
# 3.14 the walk finds them in the table of interned strings, and its own lookups would then free them.
_clear_type_cache = python_function("PyType_ClearCache", None)


class Labels(NamedTuple):
    """The labels that do not depend on the type. `Labels` in native/walk.h has the same fields."""

    of_class: int
    own_dict: int
    key: int
    item: int


class NativeFrontier:
    """The C library's set of seen objects."""

    def __init__(self, walk: int) -> None:
        self._walk = walk

    def add(self, objects: Iterable[Any]) -> None:
        listed = objects if type(objects) is list else list(objects)
        core.walk_add(self._walk, id(listed), False)

    def add_namespace(self, scope: object) -> None:
        listed = [scope]
        core.walk_add(self._walk, id(listed), True)

    def is_namespace(self, address: int) -> bool:
        return bool(core.walk_is_namespace(self._walk, address))


class _Driver:
    """The methods that the C library calls during a walk."""

    def __init__(self, walk: int, context: Context, handlers: TypeHandlers, heartbeat: Callable[[], object]) -> None:
        self._walk, self._context, self._handlers, self._heartbeat = walk, context, handlers, heartbeat
        self.samples: SampledStacks | None = None

    def plan_for(self, cls: type) -> bytes:
        self._context.frontier.add([cls])  # its address stands for it, so it must not be freed
        return plan_for(cls, self._handlers.of_type(cls), self._context.layout)

    def labels_for(self, is_namespace: int, keys: list[Any]) -> bytes:
        labels = self._handlers.dicts.named_labels(bool(is_namespace), keys)
        return b"" if labels is None else labels.tobytes()

    def describe(self, batch: list[Any]) -> None:
        self._heartbeat()
        handler = self._handlers.of_type(type(batch[0]))
        for rows in handler.describe(batch):
            columns = (rows.sizes, array("I", rows.degrees), rows.targets, rows.labels)
            core.walk_add_rows(self._walk, id(rows.objects), handler.type_number, *map(array.tobytes, columns))

    def inspect(self, batch: list[Any]) -> bool:
        return self._handlers.of_type(type(batch[0])).inspect(batch)

    def write(self, column: int, packed: bytes, count: int) -> None:
        self._heartbeat()
        self._context.recorder.writer.extend_packed(_COLUMNS[column], packed, count)

    def take_samples(self, stacks: bytes, used: int, stores: bytes, unclaimed: bytes, interned_bytes: int) -> None:
        if self.samples:
            self.samples.interned_bytes = interned_bytes
            self.samples.record(stacks, used, stores, unclaimed)


def begin_native_walk(alone: bool, is_still: bool, has_samples: bool) -> NativeWalk:
    """List the objects that the collector tracks, before the walk has any of its own.

    `is_still` promises that nothing but the walk runs in this process. `has_samples` says that the sampler is on.
    """
    if has_samples or is_still:
        _clear_type_cache()
    walk = core.walk_begin(not is_still, alone, id(tuple))
    if not walk:
        raise MemoryError
    return NativeWalk(walk, has_samples)


class NativeWalk:
    """One walk, which must be closed."""

    def __init__(self, walk: int, has_samples: bool) -> None:
        self._walk, self._has_samples = walk, has_samples
        self.frontier = NativeFrontier(walk)
        self._driver: _Driver | None = None

    def describe_objects(
        self, context: Context, handlers: TypeHandlers, heartbeat: Callable[[], object]
    ) -> SampledStacks | TracedStacks | None:
        """Write every object with its references, and with its stack if stacks are recorded."""
        recorder = context.recorder
        self._driver = driver = _Driver(self._walk, context, handlers, heartbeat)
        labels = Labels(recorder.attribute("__class__"), recorder.own_dict, *handlers.dicts.data_labels)
        core.walk_run(self._walk, id(driver), words(*labels))
        if self._has_samples:
            driver.samples = SampledStacks(context, handlers)
            headers, owned = array("Q", driver.samples.headers()), context.buffers.owned
            core.walk_match_samples(self._walk, headers.tobytes(), len(headers) // 2, owned.tobytes(), len(owned) // 3)
            return driver.samples
        if not is_tracing():
            return None
        stacks, row = TracedStacks(context), 0
        while objects := core.walk_objects(self._walk, row):
            heartbeat()
            row += len(objects)
            for _, alike in groupby(objects, lambda obj: id(type(obj))):
                batch = list(alike)
                stacks.record(batch, handlers.of_type(type(batch[0])))
        return stacks

    def count_references(self, context: Context) -> None:
        """Write each object's reference count, less the walk's own references."""
        core.walk_count_references(self._walk)
        core.walk_flush(self._walk)

    def close(self) -> None:
        walk, self._walk, self._driver = self._walk, 0, None
        if walk:
            core.walk_end(walk)
