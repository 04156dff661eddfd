"""Reads memory over time: snapdiff's own timelines, and logs that people and other tools keep.

`snapdiff_csv` reads our own format. `mprof`, `tables`, `command_output` and `free_text` each split one kind of log into
a `Log` of text, which `columns` interprets with the help of `headings`, `amounts` and `times`.
"""

from __future__ import annotations

import os
import unicodedata

from snapdiff.errors import SnapdiffError
from snapdiff.model.timeline import Timeline
from snapdiff.readers.common.files import explained, text_of, whole_text
from snapdiff.readers.memory_logs import command_output, free_text, mprof, snapdiff_csv, tables
from snapdiff.readers.memory_logs.columns import timeline_of
from snapdiff.readers.memory_logs.hints import Hints, Unclear
from snapdiff.storage import timeline


def read_timeline(path: str, hints: Hints = Hints()) -> Timeline:  # noqa: B008
    """Read a log of any known kind, or the timeline in a run's folder."""
    if os.path.isdir(path):
        path = os.path.join(path, timeline.FILE_NAME)
    with explained(path):
        data = whole_text(path)
    lines = unicodedata.normalize("NFKC", text_of(data)).replace("\0", "").splitlines()
    try:
        if lines and timeline.TITLE in lines[0]:
            return snapdiff_csv.read(path, lines, is_whole=data.endswith(b"\n"))
        log = mprof.read(lines) or tables.read(lines) or command_output.read(lines) or free_text.read(lines)
        return timeline_of(path, log, hints)
    except Unclear as doubt:
        raise SnapdiffError(f"{path} {doubt}") from None
