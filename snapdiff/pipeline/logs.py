"""Leads the file that `trend` is given through the right reader."""

from __future__ import annotations

import os

from snapdiff.analysis.timeline.columns import timeline_of
from snapdiff.model.timeline import Timeline
from snapdiff.readers import tensorboard, timeline_file
from snapdiff.readers.memory_logs import content_of, read_log
from snapdiff.readers.memory_logs.log import Hints
from snapdiff.storage import timeline


def read_timeline(path: str, hints: Hints = Hints(), column: str | None = None) -> Timeline:  # noqa: B008
    """Read a log of any known kind. In a folder, that is a run's timeline or else the newest event file."""
    if os.path.isdir(path):
        own = os.path.join(path, timeline.FILE_NAME)
        path = own if os.path.exists(own) else next(iter(tensorboard.event_files(path)), own)
    content = content_of(path)
    if isinstance(content, str) and timeline.TITLE in content[:100]:
        return timeline_file.parse(path, content)
    return timeline_of(read_log(path, content, hints), column, bool(hints.unit))
