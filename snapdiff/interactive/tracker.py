"""Takes a series of snapshots around a block of code."""

from __future__ import annotations

import contextlib
import os
import shutil
import tempfile
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from snapdiff.errors import SnapdiffError
from snapdiff.inprocess.capture import capture
from snapdiff.inprocess.sites import tracing
from snapdiff.storage.schema import SUFFIX

if TYPE_CHECKING:
    from snapdiff.report import Report


def _remove_if_own(folder: Path, pid: int) -> None:
    if os.getpid() == pid:  # and not a worker forked from it
        shutil.rmtree(folder, ignore_errors=True)


class Tracker:
    """The snapshots of one `track()` block, and the report on them."""

    def __init__(self, folder: str | os.PathLike[str] | None, fork: bool) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="snapdiff-") if folder is None else folder).absolute()
        if folder is None:
            weakref.finalize(self, _remove_if_own, self._folder, os.getpid())
        self._fork = fork
        self._paths: list[Path] = []
        self._on_entry = capture(self._folder / f".on-entry{SUFFIX}", fork=fork)
        self._report: Report | None = None

    def snapshot(self) -> Path:
        """Take the next snapshot, and return its path. Files that are already in the folder are left alone."""
        number = len(self._paths)
        while (path := self._folder / f"{number}{SUFFIX}").exists():
            number += 1
        self._paths.append(capture(path, fork=self._fork))
        self._report = None
        return path

    @property
    def report(self) -> Report:
        """The diff of the snapshots so far."""
        if not self._paths:
            raise SnapdiffError(
                "There is nothing to compare yet. Call tracker.snapshot(), or read this after the block."
            )
        if self._report is None:
            # numpy and numba stay out of the program until now.
            from snapdiff.pipeline.diff import Options, diff_named
            from snapdiff.report import Report

            paths = self._paths if len(self._paths) > 1 else [self._on_entry, *self._paths]
            with tracing.own_allocations_left_out():
                self._report = Report(**vars(diff_named(list(map(str, paths)), Options(with_treemap=True))))
        return self._report


@contextlib.contextmanager
def track(out: str | os.PathLike[str] | None = None, *, fork: bool = True) -> Iterator[Tracker]:
    """Record allocation sites within the block, and give a tracker with `snapshot()` and `report`.

    A single snapshot is compared with the state on entering the block, and with none, so is the state on leaving it.
    The files go to the folder `out`, or else to a temporary one that is removed with the tracker.
    """
    with tracing.within_block():
        tracker = Tracker(out, fork)
        yield tracker
        if not tracker._paths:
            tracker.snapshot()
