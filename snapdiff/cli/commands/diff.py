"""The `diff` command."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import (
    AsReport,
    ConfigFile,
    Dot,
    FailOnLeak,
    Html,
    Out,
    ReportFormat,
    Svg,
    Table,
    Top,
    size_bytes,
)
from snapdiff.cli.presenting import TOP, Outputs, gate_status

Files = Annotated[list[str], typer.Argument(metavar="FILE FILE... | DIR", help="Snapshots, a wildcard or a folder.")]
Source = Annotated[
    list[Path] | None, typer.Option(metavar="DIR", help="For --html, where the source is. May be repeated.")
]
By = Annotated[list[Table] | None, typer.Option(help="Show only this table. May be repeated.")]
KeepNoise = Annotated[bool, typer.Option("--keep-noise", help="Keep what profilers own in the tables.")]
MinCount = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Report growth from N objects per interval; else 20.")
]
MinBytes = Annotated[int | None, typer.Option(min=1, metavar="N", help="Or from N bytes per interval; else 16384.")]
Jobs = Annotated[int, typer.Option(min=0, metavar="N", help="Summarise N files at once; 0 for one on each core.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="What the jobs may take; else half of what is free.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Summarise on this Dask cluster.")]
NoCache = Annotated[bool, typer.Option("--no-cache", help="Neither use nor keep cached summaries.")]


def diff(
    files: Files,
    form: AsReport = ReportFormat.text,
    out: Out = None,
    html: Html = None,
    source: Source = None,
    svg: Svg = None,
    dot: Dot = None,
    by: By = None,
    top: Top = TOP,
    keep_noise: KeepNoise = False,
    min_count: MinCount = None,
    min_bytes: MinBytes = None,
    fail_on_leak: FailOnLeak = False,
    config_file: ConfigFile = None,
    jobs: Jobs = 1,
    memory: Memory = None,
    scheduler: Scheduler = None,
    no_cache: NoCache = False,
) -> None:
    """Say what leaks between snapshots, who holds it, which line made it and how to fix it.

    Example: snapdiff diff sample_snapshots/clones --html leak.html
    """
    outputs = Outputs(form, top, out, svg, dot, html, [table.value for table in by or ()], source or ())
    with output.progress() as step:
        from snapdiff.config import find_config
        from snapdiff.pipeline.diff import Options, diff_named, thresholds_of

        outputs.check()
        config = find_config(config_file)
        options = Options(
            thresholds_of(config, min_count, min_bytes),
            keep_noise,
            outputs.rows_needed,
            is_cached=not no_cache,
            jobs=jobs,
            budget_bytes=size_bytes(memory) if memory else None,
            scheduler=scheduler,
            config=config,
            with_graphs=bool(svg or dot or html),
            with_treemap=bool(html),
        )
        report = diff_named(files, options, step)
    output.warn(report.warnings)
    outputs.present(report)
    if fail_on_leak:
        raise typer.Exit(gate_status(report))
