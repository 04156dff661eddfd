"""Prepares the folder of a run for recording, and cleans it up afterwards."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from pathlib import Path

from snapdiff.errors import SnapdiffError
from snapdiff.inprocess.scheduler.run_folder import FIRST_PROCESS_MARK
from snapdiff.inprocess.scheduler.settings import LEASE
from snapdiff.monitor.sampling.timeline_file import TimelineFile
from snapdiff.storage import timeline
from snapdiff.storage.schema import SUFFIX, V8_SUFFIX


def snapshots_in(folder: Path) -> list[Path]:
    """Return the snapshots of all processes in the folder of a run."""
    return [*folder.glob(f"*{SUFFIX}"), *folder.glob(f"process-*/*{SUFFIX}"), *folder.glob(f"process-*/*{V8_SUFFIX}")]


@contextlib.contextmanager
def recording(folder: Path) -> Iterator[TimelineFile]:
    """Prepare `folder`, hold its lease within the block, and yield its timeline file.

    Schedulers stop when the block ends. A run that never began to record leaves nothing behind.
    """
    path, is_new = folder / timeline.FILE_NAME, not folder.exists()
    if snapshots_in(folder):
        raise SnapdiffError(f"{folder} already holds snapshots. Choose another folder with --out, or empty this one.")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / FIRST_PROCESS_MARK).unlink(missing_ok=True)
        if path.exists() and not (folder / LEASE).exists():  # that of a run which took no snapshots
            path.rename(path.with_stem(f"{path.stem}-{path.stat().st_mtime_ns}"))
    except OSError as error:
        raise SnapdiffError(f"{folder} cannot be made: {error.strerror}. Choose another folder with --out.") from None
    file, has_failed = TimelineFile(path, is_sparse=True), False
    try:
        (folder / LEASE).touch()
        yield file
    except SnapdiffError:
        has_failed = True
        raise
    finally:
        file.close()
        drafts = [*folder.glob(f".*{SUFFIX}.*.part"), *folder.glob("process-*/.*.part")]
        with contextlib.suppress(OSError):
            for leftover in (folder / LEASE, folder / FIRST_PROCESS_MARK, *([path] if has_failed else drafts)):
                leftover.unlink(missing_ok=True)
            if has_failed and is_new:
                folder.rmdir()
