"""The loop that samples processes into a timeline file."""

from __future__ import annotations

import contextlib
import signal
import time
from collections.abc import Callable, Iterator

from snapdiff.monitor.sampling.sampler import Sample, Sampler
from snapdiff.monitor.sampling.timeline_file import TimelineFile
from snapdiff.storage import timeline

_SAMPLES_PER_SNAPSHOT = 4
_QUICKEST_S, _USUAL_S = 0.1, 1.0
_QUICK_AT_FIRST = 50  # the pause is at most this share of the time so far, so that a short run has enough readings
_COST_SHARE = 0.005  # of one core


def sample_into(file: TimelineFile, sampler: Sampler) -> Sample | None:
    """Write one sample and any out-of-memory kills to the timeline. Return the sample, or None if all have ended."""
    sample = sampler.take()
    if sample:
        file.add(sample)
    for pid in sampler.killed_for_memory():
        file.event(sampler.now_s(), pid, timeline.OOM_KILL)
    return sample


def sampling_delays(
    file: TimelineFile, sampler: Sampler, snapshots_every_s: float, on_sample: Callable[[Sample], object]
) -> Iterator[float]:
    """Take a sample and yield how long to wait for the next, again and again until no process is left."""
    began_at = time.monotonic()
    while True:
        cpu_s = time.thread_time()
        if not (sample := sample_into(file, sampler)):
            return
        on_sample(sample)
        wanted_s = min(
            _USUAL_S, snapshots_every_s / _SAMPLES_PER_SNAPSHOT, (time.monotonic() - began_at) / _QUICK_AT_FIRST
        )
        yield max(wanted_s, _QUICKEST_S, min((time.thread_time() - cpu_s) / _COST_SHARE, 10 * wanted_s))


@contextlib.contextmanager
def until_interrupted() -> Iterator[None]:
    """End the block quietly on Ctrl+C or SIGTERM, so that the report still follows."""
    previous = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with contextlib.suppress(KeyboardInterrupt):
            yield
    finally:
        signal.signal(signal.SIGTERM, previous)
