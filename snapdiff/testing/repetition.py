"""Runs something again and again, and says what it keeps each time. Standard library only.

Snapshots take seconds, and most tests keep nothing. So the allocator's own counts are read first, and only a test after
which they keep rising has snapshots taken. Another process analyses those, which leaves this one without numpy.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import subprocess
import sys
import tempfile
import time
import tracemalloc
from array import array
from collections.abc import Callable, Iterator, Sequence

from snapdiff.errors import SnapdiffError
from snapdiff.inprocess.capture import capture
from snapdiff.inprocess.sites import tracing
from snapdiff.inprocess.sites.sampler import EXACT
from snapdiff.inprocess.system.memory_stats import allocated_bytes
from snapdiff.model.config import Rule
from snapdiff.package_layout import PACKAGE_FOLDER

_FEWEST_RUNS, _MOST_RUNS = 3, 16
_QUIET_BYTES = 512  # per run; malloc's own caches move by about this much
_SCREEN_S, _INTERVAL_S = 20.0, 0.1
_MOST_RUNS_PER_INTERVAL = 10
_SNAPSHOTS = 4


def _collect_garbage() -> None:
    """Collect garbage, and clear the interpreter's cache of attribute lookups, which keeps their names alive."""
    gc.collect()
    (getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache)()


@contextlib.contextmanager
def _byte_counter() -> Iterator[Callable[[], int]]:
    """Yield a function that returns the bytes in use: the allocator's count if known, or else tracemalloc's."""
    if allocated_bytes() is not None:
        yield lambda: allocated_bytes() or 0
        return
    was_tracing = tracemalloc.is_tracing()
    tracemalloc.start()
    try:
        yield lambda: tracemalloc.get_traced_memory()[0]
    finally:
        if not was_tracing:
            tracemalloc.stop()


@contextlib.contextmanager
def _old_objects_frozen() -> Iterator[None]:
    """Freeze the existing objects within the block, so that a collection takes time for new objects alone."""
    is_programs = gc.get_freeze_count() > 1000
    gc.freeze()
    try:
        yield
    finally:
        if not is_programs:
            gc.unfreeze()


def _is_worth_snapshots(run: Callable[[], object]) -> bool:
    """Return whether the allocator's counts keep rising as `run` is repeated."""
    # Made first, so that filling them adds nothing.
    blocks, sizes = (array("q", [0] * (_MOST_RUNS + 1)) for _ in range(2))
    with _byte_counter() as count_bytes, _old_objects_frozen():
        deadline = time.monotonic() + _SCREEN_S
        for runs in range(_MOST_RUNS + 1):
            if runs:
                run()
            _collect_garbage()
            sizes[runs], blocks[runs] = count_bytes(), sys.getallocatedblocks()
            if runs >= _FEWEST_RUNS:
                # A growing buffer is enlarged only now and then, so bytes are judged over half of the runs.
                gains_blocks = blocks[runs] > blocks[runs - 1] > blocks[runs - 2]
                gains_bytes = sizes[runs] - sizes[max(runs // 2, 1)] > _QUIET_BYTES * (runs - max(runs // 2, 1))
                if not gains_blocks and not gains_bytes:
                    return False
                if time.monotonic() > deadline:
                    break
    return True


def _take_snapshots(
    run: Callable[[], object], folder: str, around: Callable[[], contextlib.AbstractContextManager[object]]
) -> int:
    """Take snapshots into `folder` with calls of `run` between them, and return the number of runs per interval."""
    with tracing.within_block(EXACT):
        began_at = time.monotonic()
        run()
        runs = max(min(int(_INTERVAL_S / max(time.monotonic() - began_at, 1e-6)), _MOST_RUNS_PER_INTERVAL), 2)
        for number in range(_SNAPSHOTS):
            for _ in range(runs if number else 0):
                run()
            _collect_garbage()
            with around():
                capture(os.path.join(folder, f"{number}.snapdiff"))
    return runs


def leaks_of(
    run: Callable[[], object],
    warm_up: int,
    project: str = "",
    noise: Sequence[Rule] = (),
    around_snapshots: Callable[[], contextlib.AbstractContextManager[object]] = contextlib.nullcontext,
) -> str | None:
    """Repeat `run`, and return the findings as text, or None if it does not leak.

    `project` is the folder in which to look for a configuration.
    """
    for _ in range(warm_up):
        run()
    if not _is_worth_snapshots(run):
        return None
    with tempfile.TemporaryDirectory(prefix="snapdiff-") as folder:
        runs = _take_snapshots(run, folder, around_snapshots)
        package_parent = os.path.dirname(PACKAGE_FOLDER)
        start = f"import sys; sys.path.append({package_parent!a}); from {__package__}.verdict import main; main()"
        command = [sys.executable, "-c", start, folder, str(runs), os.path.abspath(project), json.dumps(noise)]
        done = subprocess.run(
            command, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace"
        )
    if done.returncode:
        raise SnapdiffError((done.stderr.strip().splitlines() or ["The snapshots could not be analysed."])[-1])
    text: str | None = json.loads(done.stdout)
    return text
