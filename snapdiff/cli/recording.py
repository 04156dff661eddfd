"""What `run` and `attach` share: their options, and the report at the end of a recording."""

from __future__ import annotations

import shutil
from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import (
    ReportFormat,
    Sites,
    fresh_name,
    seconds,
    size_bytes,
)
from snapdiff.cli.presenting import Outputs, gate_status
from snapdiff.inprocess.scheduler.settings import DISK_BYTES, Settings
from snapdiff.model.config import Config
from snapdiff.model.units import plural

_EVERY = "30s"

Every = Annotated[
    str | None,
    typer.Option(metavar="TIME", help=f"The time between snapshots; else {_EVERY}, or more where they take long."),
]
Folder = Annotated[Path | None, typer.Option("--out", metavar="DIR", help="The folder to record in; else a new one.")]
When = Annotated[
    Sites,
    typer.Option(
        help="Which allocations get their line recorded. Always is exact, and several times slower.",
        metavar="sampled|always|never",
    ),
]
Native = Annotated[bool, typer.Option("--native", help="Record every malloc, and not only a sample. Needs memray.")]
Disk = Annotated[str, typer.Option(metavar="SIZE", help="Thin the snapshots out to stay within this.")]
DISK = f"{DISK_BYTES // 10**9}GB"


def settings_of(every: str | None, out: Path | None, sites: Sites, native: bool, disk: str) -> Settings:
    """Return the scheduler's settings for the recording options."""
    folder = out or fresh_name()
    sites = Sites.windows if sites == Sites.sampled else sites  # the name that every exported probe knows
    return Settings(str(folder), seconds(every or _EVERY), every is None, sites.value, native, size_bytes(disk))


def report_on(settings: Settings, is_own_folder: bool, outputs: Outputs, config: Config) -> int:
    """Analyse a finished recording, write its report, and return the exit status for --fail-on-leak."""
    from snapdiff.monitor.recording import snapshots_in

    with output.progress() as step:
        from snapdiff.pipeline.diff import Options, diff_named, thresholds_of

        options = Options(thresholds_of(config), top=outputs.rows_needed, is_cached=True, config=config)
        report = diff_named([settings.folder], options, step)
    output.warn(report.warnings)
    taken = len(snapshots_in(Path(settings.folder)))
    is_informative = report.is_conclusive or (report.ending is not None and report.ending.cause != "unknown")
    if not report.is_conclusive:
        output.tell(
            f"warning: that was too short to judge, with {plural(taken, 'snapshot')}, where a process needs 2. Let it "
            f"run longer, or lower --every from {settings.every_s:g}s. A Python with -E, -I or -S takes none."
        )
    if is_informative or taken or not is_own_folder:
        output.tell(f"The timeline and {plural(taken, 'snapshot')} are in {settings.folder}")
    else:
        shutil.rmtree(settings.folder, ignore_errors=True)
    if is_informative or outputs.form != ReportFormat.text:
        outputs.present(report)
    return gate_status(report)
