"""Reads the repeated output of `free`, `ps`, `pidstat` or `top`: a heading and its rows, among other lines."""

from __future__ import annotations

import re

from snapdiff.readers.memory_logs.amounts import AMOUNT
from snapdiff.readers.memory_logs.log import Log, Reading
from snapdiff.readers.memory_logs.times import split_off_time

_HEADINGS = {"RSS": "RSS (KiB)", "RES": "RES (KiB)", "used": "used"}


def read(lines: list[str]) -> Log | None:
    """Return the readings in the lines, or None if they are not such output."""
    log = Log({})
    heading: list[str] = []
    latest = ""
    for number, line in enumerate(lines, 1):
        is_row = bool(heading and re.match(r"\s*(\d+\s|Mem:)", line))  # a time further on is its CPU time
        time, rest = ("", line) if is_row else split_off_time(line, allows_spans=False)
        words, latest = rest.split(), time or latest
        if len(words) > 2 and not _HEADINGS.keys().isdisjoint(words) and not re.search(r"\d", rest):
            heading = words
        elif heading and latest and not line.startswith(("Swap", "Average")):
            cells = dict(zip(heading, words[words[:1] == ["Mem:"] :], strict=False))
            name = next(name for name in _HEADINGS if name in heading)
            if len(cells) == len(set(heading)) and AMOUNT.fullmatch(cells[name]) and cells.get("PID", "0").isdecimal():
                group = f"pid {cells['PID']}" if "PID" in cells else ""
                log.columns.setdefault(_HEADINGS[name], []).append(Reading(number, latest, cells[name], group))
    return log if log.columns else None
