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
from snapdiff.model.units import plural, size

_EVERY = "30s"  # for a count of snapshots, and for probes that cannot follow events
_ROOM_FOR_A_SNAPSHOT_BYTES = 50_000_000

Every = Annotated[
    str | None,
    typer.Option(metavar="TIME", help="A fixed time between snapshots; else they follow the program's growth."),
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
Values = Annotated[
    bool, typer.Option("--values", help="Keep a few samples of each container's keys and values. They may be secrets.")
]
Disk = Annotated[str, typer.Option(metavar="SIZE", help="Thin the snapshots out to stay within this.")]
DISK = f"{DISK_BYTES // 10**9}GB"


def settings_of(every: str | None, out: Path | None, sites: Sites, native: bool, disk: str, values: bool) -> Settings:
    """Return the scheduler's settings for the recording options."""
    folder = out or fresh_name()
    sites = Sites.windows if sites == Sites.sampled else sites  # the name that every exported probe knows
    settings = Settings(str(folder), seconds(every or _EVERY), every is None, sites.value, native, size_bytes(disk))
    return settings._replace(values=values)


def _why_no_verdict(settings: Settings, taken: int, status: int, has_failures: bool) -> str:
    if (free_bytes := shutil.disk_usage(settings.folder).free) < _ROOM_FOR_A_SNAPSHOT_BYTES:
        return (
            f"there is no verdict, with {plural(taken, 'snapshot')}, and the disk has only {size(free_bytes)} left. "
            "Free some space, or choose another place with --out."
        )
    if has_failures:
        return f"there is no verdict, with {plural(taken, 'snapshot')}, because others could not be taken."
    advice = "Let it run longer." if settings.may_slow_down else "Let it run longer, or leave out --every."
    advice = f"The command ended with status {status}." if status else advice
    unmeasured = "" if taken else " A Python with -E, -I or -S takes none."
    return (
        f"that was too short to judge, with {plural(taken, 'snapshot')}, where a process needs 2. {advice}{unmeasured}"
    )


def report_on(
    settings: Settings,
    is_own_folder: bool,
    outputs: Outputs,
    config: Config,
    progress: str | None = None,
    status: int = 0,
) -> int:
    """Analyse a finished recording, write its report, and return the exit status for --fail-on-leak.

    `status` is that of the command, if snapdiff started one.
    """
    from snapdiff.monitor.recording import snapshots_in

    with output.progress() as step:
        from snapdiff.pipeline.diff import Options, diff_named, thresholds_of
        from snapdiff.pipeline.progress import with_slowdown

        options = Options(
            thresholds_of(config),
            top=outputs.rows_needed,
            is_cached=True,
            config=config,
            with_treemap=bool(outputs.html),
        )
        report = with_slowdown(diff_named([settings.folder], options, step), settings.folder, progress)
    output.warn(report.warnings)
    taken = len(snapshots_in(Path(settings.folder)))
    has_cause = report.ending is not None and report.ending.cause != "unknown"
    is_informative = report.is_conclusive or has_cause or bool(report.peak and report.peak._leads)
    if not report.is_conclusive:
        output.tell(f"warning: {_why_no_verdict(settings, taken, status, report._has_skipped)}")
    if is_informative or taken or not is_own_folder:
        output.tell(f"The timeline and {plural(taken, 'snapshot')} are in {settings.folder}")
    else:
        shutil.rmtree(settings.folder, ignore_errors=True)
    if is_informative or outputs.form != ReportFormat.text:
        outputs.present(report)
    return gate_status(report)
