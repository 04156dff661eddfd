"""Reads the files of `tracemalloc.Snapshot.dump`, from Python 3.6 on. A trace is one block of memory."""

from __future__ import annotations

from operator import itemgetter
from typing import Any

import numpy as np

from snapdiff.graph.hashing import factorize
from snapdiff.model.notes import note
from snapdiff.model.snapshot import Snapshot, SnapshotInfo
from snapdiff.readers.common import pickles
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.common.limits import NAME_LENGTH
from snapdiff.readers.common.python_frames import place_of
from snapdiff.readers.common.reader import Reader, require
from snapdiff.storage.schema import Frame, Origin, Root, Trait, TypeInfo

_DOMAINS = {0: "memory block", 389047: "numpy array data"}
_TOOLS = ("tracemalloc", "pympler", "objgraph", "snapdiff", "coverage", "debugpy", "cProfile", "pstats")
_NOTE = "A tracemalloc dump has no types and no references, so no holder is named. snapdiff.capture() records both."


def _describe(path: str) -> SnapshotInfo:
    return SnapshotInfo(path, "tracemalloc", has_graph=False, has_ids=False, report_notes=(note("format", _NOTE),))


def _frame(filename: Any, line: Any) -> Frame:
    require(type(filename) is str and type(line) is int, "a frame is malformed")
    filename = filename[-NAME_LENGTH:]
    path, origin = place_of(filename)
    tool = path.partition("/")[0].removesuffix(".py") if origin != Origin.USER else ""
    return Frame(filename, line, "", int(origin), tool if tool in _TOOLS else "")


def _root(builder: Builder, frames: list[Frame]) -> tuple[int, Root]:
    """Return a stack's root label and kind: the user's innermost line, unless a profiler or an import allocated."""
    for frame in frames:
        if frame.tool or frame.file.startswith("<frozen importlib"):
            return builder.label(f"<{frame.tool or 'imports'}>"), Root.PROFILER
        if frame.origin == Origin.USER:
            return builder.label(f"{frame.file}:{frame.line}"), Root.USER
    return builder.label(f"{frames[0].file}:{frames[0].line}"), Root.LIBRARY


def _read(path: str) -> Snapshot:
    stand_ins = {f"tracemalloc.{name}": type(name, (), {}) for name in ("Snapshot", "_Traces")}
    dump, builder = pickles.load(path, stand_ins), Builder()
    with pickles.expecting_shape("a tracemalloc dump"):
        traces, limit = dump.traces._traces, int(dump.traceback_limit)
        domains, sizes = (np.fromiter(map(itemgetter(field), traces), np.int64) for field in (0, 1))
        # Equal tracebacks are mostly one object, which saves hashing them.
        traceback_of, firsts = factorize(np.fromiter(map(id, map(itemgetter(2), traces)), np.int64))
        tracebacks = [traces[first][2] for first in firsts.tolist()]
        frames = {pair: _frame(*pair) for pair in {pair for traceback in tracebacks for pair in traceback}}
        framed = ([frames[pair] for pair in traceback] or [_frame("<unknown>", 0)] for traceback in tracebacks)
        rows = [(builder.stack(stack), *_root(builder, stack)) for stack in framed]
    stacks, labels, kinds = np.array(rows, np.int32).reshape(-1, 3)[traceback_of].T
    places, firsts = factorize(domains)
    names = (_DOMAINS.get(domain, f"block of domain {domain}") for domain in domains[firsts].tolist())
    types = [builder.types[TypeInfo(name, traits=int(Trait.RECYCLED))] for name in names]
    builder.root(builder.add(np.arange(len(sizes)), np.array(types, np.int32)[places], sizes, stacks), labels, kinds)
    about = _describe(path)._replace(parts=(f"a traceback limit of {limit}",))
    return builder.finish(about, is_by_line=True)


def _recognises(start: bytes) -> bool:
    return " ".join(map(str, pickles.leading_values(start)[:2])).startswith("tracemalloc Snapshot")


READER = Reader(_recognises, _describe, _read)
