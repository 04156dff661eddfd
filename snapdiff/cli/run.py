"""`snapdiff run`."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.diff import TOP, diff
from snapdiff.cli.options import AsReport, FailOnLeak, ReportFormat, Svg, Top, seconds
from snapdiff.format.schema import SUFFIX

_NO_REPORT_STATUS = 2


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="A command that starts Python.")],
    every: Annotated[str, typer.Option(metavar="TIME", help="The time between snapshots.")] = "30s",
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder for the snapshots; else a new one.")
    ] = None,
    form: AsReport = ReportFormat.text,
    svg: Svg = None,
    top: Top = TOP,
    fail_on_leak: FailOnLeak = False,
) -> None:
    """Run a Python program as it is, take snapshots, and print their diff when it ends or on Ctrl+C.

    Example: snapdiff run --every 10s -- python train.py
    """
    from snapdiff.record.launch import run_with_snapshots

    every_s, folder = seconds(every), out or Path(f"{time.strftime('snapdiff-%Y%m%d-%H%M%S')}-{os.getpid()}")
    if svg:
        output.check_destinations(svg)
    try:
        # The program's own output would spoil a report that another program is to read.
        status = run_with_snapshots(command, folder, every_s, keeps_stdout=form == ReportFormat.text)
    finally:
        if out is None:
            with contextlib.suppress(OSError):
                folder.rmdir()  # only if it is empty

    taken = len(list(folder.glob(f"*{SUFFIX}")))
    if taken < 2:
        output.tell(
            f"error: {command[0]} ended after {taken} of the 2 snapshots that a diff needs. Let it run longer or lower "
            f"--every from {every}, and check that it is itself Python, without -E, -I or -S: "
            "its children are not measured."
        )
        raise typer.Exit(status or _NO_REPORT_STATUS)
    output.tell(f"{taken} snapshots are in {folder}")
    diff([str(folder)], form, svg=svg, top=top, fail_on_leak=fail_on_leak and not status)
    raise typer.Exit(status)
