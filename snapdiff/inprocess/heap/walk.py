"""Describes the whole heap to a writer: its roots, its objects, and the buffers and lost objects beside them."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, cast

from snapdiff.inprocess.heap.context import Context, Extension
from snapdiff.inprocess.heap.duplicate_buffers import DuplicateBuffers
from snapdiff.inprocess.heap.interpreter_lists import name_fork_hooks
from snapdiff.inprocess.heap.line_names import line_names
from snapdiff.inprocess.heap.native_walk import NativeWalk, begin_native_walk
from snapdiff.inprocess.heap.python_walk import PythonWalk, begin_python_walk
from snapdiff.inprocess.heap.recorder import Recorder
from snapdiff.inprocess.heap.roots import Roots
from snapdiff.inprocess.heap.sampled_stacks import SampledStacks
from snapdiff.inprocess.heap.shared_buffers import SharedBuffers
from snapdiff.inprocess.heap.type_handlers import TypeHandlers
from snapdiff.inprocess.native.library import core
from snapdiff.storage.writer import Writer, writing

FindExtensions = Callable[[Context], dict[int, Extension]]


class WalkOptions(NamedTuple):
    alone: bool  # no other thread runs Python code meanwhile
    is_still: bool  # and nothing else changes the heap, so that the objects need not be kept alive
    has_samples: bool
    heartbeat: Callable[[], object]  # called now and then, and may raise to end the walk
    find_extensions: FindExtensions
    later_facts: Callable[[], Mapping[str, object]]  # for the header; called after the walk, which must not see them


def write_heap(path: str, draft: str, header: Mapping[str, object], options: WalkOptions) -> None:
    """Walk the heap into the file `draft`, and rename that to `path` when it is complete."""
    if options.is_still and core:
        # Such a walk fails in this way too if an object is freed after all, as by a cache that the walk's code uses.
        with contextlib.suppress(MemoryError):
            return _walk(path, draft, header, options)
    return _walk(path, draft, header, options._replace(is_still=False))


def _walk(path: str, draft: str, header: Mapping[str, object], options: WalkOptions) -> None:
    alone, is_still, has_samples, *_ = options
    try:
        walk = begin_native_walk(alone, is_still, has_samples) if core else begin_python_walk(alone)
        try:
            with writing(path, draft) as writer:
                _write(walk, Recorder(writer), header, options)
        finally:  # an exception's traceback must not keep the whole heap alive
            walk.close()
    finally:  # a signal handler may raise before the inner block begins, or within its `close`
        if core:
            core.walk_end_abandoned()


def _write(
    walk: NativeWalk | PythonWalk, recorder: Recorder, header: Mapping[str, object], options: WalkOptions
) -> None:
    context = Context(recorder, SharedBuffers(recorder), DuplicateBuffers(recorder), walk.frontier, options.alone)
    handlers = TypeHandlers(context, options.find_extensions(context), bool(header.get("has_values")))
    try:
        Roots(context).record()
        name_fork_hooks(recorder)
        stacks = walk.describe_objects(context, handlers, options.heartbeat)
        handlers.finish()
    finally:
        handlers.close()
    options.heartbeat()
    context.duplicates.record()
    frames = stacks.frames() if stacks else []
    code_names = sorted({name for _, code in context.users_code for name in code.co_names})
    native_sites = stacks.native_sites if isinstance(stacks, SampledStacks) else []
    named = [*frames, *(frame for total in native_sites for frame in total.stack)]
    header = {**header, "line_names": line_names(context.users_code, named), "code_names": code_names}
    context.users_code.clear()
    # A count above the references in the file tells a reader that native code holds the object.
    walk.count_references(context)
    _write_leaves(recorder.writer, context.buffers.resolve(), stacks is not None)
    if isinstance(stacks, SampledStacks):
        _write_leaves(recorder.writer, stacks.lost, True)
        figures = {**cast("dict[str, int]", header.get("figures", {})), "interned_bytes": stacks.interned_bytes}
        header = {**header, "native_sites": native_sites, "figures": figures}
    recorder.finish({**header, **context.origins.libraries(), **options.later_facts()}, frames)


def _write_leaves(writer: Writer, rows: Iterable[tuple[int, int, int, int]], has_stacks: bool) -> None:
    """Write objects that refer to nothing, from their id, type, size and stack."""
    columns = ("object_id", "object_type", "object_size", "object_stack")[: 3 + has_stacks]
    for row in rows:
        for column, value in (*zip(columns, row, strict=False), ("object_degree", 0), ("object_refcount", 0)):
            writer.extend(column, (value,))
