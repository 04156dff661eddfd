"""Maps snapshots to their summaries, in order, with only a few in hand at a time."""

from __future__ import annotations

import dataclasses
import os
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from typing import TYPE_CHECKING

from snapdiff import __version__, readers
from snapdiff.analysis.series.summary import Summary, summarize
from snapdiff.errors import SnapdiffError
from snapdiff.graph.holders import HolderTree, holder_tree
from snapdiff.readers.series import Source

if TYPE_CHECKING:
    from snapdiff.pipeline.cache import Cache
    from snapdiff.pipeline.executors import Workers

# What summarising a file takes: an interpreter with numba, and a multiple of the file's size.
_WORKER_BYTES, _TIMES_PLAIN, _TIMES_COMPRESSED = 200_000_000, 4, 40


def summary_of_file(path: str, version: str) -> Summary:
    """Read and summarise one file. This runs in a worker, perhaps on another machine."""
    if version != __version__:
        raise SnapdiffError(f"A worker has snapdiff {__version__}, and this is {version}. Install the same on both.")
    if not os.path.exists(path):
        raise SnapdiffError(f"A worker cannot see {path}. Put the snapshots on storage that all workers share.")
    return summarize(holder_tree(readers.read(path)))


def _needed_bytes(path: str) -> int:
    try:
        with open(path, "rb") as file:
            is_compressed = file.read(2) in (b"PK", b"\x1f\x8b")
        return _WORKER_BYTES + os.path.getsize(path) * (_TIMES_COMPRESSED if is_compressed else _TIMES_PLAIN)
    except OSError:
        return 0


class Summaries:
    """Provides the summaries of `sources`, which must be asked for in order.

    Workers run ahead as far as their number and the budget allow.
    """

    def __init__(self, sources: Iterable[Source], cache: Cache | None, workers: Workers | None) -> None:
        self._cache, self._workers = cache, workers
        paths = (source.about.source for source in sources if source.is_whole_file)
        self._waiting = deque(path for path in paths if workers and not (cache and cache.has(path)))
        self._running: deque[tuple[str, int, Future[Summary]]] = deque()

    def of(self, source: Source) -> Summary:
        """Return the summary of the next source, from a worker or the cache, or else computed here."""
        path = source.about.source
        self._run_ahead()
        if not source.is_whole_file:
            return summarize(holder_tree(source.load()))
        if self._running and self._running[0][0] == path:
            summary = _result(path, self._running.popleft()[2].result)
            self._run_ahead()
        elif self._cache and (cached := self._cache.get(path)):
            return cached
        else:
            summary = summarize(holder_tree(source.load()))
        if self._cache:
            self._cache.put(path, summary)
        return summary

    def of_last(self, source: Source, tree: HolderTree) -> Summary:
        """Return the summary of the last source, which the caller has loaded. Cache it for a longer series."""
        if not self._cache or not source.is_whole_file or self._cache.has(source.about.source):
            return summarize(tree, with_members=False)
        self._cache.put(source.about.source, summary := summarize(tree))
        return summary

    def _run_ahead(self) -> None:
        while self._workers and self._waiting and len(self._running) < self._workers.jobs:
            needed_bytes = _needed_bytes(self._waiting[0])
            if self._running and sum(entry[1] for entry in self._running) + needed_bytes > self._workers.budget_bytes:
                return
            path = self._waiting.popleft()
            future = self._workers.executor.submit(summary_of_file, os.path.abspath(path), __version__)
            self._running.append((path, needed_bytes, future))


def _result(path: str, wait: Callable[[], Summary]) -> Summary:
    try:
        summary = wait()
    except SnapdiffError:
        raise
    except Exception as error:  # a worker was killed, or cannot import snapdiff
        raise SnapdiffError(
            f"A worker failed on {path}: {type(error).__name__}. Check that it has snapdiff and enough memory."
        ) from None
    return dataclasses.replace(summary, about=summary.about._replace(source=path))
