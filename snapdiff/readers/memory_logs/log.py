"""A log as text that has been taken apart, before any of it is interpreted."""

from __future__ import annotations

from dataclasses import dataclass, field
from itertools import pairwise
from typing import NamedTuple


class Reading(NamedTuple):
    """One value in a log, with its time, both still as text."""

    line: int
    time: str
    value: str
    group: str = ""  # which GPU or process it is of, in a log of several


@dataclass
class Log:
    """The readings of a log, by column."""

    columns: dict[str, list[Reading]]  # by heading
    time_heading: str = ""
    delimiter: str = ""
    warnings: list[str] = field(default_factory=list)  # each continues a sentence that begins with the file's name


def is_interleaved(names: list[str]) -> bool:
    """Return whether a few names take turns, as those of several processes or GPUs do."""
    changes = sum(before != after for before, after in pairwise(names))
    return 1 < len(set(names)) <= len(names) / 2 and changes >= len(names) / 2
