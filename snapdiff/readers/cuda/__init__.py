"""Reads the pickles of `torch.cuda.memory._dump_snapshot`. An object is a block that the allocator has handed out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from snapdiff.model.arrays import Ints
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.query_results import Gpu
from snapdiff.model.snapshot import Loader, Snapshot, SnapshotInfo
from snapdiff.model.stacks import site_text
from snapdiff.model.units import plural
from snapdiff.readers.common import pickles
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.common.reader import Reader
from snapdiff.readers.cuda import notes
from snapdiff.readers.cuda.allocator import Allocator, Block
from snapdiff.readers.cuda.history import History
from snapdiff.readers.cuda.stacks import UNKNOWN, StackTable
from snapdiff.storage.schema import Root, TypeInfo

_TOP_KEYS = ("segments", "device_traces", "allocator_settings", "external_annotations")
_NO_GRAPH = (
    "A CUDA snapshot has no references, so no holder is named. snapdiff.capture() records what holds each tensor."
)
_NO_LOOP = (
    "The trace does not repeat a step of a loop often enough to show growth, so this is the final state alone. "
    "Record at least four steps."
)


def _recognises(start: bytes) -> bool:
    values = pickles.leading_values(start)
    return bool(values) and (values[0] in _TOP_KEYS or ("address" in values[:40] and "total_size" in values[:40]))


def _describe(path: str) -> SnapshotInfo:
    return SnapshotInfo(path, "pytorch-cuda", has_graph=False, gpu_in_process=True)


class _Dump:
    def __init__(self, path: str) -> None:
        data, self._stacks = pickles.load(path), StackTable()
        with pickles.expecting_shape("a CUDA snapshot"):
            self._data = data = {"segments": data} if type(data) is list else data
            pickles.require_distinct(segment["blocks"] for segment in data["segments"])
            pickles.require_distinct(data.get("device_traces", []))
            self._allocator = allocator = Allocator(data["segments"], self._stacks)
            self._history = history = History(data.get("device_traces", []), allocator, self._stacks)
            expands = allocator.is_expandable
            found = [notes.out_of_memory(failure, history, self._stacks, expands) for failure in history.failures[-1:]]
            found += [notes.usage(device, allocator.totals(device), expands) for device in allocator.devices]
            self._addresses = np.array([block.address for block in allocator.blocks], np.int64)
        self._about = _describe(path)._replace(gpu=allocator.totals(), report_notes=(*found, note("format", _NO_GRAPH)))

    def final_state(self, *more_notes: ReportNote) -> Snapshot:
        about = self._about._replace(report_notes=(*more_notes, *self._about.report_notes))
        return self._snapshot(about, self._allocator.blocks, self._addresses)

    def read_series(self) -> list[Loader]:
        if not self._history.blocks or len(self._history.events) < 2:
            return []
        with pickles.expecting_shape("a CUDA snapshot"):
            points, steps = self._history.loop_points(self._data.get("external_annotations", []))
        if len(points) < 2:
            return [partial(self.final_state, note("input", _NO_LOOP))] * 2
        return [partial(self._state_at, time, steps) for time in points]

    def _state_at(self, time: int, steps: int) -> Snapshot:
        live = self._history.live_at(time)
        blocks = [self._history.blocks[number] for number in live.tolist()]
        time_us = self._history.events[time - 1][1].get("time_us")
        about = self._about._replace(
            taken_at=time_us / 1e6 if type(time_us) is int and 0 < time_us < 1 << 62 else None,
            is_exact=True,
            gpu=Gpu(self._history.reserved_at(time), None, sum(block.size_bytes for block in blocks)),
            report_notes=(
                note("input", f"The trace was replayed to like points of its loop, {plural(steps, 'step')} apart."),
                *self._about.report_notes,
            ),
        )
        return self._snapshot(about, blocks, live)

    def _snapshot(self, about: SnapshotInfo, blocks: Sequence[Block], ids: Ints) -> Snapshot:
        builder, used = Builder(), {block.stack for block in blocks}
        stacks = {number: builder.stack(self._stacks[number]) if used != {UNKNOWN} else 0 for number in sorted(used)}
        sites = {number: site_text(self._stacks.site(number)) for number in used}
        types = [builder.types[TypeInfo(f"cuda:{block.device} block", "gpu")] for block in blocks]
        objects = builder.add(ids, types, [block.size_bytes for block in blocks], [stacks[b.stack] for b in blocks])
        builder.root(objects, [builder.label(sites[block.stack]) for block in blocks], Root.USER)
        return builder.finish(about)


READER = Reader(_recognises, _describe, lambda path: _Dump(path).final_state(), lambda path: _Dump(path).read_series())
