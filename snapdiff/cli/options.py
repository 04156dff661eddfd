"""The options that several commands share."""

from __future__ import annotations

import os
import re
import time
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.errors import SnapdiffError
from snapdiff.model.units import parse_size

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}


class ReportFormat(str, Enum):
    text = "text"
    json = "json"
    csv = "csv"
    markdown = "markdown"


class AnswerFormat(str, Enum):
    text = "text"
    json = "json"


class Table(str, Enum):
    type = "type"
    site = "site"
    holder = "holder"


class Sites(str, Enum):
    sampled = "sampled"
    windows = "windows"  # another name for it
    always = "always"
    never = "never"


File = Annotated[str, typer.Argument(metavar="FILE", help="A snapshot.", show_default=False)]
FileOrFolder = Annotated[
    str, typer.Argument(metavar="FILE|DIR", help="A snapshot, or the folder of a run.", show_default=False)
]
Top = Annotated[int, typer.Option(min=0, metavar="N", help="Rows in each table; 0 for all.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result here instead of to stdout.")]
Svg = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the referrer graph.")]
Dot = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the referrer graph as Graphviz source.")]
AsReport = Annotated[ReportFormat, typer.Option("--format", help="The form of the report.")]
AsAnswer = Annotated[AnswerFormat, typer.Option("--format", help="The form of the answer.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Write a report to explore in a browser, offline.")]
ConfigFile = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="Read [tool.snapdiff] here; else in pyproject.toml.")
]
Chart = Annotated[Path | None, typer.Option("--svg", metavar="FILE", help="Draw a chart.")]
TrainerProgress = Annotated[
    str | None,
    typer.Option(
        "--progress", metavar="PATH", help="The trainer's log or TensorBoard folder, to compare its speed with memory."
    ),
]
FailOnLeak = Annotated[
    bool, typer.Option("--fail-on-leak", help="Exit with status 1 for a leak or a suspect that is not accepted.")
]
KeyFile = Annotated[
    Path | None, typer.Option("--key", metavar="FILE", help="The key; else the one in your settings folder.")
]


def seconds(text: str) -> float:
    """Parse a duration such as 500ms or 5m into seconds."""
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s|m|min|h|d|)", text.strip().lower())
    if match is None or not 0 < float(match[1]) < 1e6:
        raise SnapdiffError(f"{text} is not a length of time. Write it like 500ms, 30s, 5m or 1h.")
    return float(match[1]) * _SECONDS[match[2]]


def size_bytes(text: str) -> int:
    """Parse an amount of memory such as 16GB into bytes."""
    if not (parsed := parse_size(text)):
        raise SnapdiffError(f"{text} is not an amount of memory. Write it like 500MB or 16GB.")
    return parsed


def fresh_name() -> str:
    """Return a name, made of the time and the pid, for a recording that was given no --out."""
    return f"{time.strftime('snapdiff-%Y%m%d-%H%M%S')}-{os.getpid()}"
