"""A log as text that has been taken apart, before any of it is interpreted."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import NamedTuple

MOST = 0.6  # the share of a log's lines or cells that shows what they all are


class Reading(NamedTuple):
    """One value in a log, with its time, both still as text."""

    line: int
    time: str
    value: str
    series: str = ""  # which GPU, process or container it is of, in a log of several


@dataclass
class Log:
    columns: dict[str, list[Reading]] = field(default_factory=dict)  # by heading
    time_heading: str = ""
    delimiter: str = ""
    units: dict[str, str] = field(default_factory=dict)  # by heading, where the tool prints none
    warnings: list[str] = field(default_factory=list)  # each continues a sentence that begins with the file's name

    def add(self, heading: str, reading: Reading) -> None:
        if reading.value != "-1":  # as Performance Monitor writes for a process that has gone
            self.columns.setdefault(heading, []).append(reading)
        if limit := re.search(r"(?:/|of) ?(\d[\d.,]* ?[A-Za-z]+)\Z", reading.value):  # as in "2 GB / 16 GB"
            self.columns.setdefault(f"limit of {heading}", []).append(reading._replace(value=limit[1]))


class Hints(NamedTuple):
    """The values of --unit, --dates and --decimal."""

    unit: str | None = None
    dates: str | None = None  # "dmy" or "mdy"
    decimal: str | None = None  # "point" or "comma"


class Unclear(Exception):
    """The log cannot be read without guessing. The message continues a sentence that begins with the file's name."""


def wrong(line: int, text: str, fault: str, remedy: str = "Correct it, or delete the line") -> Unclear:
    return Unclear(f"has {text!r} on line {line}, {fault}. {remedy}.")
