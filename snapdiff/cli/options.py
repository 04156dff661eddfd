"""The options that several commands share."""

from __future__ import annotations

import re
from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.errors import SnapdiffError

_SECONDS = {"ms": 0.001, "s": 1, "": 1, "m": 60, "min": 60, "h": 3600}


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


File = Annotated[str, typer.Argument(metavar="FILE", help="A snapshot.", show_default=False)]
Top = Annotated[int, typer.Option(min=0, metavar="N", help="Rows in each table; 0 for all.")]
Out = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the result here instead of to stdout.")]
Svg = Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the referrer graph.")]
Dot = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the referrer graph as Graphviz source.")]
AsReport = Annotated[ReportFormat, typer.Option("--format", help="The form of the report.")]
AsAnswer = Annotated[AnswerFormat, typer.Option("--format", help="The form of the answer.")]
FailOnLeak = Annotated[bool, typer.Option("--fail-on-leak", help="Exit with status 1 for a leak or a suspect.")]


def seconds(text: str) -> float:
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) ?(ms|s|m|min|h|)", text.strip().lower())
    if match is None or not 0 < float(match[1]) < 1e6:
        raise SnapdiffError(f"{text} is not a length of time. Write it like 500ms, 30s, 5m or 1h.")
    return float(match[1]) * _SECONDS[match[2]]
