"""Reads a trainer's progress: the console of ML-Agents or Stable-Baselines3, event files, or a column of any log."""

from __future__ import annotations

import os
import re

from snapdiff.errors import SnapdiffError
from snapdiff.model.logs import AXES, PROGRESS
from snapdiff.model.timeline import Progress, Series
from snapdiff.readers import tensorboard
from snapdiff.readers.common.files import explained
from snapdiff.readers.memory_logs import content_of, read_log
from snapdiff.readers.memory_logs.log import Hints

# As in "[INFO] 3DBall. Step: 12000. Time Elapsed: 23.471 s. Mean Reward: 1.2", with or without its full stops.
_ML_AGENTS = re.compile(r"(?:([^\s\]]{1,200})[.:] )?Step: (\d{1,15})\.? +Time Elapsed: (\d{1,9}(?:\.\d+)?) s")
_STABLE_BASELINES = re.compile(r"\| +time_elapsed +\| (\d{1,9}) +\|\s+\| +total_timesteps +\| (\d{1,15}) ")
_MAY_HAVE_PROGRESS = re.compile(
    "(?i)step|epoch|episode|iter|update|batch|round|[fs]ps|frame|/s|per.s|throughput"
).search


def read_progress(path: str, hints: Hints = Hints()) -> Progress:  # noqa: B008
    """Read a file, or the newest event file with scalars beneath a folder."""
    if os.path.isdir(path) or tensorboard.is_event_file(path):
        with explained(path):
            files = tensorboard.event_files(path) if os.path.isdir(path) else [path]
            if found := next(filter(None, map(tensorboard.progress_in, files)), None):
                return found
        raise SnapdiffError(f"{path} has no TensorBoard scalars at two steps or more. Name the trainer's log instead.")
    content, written_at = content_of(path), os.path.getmtime(path) if os.path.exists(path) else None
    if isinstance(content, str) and (steps := _from_console(content)):
        return Progress(path, {"steps": steps}, "elapsed", written_at=written_at)
    if isinstance(content, bytes) or _MAY_HAVE_PROGRESS(content):  # or else the error would ask for memory
        log = read_log(path, content, hints)
        known = [column for column in log.columns[::-1] if column.kind in (*PROGRESS, "swap_bytes") and column.series]
        metrics = {column.kind: max(column.series.values(), key=lambda s: len(s.values)) for column in known}
        if metrics.keys() & {"steps_per_second", *AXES}:
            return Progress(path, metrics, log.clock, log.step, written_at)
    raise SnapdiffError(f"{path} has no progress over time. Give it a column of times, and one named 'step' or 'fps'.")


def _from_console(text: str) -> Series | None:
    by_behaviour: dict[str, list[tuple[float, float]]] = {}
    for line in text.splitlines():
        if "Time Elapsed" in line and (match := _ML_AGENTS.search(line[:1000])):
            by_behaviour.setdefault(match[1], []).append((float(match[3]), float(match[2])))
    by_behaviour[""] = [(float(time_s), float(step)) for time_s, step in _STABLE_BASELINES.findall(text)]
    readings = max(by_behaviour.values(), key=len)
    # A resumed run, appended to the same file, counts its time from 0 again.
    start = max((at for at in range(1, len(readings)) if readings[at][0] < readings[at - 1][0]), default=0)
    return Series.of(readings[start:]) if readings else None
