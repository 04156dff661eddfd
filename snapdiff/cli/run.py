"""`snapdiff run`, `snapdiff attach` and `snapdiff probe`."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.agent.settings import DISK_BYTES, PROBE_VARIABLE, TRIGGER, Settings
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
    fresh_name,
    seconds,
    size_bytes,
)
from snapdiff.cli.presenting import LEAK_STATUS, TOP, Outputs
from snapdiff.errors import SnapdiffError
from snapdiff.model.rules import Config
from snapdiff.model.units import plural

_NO_VERDICT_STATUS = 2
_EVERY = "30s"

Every = Annotated[
    str | None,
    typer.Option(metavar="TIME", help=f"The time between snapshots; else {_EVERY}, or more where they take long."),
]
Folder = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="The folder to record in; else a new one.")]
When = Annotated[Sites, typer.Option(help="When to record allocation sites. Always is up to 45 times slower.")]
Native = Annotated[bool, typer.Option("--native", help="Record the lines behind malloc too. Needs memray.")]
Disk = Annotated[str, typer.Option(metavar="SIZE", help="Thin the snapshots out to stay within this.")]
_DISK = f"{DISK_BYTES // 10**9}GB"


def _settings(every: str | None, out: Path | None, sites: Sites, native: bool, disk: str) -> Settings:
    folder = out or fresh_name()
    return Settings(str(folder), seconds(every or _EVERY), every is None, sites.value, native, size_bytes(disk))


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
    sites: When = Sites.windows,
    native: Native = False,
    disk: Disk = _DISK,
) -> None:
    """Run a program as it is, follow it and its children, and report when it ends or on Ctrl+C.

    Example: snapdiff run -- python train.py
    """
    from snapdiff.config import find_config
    from snapdiff.record.launch import run_with_snapshots

    settings = _settings(every, out, sites, native, disk)
    outputs, config = Outputs(form, top, svg=svg, html=html), find_config(config_file)
    outputs.check()
    # The program's own output would spoil a report that another program is to read.
    status = run_with_snapshots(command, settings, keeps_stdout=form == ReportFormat.text)
    try:
        outcome = _report(settings, out is None, outputs, config)
    except SnapdiffError as error:
        output.tell(f"error: {error}")
        raise typer.Exit(status or _NO_VERDICT_STATUS) from None
    raise typer.Exit(status or (outcome if fail_on_leak else 0))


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
    sites: When = Sites.windows,
    native: Native = False,
    disk: Disk = _DISK,
) -> None:
    """Take snapshots of a Python program that is already running, and report. The program carries on.

    Example: snapdiff attach 4242 --every 1m --count 4
    """
    from snapdiff.config import find_config
    from snapdiff.record.attaching import attach_with_snapshots
    from snapdiff.record.watching import process_with

    settings = _settings(every, out, sites, native, disk)._replace(snapshots=count)
    outputs, config = Outputs(form, top, svg=svg, html=html), find_config(config_file)
    outputs.check()
    plan = f"Taking {plural(count, 'snapshot')}" if count else "Taking snapshots until Ctrl+C"
    attach_with_snapshots(process_with(pid), settings, lambda: output.tell(f"Attached to {pid}. {plan}."))
    outcome = _report(settings, out is None, outputs, config)
    raise typer.Exit(outcome if fail_on_leak else 0)


def _report(settings: Settings, is_own_folder: bool, outputs: Outputs, config: Config) -> int:
    """Returns the status for --fail-on-leak."""
    from snapdiff.record.recording import snapshots_in

    with output.progress() as step:
        from snapdiff.analysis.gate import fails
        from snapdiff.pipeline.diffing import Options, diff_named, floors_of

        options = Options(floors_of(config), top=outputs.rows_needed, is_cached=True, config=config)
        report = diff_named([settings.folder], options, step)
    output.warn(report.warnings)
    taken = len(snapshots_in(Path(settings.folder)))
    is_telling = report.is_conclusive or (report.ending is not None and report.ending.cause != "unknown")
    if not report.is_conclusive:
        output.tell(
            f"warning: that was too short to judge, with {plural(taken, 'snapshot')}, where a process needs 2. Let it "
            f"run longer, or lower --every from {settings.every_s:g}s. A Python with -E, -I or -S takes none."
        )
    if is_telling or taken or not is_own_folder:
        output.tell(f"The timeline and {plural(taken, 'snapshot')} are in {settings.folder}")
    else:
        shutil.rmtree(settings.folder, ignore_errors=True)
    if is_telling or outputs.form != ReportFormat.text:
        outputs.present(report)
    return LEAK_STATUS if fails(report) else 0 if report.is_conclusive else _NO_VERDICT_STATUS


def probe(
    out: Annotated[Path, typer.Option(metavar="FILE", help="The file to write.")] = Path("snapdiff_probe.py"),
) -> None:
    """Write the probe as one standard-library file, for a program that cannot be attached to.

    Example: snapdiff probe --out probe/sitecustomize.py
    """
    from snapdiff.record.bundle import probe_source

    source = probe_source()
    if out.is_file() and out.read_bytes()[:40] != source.encode()[:40]:
        raise SnapdiffError(f"{out} exists and is not a probe, so it is left alone. Choose another name with --out.")
    output.save(out, source)
    way = f"PYTHONPATH={out.parent}" if out.name == "sitecustomize.py" else f"import {out.stem}"
    output.tell(
        f"Start the program with {way} and {PROBE_VARIABLE}=FOLDER. "
        f"Each time you create FOLDER/{TRIGGER}, it takes a snapshot."
    )
