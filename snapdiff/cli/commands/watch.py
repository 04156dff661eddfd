"""The `watch` command."""

from __future__ import annotations

import contextlib
import math
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.commands.trend import trend
from snapdiff.cli.options import AnswerFormat, AsAnswer, Chart, FailOnLeak, TrainerProgress, fresh_name, seconds
from snapdiff.errors import SnapdiffError


def watch(
    target: Annotated[str, typer.Argument(metavar="PID | NAME", help="Any process.", show_default=False)],
    every: Annotated[str, typer.Option(metavar="TIME", help="The time between readings.")] = "1s",
    duration: Annotated[str | None, typer.Option(metavar="TIME", help="Stop after this; else on Ctrl+C.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="The CSV file to record in; else a new one.")] = None,
    form: AsAnswer = AnswerFormat.text,
    svg: Chart = None,
    progress: TrainerProgress = None,
    fail_on_leak: FailOnLeak = False,
) -> None:
    """Follow the memory, CPU and GPU of a process and its children, and say whether it leaks.

    Example: snapdiff watch Unity.exe --duration 10m
    """
    from snapdiff.cli.live_view import live_view
    from snapdiff.monitor.sampling.timeline_file import TimelineFile
    from snapdiff.monitor.watch import processes_named, watch_processes

    every_s, duration_s = seconds(every), seconds(duration) if duration else math.inf
    output.check_destinations(svg)
    if progress and not Path(progress).exists():
        raise SnapdiffError(f"{progress} does not exist. Give --progress the log that the trainer is writing.")
    roots = processes_named(target)
    path = out or Path(f"{fresh_name()}.csv")
    with contextlib.closing(TimelineFile(path, is_sparse=False)) as file:
        pids = ", ".join(str(process.pid) for process in roots)
        output.tell(f"Watching {pids} with any children, and recording in {path}. Ctrl+C ends it.")
        with live_view() as show:
            watch_processes(roots, file, every_s, duration_s, show)
    output.warn(filter(None, [file.failure]))
    trend(str(path), form, svg=svg, progress=progress, fail_on_leak=fail_on_leak)
