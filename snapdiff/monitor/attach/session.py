"""Follows a process that is already running."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from pathlib import Path

import psutil

from snapdiff.inprocess.scheduler.settings import LEASE, Settings
from snapdiff.monitor.attach.injection import start_scheduler_in
from snapdiff.monitor.recording import recording
from snapdiff.monitor.sampling.loop import sampling_delays, until_interrupted
from snapdiff.monitor.sampling.sampler import Sample, Sampler
from snapdiff.monitor.sampling.windows_launchers import behind_launchers

_RENEW_S, _ATTACHING_S = 2, 60
_WALK_S = 60


def attach_with_snapshots(
    process: psutil.Process,
    settings: Settings,
    on_attached: Callable[[], object],
    on_sample: Callable[[Sample], object],
) -> None:
    """Start the scheduler in `process`, and record a timeline while it takes snapshots.

    This returns when the scheduler has taken its count and removed the lease, when the process ends, or on Ctrl+C.
    """
    folder, process = Path(settings.folder), behind_launchers(process)
    with recording(folder) as file:
        sampler = Sampler([process])
        with until_interrupted():
            os.utime(folder / LEASE, (time.time() + _ATTACHING_S,) * 2)
            start_scheduler_in(process, settings._replace(folder=os.path.abspath(folder), is_attached=True))
            on_attached()
            for pause_s in sampling_delays(file, sampler, settings.every_s, on_sample):
                try:
                    os.utime(folder / LEASE)
                except FileNotFoundError:
                    break
                if not sampler.follows(process.pid):
                    break
                time.sleep(min(pause_s, _RENEW_S))
        (folder / LEASE).unlink(missing_ok=True)
        sampler.wait_for_walkers(_WALK_S)
        # Wait for a walk within the process too, or the clean-up would delete its unfinished file.
        deadline = time.monotonic() + _WALK_S
        while any(folder.glob(".*.part")) and sampler.take() and time.monotonic() < deadline:
            time.sleep(0.1)
