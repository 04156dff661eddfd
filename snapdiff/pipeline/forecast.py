"""Gives the verdict on a timeline, in agreement with the snapshots of the same run."""

from __future__ import annotations

import contextlib
import dataclasses
import os
from collections.abc import Callable

from snapdiff.analysis.timeline.forecast import forecast_of
from snapdiff.errors import SnapdiffError
from snapdiff.model.config import Config
from snapdiff.model.timeline import Forecast, Progress, Timeline
from snapdiff.pipeline.progress import with_collector_time
from snapdiff.storage import timeline as events

_FROM_SNAPSHOTS = {
    "leak": "a leak, which the total of the process does not prove",
    "suspect": "growth that may be a leak, and nothing that surely is",
    "no-leak": "that what grows is bounded, has stopped or is too slight to matter",
}


def forecast_with_snapshots(
    timeline: Timeline, limit_bytes: int | None, find_config: Callable[[], Config], progress: Progress | None = None
) -> Forecast:
    """Return the forecast for a timeline. If `run` or `attach` took snapshots beside it, their verdict stands.

    Totals cannot tell a filling buffer from a leak, nor show a small leak in a large process, and snapshots can.
    """
    forecast = forecast_of(with_collector_time(timeline) if progress else timeline, limit_bytes, progress)
    folder = os.path.dirname(timeline.source) or os.curdir
    is_measured = any(event.kind == events.MEASURED for event in timeline.events)
    if not is_measured or os.path.basename(timeline.source) != events.FILE_NAME or forecast._is_of_whole_gpu:
        return forecast
    from snapdiff.pipeline.diff import Options, diff_named, thresholds_of  # a plain log needs none of that

    with contextlib.suppress(SnapdiffError):  # a damaged snapshot leaves the timeline's own verdict
        config = find_config()
        report = diff_named([folder], Options(thresholds_of(config), top=1, is_cached=True, config=config))
        if report.snapshots and report.is_conclusive and report.verdict != forecast.verdict:
            reason = f"The snapshots of this run show {_FROM_SNAPSHOTS[report.verdict]}. See: snapdiff diff {folder}"
            return dataclasses.replace(forecast, verdict=report.verdict, seconds_until_limit=None, notes=[reason])
    return forecast
