"""The `attach` command."""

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
)
from snapdiff.cli.presenting import TOP, Outputs
from snapdiff.cli.recording import DISK, Disk, Every, Folder, Native, Values, When, report_on, settings_of
from snapdiff.model.units import plural


def attach(
    pid: Annotated[int, typer.Argument(metavar="PID", help="A Python process of the same user.", show_default=False)],
    every: Every = None,
    count: Annotated[int, typer.Option(min=0, metavar="N", help="Stop after N snapshots; 0 waits for Ctrl+C.")] = 0,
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
) -> None:
    """Take snapshots of a Python program that is already running, and report. The program carries on.

    Example: snapdiff attach 4242 --every 1m --count 4
    """
    from snapdiff.cli.live_status import live_status
    from snapdiff.config import find_config
    from snapdiff.monitor.attach.session import attach_with_snapshots
    from snapdiff.monitor.watch import process_with

    settings = settings_of(every, out, sites, native, disk, values)
    # By events, a few snapshots would all be taken within the first seconds.
    settings = settings._replace(snapshots=count, may_slow_down=settings.may_slow_down and not count)
    outputs, config = Outputs(form, top, svg=svg, html=html), find_config(config_file)
    outputs.check()
    plan = f"Taking {plural(count, 'snapshot')}" if count else "Taking snapshots until Ctrl+C"
    with live_status(Path(settings.folder)) as on_sample:
        attach_with_snapshots(
            process_with(pid), settings, lambda: output.tell(f"Attached to {pid}. {plan}."), on_sample
        )
    outcome = report_on(settings, out is None, outputs, config)
    raise typer.Exit(outcome if fail_on_leak else 0)
