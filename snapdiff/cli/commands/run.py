"""The `run` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import (
    AsReport,
    ConfigFile,
    FailOnLeak,
    Html,
    ReportFormat,
    Sites,
    Svg,
    Top,
    TrainerProgress,
)
from snapdiff.cli.presenting import NO_VERDICT_STATUS, TOP, Outputs
from snapdiff.cli.recording import DISK, Disk, Every, Folder, Native, Values, When, report_on, settings_of
from snapdiff.errors import SnapdiffError


def run(
    command: Annotated[list[str], typer.Argument(metavar="-- COMMAND...", help="Any command.")],
    every: Every = None,
    out: Folder = None,
    form: AsReport = ReportFormat.text,
    html: Html = None,
    svg: Svg = None,
    top: Top = TOP,
    fail_on_leak: FailOnLeak = False,
    config_file: ConfigFile = None,
    sites: When = Sites.sampled,
    native: Native = False,
    disk: Disk = DISK,
    values: Values = False,
    progress: TrainerProgress = None,
) -> None:
    """Run a program as it is, follow it and its children, and report when it ends or on Ctrl+C.

    Example: snapdiff run -- python train.py
    """
    from snapdiff.cli.live_status import live_status
    from snapdiff.config import find_config
    from snapdiff.monitor.launch.run import run_with_snapshots

    settings = settings_of(every, out, sites, native, disk, values)
    outputs, config = Outputs(form, top, svg=svg, html=html), find_config(config_file)
    outputs.check()
    with live_status(Path(settings.folder)) as on_sample:
        # The program's own output would spoil a report that another program is to read.
        status = run_with_snapshots(
            command, settings, form == ReportFormat.text, on_sample, lambda text: output.warn([text])
        )
    try:
        outcome = report_on(settings, out is None, outputs, config, progress, status)
    except SnapdiffError as error:
        output.tell(f"error: {error}")
        raise typer.Exit(status or NO_VERDICT_STATUS) from None
    raise typer.Exit(status or (outcome if fail_on_leak else 0))
