"""`snapdiff diff`."""

from __future__ import annotations

import dataclasses
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from snapdiff.cli import output
from snapdiff.cli.options import AsReport, Dot, FailOnLeak, Out, ReportFormat, Svg, Table, Top, size_bytes

if TYPE_CHECKING:
    from snapdiff.model.report import Report

LEAK_STATUS = 1
TOP = 8


def diff(
    files: Annotated[
        list[str], typer.Argument(metavar="FILE FILE... | DIR", help="Snapshots, a wildcard or a folder.")
    ],
    form: AsReport = ReportFormat.text,
    out: Out = None,
    svg: Svg = None,
    dot: Dot = None,
    by: Annotated[list[Table] | None, typer.Option(help="Show only this table. May be repeated.")] = None,
    top: Top = TOP,
    keep_noise: Annotated[bool, typer.Option("--keep-noise", help="Keep what profilers own in the tables.")] = False,
    min_count: Annotated[int, typer.Option(min=1, metavar="N", help="Report growth from N objects per interval.")] = 20,
    min_bytes: Annotated[int, typer.Option(min=1, metavar="N", help="Or from N bytes per interval.")] = 16384,
    fail_on_leak: FailOnLeak = False,
    jobs: Annotated[
        int, typer.Option(min=0, metavar="N", help="Summarise N files at once; 0 for one on each core.")
    ] = 1,
    memory: Annotated[
        str | None, typer.Option(metavar="SIZE", help="The memory that the jobs may take; else half of what is free.")
    ] = None,
    scheduler: Annotated[str | None, typer.Option(metavar="ADDRESS", help="Summarise on this Dask cluster.")] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither use nor keep cached summaries.")] = False,
) -> None:
    """Say what leaks between snapshots, who holds it, which line made it and how to fix it.

    Example: snapdiff diff sample_snapshots/clones --svg leak.svg
    """
    with output.progress() as step:
        from snapdiff.analysis.trend import Floors
        from snapdiff.pipeline.diffing import Options, diff_named

        output.check_destinations(out, svg, dot)
        budget_bytes = size_bytes(memory) if memory else None
        options = Options(Floors(min_count, min_bytes), keep_noise, top, not no_cache, jobs, budget_bytes, scheduler)
        report = diff_named(files, options, step)
    output.warn(report.warnings)
    if by:
        report = dataclasses.replace(
            report, growth={name: rows if name in by else [] for name, rows in report.growth.items()}
        )
    present(report, form, out, svg, dot)
    if fail_on_leak and report.findings:
        raise typer.Exit(LEAK_STATUS)


def present(report: Report, form: ReportFormat, out: Path | None, svg: Path | None, dot: Path | None) -> None:
    from snapdiff.render import data, markdown, pictures, text

    if form == ReportFormat.text:
        output.emit(text.report_text(report, output.width(out)), out)
    else:
        renderers = {"json": data.as_json, "csv": data.report_csv, "markdown": markdown.report_markdown}
        output.emit(renderers[form.value](report), out)
    output.draw(pictures.report_panels(report), svg, dot)
