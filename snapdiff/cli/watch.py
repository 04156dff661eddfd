"""`snapdiff watch` and `snapdiff trend`."""

from __future__ import annotations

import contextlib
import math
import os
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import AnswerFormat, AsAnswer, Chart, FailOnLeak, Out, fresh_name, seconds, size_bytes
from snapdiff.cli.presenting import LEAK_STATUS
from snapdiff.errors import SnapdiffError

if TYPE_CHECKING:
    from snapdiff.model.timeline import Outlook


class Dates(str, Enum):
    dmy = "dmy"
    mdy = "mdy"


class Decimal(str, Enum):
    point = "point"
    comma = "comma"


def watch(
    target: Annotated[str, typer.Argument(metavar="PID | NAME", help="Any process.", show_default=False)],
    every: Annotated[str, typer.Option(metavar="TIME", help="The time between readings.")] = "1s",
    duration: Annotated[str | None, typer.Option(metavar="TIME", help="Stop after this; else on Ctrl+C.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The CSV file to record in; else a new one.")] = None,
    form: AsAnswer = AnswerFormat.text,
    svg: Chart = None,
    fail_on_leak: FailOnLeak = False,
) -> None:
    """Follow the memory, CPU and GPU of a process and its children, and say whether it leaks.

    Example: snapdiff watch Unity.exe --duration 10m
    """
    from snapdiff.cli.live_view import live_view
    from snapdiff.record import watching
    from snapdiff.record.timeline_file import TimelineFile

    every_s, duration_s = seconds(every), seconds(duration) if duration else math.inf
    output.check_destinations(svg)
    roots = watching.processes_named(target)
    path = out or Path(f"{fresh_name()}.csv")
    with contextlib.closing(TimelineFile(path, is_sparse=False)) as file:
        pids = ", ".join(str(process.pid) for process in roots)
        output.tell(f"Watching {pids} with any children, and recording in {path}. Ctrl+C ends it.")
        with live_view() as show:
            watching.watch(roots, file, every_s, duration_s, show)
    output.warn(filter(None, [file.failure]))
    trend(str(path), form, svg=svg, fail_on_leak=fail_on_leak)


def trend(
    file: Annotated[str, typer.Argument(metavar="FILE", help="A timeline, or any log of memory.", show_default=False)],
    form: AsAnswer = AnswerFormat.text,
    out: Out = None,
    svg: Chart = None,
    limit: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The memory at which it dies, such as 16GB.")
    ] = None,
    column: Annotated[str | None, typer.Option(metavar="NAME", help="The column to judge.")] = None,
    unit: Annotated[
        str | None, typer.Option("--unit", metavar="UNIT", help="The unit of bare numbers, such as MB.")
    ] = None,
    dates: Annotated[Dates | None, typer.Option(help="Whether the day or the month comes first.")] = None,
    decimal: Annotated[Decimal | None, typer.Option(help="The mark before decimals.")] = None,
    fail_on_leak: FailOnLeak = False,
) -> None:
    """Say whether memory leaks, how fast, and when it will run out, from a timeline or a log.

    Example: snapdiff trend memory.csv --limit 16GB --svg memory.svg
    """
    from snapdiff.analysis.timelines.outlook import outlook_of
    from snapdiff.readers.timelines import read_timeline
    from snapdiff.readers.timelines.amounts import unit_bytes
    from snapdiff.readers.timelines.hints import Hints

    if unit and not unit_bytes(unit):
        raise SnapdiffError(f"--unit {unit} is not a unit of memory. Use B, kB, MB, GB, KiB, MiB or GiB.")
    output.check_destinations(out, svg)
    if os.path.exists(file) and any(path and path.exists() and path.samefile(file) for path in (out, svg)):
        raise SnapdiffError(f"{file} is the log, and would be overwritten. Choose another name for the output.")
    timeline = read_timeline(file, Hints(column, unit, dates and dates.value, decimal and decimal.value))
    outlook = outlook_of(timeline, size_bytes(limit) if limit else None)
    _present(outlook, form, out, svg)
    if fail_on_leak and outlook.verdict != "no-leak":
        raise typer.Exit(LEAK_STATUS)


def _present(outlook: Outlook, form: AnswerFormat, out: Path | None, svg: Path | None) -> None:
    from snapdiff.render.charts import outlook_chart
    from snapdiff.render.data import as_json
    from snapdiff.render.outlook_text import outlook_text

    output.warn(outlook.warnings)
    output.emit(as_json(outlook) if form == AnswerFormat.json else outlook_text(outlook, output.width(out)), out)
    if svg:
        output.save(svg, outlook_chart(outlook))
