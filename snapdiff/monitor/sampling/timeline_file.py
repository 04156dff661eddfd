"""Appends samples to a timeline file, so that it is whole at every moment."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path

from snapdiff.errors import SnapdiffError
from snapdiff.monitor.sampling.sampler import Sample
from snapdiff.storage import timeline

_ROWS_PER_E_FOLD = 500  # in a sparse file, the time between rows is this share of the time so far
_TOTAL_CHANGE, _PROCESS_CHANGE = 0.02, 0.1

Row = dict[str, object]


class TimelineFile:
    """A new timeline file, open for appending.

    A sparse file has ever fewer rows for a process whose memory is steady, so that days of many workers stay small.
    """

    def __init__(self, path: Path, is_sparse: bool) -> None:
        self.path, self._is_sparse = path, is_sparse
        self.failure: str | None = None
        self._began_s: float | None = None
        self._written: dict[int | None, tuple[float, float]] = {}  # time and memory
        self._held_back: dict[int | None, Row] = {}
        try:
            self._file = timeline.open_to_append(str(path), os.O_CREAT | os.O_EXCL)
        except FileExistsError:
            raise SnapdiffError(
                f"{path} exists already, and would be overwritten. Choose another with --out."
            ) from None
        except OSError as error:
            raise SnapdiffError(f"{path} cannot be written: {error.strerror}. Choose another with --out.") from None
        try:
            os.write(self._file, timeline.HEADING.encode())
        except OSError as error:  # nothing could be recorded, so stop before the program is started
            os.close(self._file)
            path.unlink()
            raise SnapdiffError(
                f"{path} cannot be written: {error.strerror}. Free some space, or choose another place with --out."
            ) from None

    def add(self, sample: Sample) -> None:
        """Append a sample's rows. A sparse file holds back those that show little change."""
        self._began_s = self._began_s or sample.time_s
        rows: list[Row] = [{"name": timeline.TOTAL, "limit_kind": sample.limit_kind, **sample.total}]
        rows += [{"pid": p.pid, "parent": p.parent, "name": p.name, **p.metrics} for p in sample.processes]
        pids = [None, *(process.pid for process in sample.processes)]
        memories = [
            metrics.get("memory_bytes", 0) for metrics in (sample.total, *(p.metrics for p in sample.processes))
        ]
        due = [self._held_back.pop(pid) for pid in self._held_back.keys() - pids]
        for pid, memory_bytes, row in zip(pids, memories, rows, strict=True):
            last_s, last_bytes = self._written.get(pid, (0, 0))
            has_moved = abs(memory_bytes - last_bytes) > (_PROCESS_CHANGE if pid else _TOTAL_CHANGE) * last_bytes
            is_stale = sample.time_s - last_s >= (sample.time_s - self._began_s) / _ROWS_PER_E_FOLD
            earlier = self._held_back.pop(pid, None)
            if has_moved or is_stale or not self._is_sparse:
                due += [earlier] if earlier and has_moved else []  # or else a jump would look like a slope
                due.append({"time": sample.time_s, **row})
                self._written[pid] = sample.time_s, memory_bytes
            else:
                self._held_back[pid] = {"time": sample.time_s, **row}
        self._write("".join(map(timeline.row_text, due)))

    def event(self, time_s: float, pid: int, event: str, cells: Mapping[str, object] | None = None) -> None:
        """Append a row for an event, such as a process's exit."""
        self._write(timeline.row_text({"time": time_s, "pid": pid, "event": event, **(cells or {})}))

    def close(self) -> None:
        self._write("".join(map(timeline.row_text, self._held_back.values())))
        os.close(self._file)

    def _write(self, text: str) -> None:
        """Append text, and keep any error in `failure`: a full disk must not end the watch, let alone the program."""
        try:
            os.write(self._file, text.encode())
        except OSError as error:
            self.failure = f"{self.path} lacks some readings: {error.strerror}."
