"""Deletes snapshots of a run, so that those that are left fit a budget and still span it evenly."""

from __future__ import annotations

import contextlib
import os
import re
from typing import NamedTuple

from snapdiff.storage.schema import SUFFIX, V8_FACTS_SUFFIX, V8_SUFFIX

MOST_PER_PROCESS = 100  # more add nothing to a trend, and make the report wait
FEWEST_PER_PROCESS = 4
_IS_OWN_FILE = re.compile(rf"(\d+)({re.escape(SUFFIX)}|{re.escape(V8_SUFFIX)})").fullmatch
_IS_OWN_FOLDER = re.compile(r"process-\d+(-\d+)?").fullmatch


class _File(NamedTuple):
    number: int
    path: str
    size_bytes: int
    written_at: float


def _series_in(folder: str) -> list[_File]:
    files = []
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if match := _IS_OWN_FILE(entry.name):
                with contextlib.suppress(OSError):  # another process is deleting snapshots too
                    files.append(_File(int(match[1]), entry.path, entry.stat().st_size, entry.stat().st_mtime))
    return sorted(files)


def _most_redundant(files: list[_File]) -> _File:
    """Return the snapshot whose deletion leaves the shortest gap in time, which is never the first or the last."""
    return files[min(range(1, len(files) - 1), key=lambda at: files[at + 1].written_at - files[at - 1].written_at)]


def enforce_disk_budget(folder: str, budget_bytes: int) -> None:
    """Delete snapshots from a run's folder until it fits `budget_bytes` and no process has too many.

    Each process keeps a few. If that is still too much, the snapshots of workers that have ended go, earliest first.
    """
    workers = {name: os.path.join(folder, name) for name in os.listdir(folder) if _IS_OWN_FOLDER(name)}
    series = {name: _series_in(path) for name, path in {"": folder, **workers}.items()}
    excess_bytes = sum(file.size_bytes for files in series.values() for file in files) - budget_bytes
    while True:
        longest = max(series.values(), key=len)
        if len(longest) > (FEWEST_PER_PROCESS if excess_bytes > 0 else MOST_PER_PROCESS):
            files, to_delete = longest, [_most_redundant(longest)]
        elif excess_bytes > 0 and (ended := _ended_first(series)):
            files, to_delete = ended, list(ended)
        else:
            return
        for file in to_delete:
            files.remove(file)
            excess_bytes -= file.size_bytes
            with contextlib.suppress(OSError):
                os.unlink(file.path)
                os.unlink(file.path + V8_FACTS_SUFFIX)  # only Node's have one


def _ended_first(series: dict[str, list[_File]]) -> list[_File] | None:
    """Return the snapshots of the worker that ended first, or None if none has ended.

    A worker counts as ended if another began after its last snapshot, and has a series of its own by now.
    """
    latest_start = max((files[0].written_at for files in series.values() if len(files) > 2), default=0)
    ended = [files for name, files in series.items() if name and files and files[-1].written_at < latest_start]
    return min(ended, key=lambda files: files[-1].written_at, default=None)
