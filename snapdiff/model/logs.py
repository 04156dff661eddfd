"""A log of another tool as columns of numbers, before any of them is chosen to be judged."""

from __future__ import annotations

from typing import NamedTuple

from snapdiff.model.timeline import Clock, Series

# The kinds of column. Others, such as "a peak", are named for the user to read.
IN_USE = ("private", "memory", "gpu")  # the likeliest to matter first
AXES = ("steps", "epochs")
PROGRESS = (*AXES, "steps_per_second", "collector_percent", "collector_s")
COUNTS = ("gpu_load_percent", "cpu_percent", "handles", "threads", *PROGRESS)  # all other kinds are read as bytes


class Column(NamedTuple):
    heading: str
    kind: str
    owner: str  # the process or run that the heading names, in a log that has columns for each
    is_of_gpu: bool
    has_unit: bool
    series: dict[str, Series]  # by the name of its process, GPU or container, or by "" if there is only one
    note: str = ""  # what was assumed in reading it
    fault: str = ""  # why it has no series, as the end of a sentence that begins with the file's name


class MemoryLog(NamedTuple):
    source: str
    columns: list[Column]
    clock: Clock
    step: str  # what it calls its unit of work, such as "epoch"
    warnings: list[str]
