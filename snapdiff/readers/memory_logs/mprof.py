"""Reads the files of `mprof run`: lines such as `MEM 12.5 1710450300.1`, in MiB and Unix seconds."""

from __future__ import annotations

import re
from collections import defaultdict

from snapdiff.readers.memory_logs.log import Log, Reading

_READING = re.compile(r"(?:MEM|CHLD (\d+)) (\d+\.?\d*) (\d{9,}\.?\d*)\s*").fullmatch


def read(lines: list[str]) -> Log | None:
    """Return the readings in the lines, or None if mprof did not write them."""
    columns: defaultdict[str, list[Reading]] = defaultdict(list)
    for number, line in enumerate(lines, 1):
        if match := _READING(line):
            heading = f"memory of child {match[1]} (MiB)" if match[1] else "resident memory (MiB)"
            columns[heading].append(Reading(number, match[3], match[2]))
    return Log(columns, "seconds", ",") if columns else None
