"""Finds the progress of a trainer that snapdiff followed, and the collector's time that its snapshots recorded."""

from __future__ import annotations

import contextlib
import dataclasses
import os

from snapdiff.analysis.timeline.slowdown import slowdown_of
from snapdiff.analysis.trend.timelines import judge_metric
from snapdiff.errors import SnapdiffError
from snapdiff.model.report import Report
from snapdiff.model.timeline import Progress, Series, Timeline
from snapdiff.readers import tensorboard, timeline_file
from snapdiff.storage import timeline as events

NO_OVERLAP = (
    "{} has too little progress at the times of the memory's readings to compare the two. Check that both are of one "
    "run, and that times without a zone are in this machine's."
)


def own_progress(timeline: Timeline) -> Progress | None:
    """Look beneath this folder for an event file that one of the timeline's processes has written."""
    if tensorboard.is_event_file(timeline.source):
        return tensorboard.progress_in(timeline.source)
    if not (memory := timeline.processes and timeline.totals[0].metrics.get("memory_bytes")):
        return None
    pids = {str(track.pid) for track in timeline.processes}
    with contextlib.suppress(OSError):
        for file in tensorboard.event_files(os.curdir):
            # PyTorch and TensorFlow end the name with the writer's pid and a number.
            is_ours = pids & {*os.path.basename(file).removesuffix(".v2").split(".")[-2:-1]}
            if is_ours and os.path.getmtime(file) >= memory.times_s[0] and (found := tensorboard.progress_in(file)):
                return dataclasses.replace(found, source=os.path.normpath(file))
    return None


def with_collector_time(timeline: Timeline) -> Timeline:
    """Add the collector's time from the snapshots beside a timeline, of the process in which it took the most."""
    if not timeline.processes or os.path.basename(timeline.source) != events.FILE_NAME:
        return timeline
    from snapdiff.readers.series import find_inputs  # a plain log needs none of that

    found = []
    with contextlib.suppress(SnapdiffError):
        for series in find_inputs([os.path.dirname(timeline.source) or os.curdir]).series:
            spent = {s.about.taken_at: s.about.metrics.collector_ns for s in series if s.about.taken_at}
            found.append(Series.of((time_s, ns / 1e9) for time_s, ns in spent.items() if ns is not None))
    if not (found := [series for series in found if len(series.values)]):
        return timeline
    metrics = timeline.totals[0].metrics | {"collector_s": max(found, key=lambda series: series.values[-1])}
    return dataclasses.replace(timeline, totals=[dataclasses.replace(timeline.totals[0], metrics=metrics)])


def with_slowdown(report: Report, folder: str, path: str | None) -> Report:
    """Add the slowdown to the report on a run. Progress that cannot be read costs only a warning."""
    try:
        timeline = timeline_file.read(os.path.join(folder, events.FILE_NAME))
        if path:
            from snapdiff.readers.progress import read_progress  # here, because it loads all the readers of logs

        progress = read_progress(path) if path else own_progress(timeline)
    except SnapdiffError as error:
        return dataclasses.replace(report, warnings=[*report.warnings, str(error)]) if path else report
    if progress is None or (fit := judge_metric(timeline.totals[0], "memory_bytes")) is None:
        return report
    timeline = with_collector_time(timeline)
    slowdown = slowdown_of(timeline, timeline.totals[0], fit, progress)
    warnings = [NO_OVERLAP.format(path)] if path and not slowdown else []
    return dataclasses.replace(report, slowdown=slowdown, warnings=[*report.warnings, *warnings])
