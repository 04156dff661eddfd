"""Reports for a terminal or a pipe."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from rich.text import Text

from snapdiff.model.report import Finding, Peak, Report
from snapdiff.model.stacks import site_text
from snapdiff.model.units import plural, without_templates
from snapdiff.render import phrases
from snapdiff.render.sources import Sources
from snapdiff.render.text.layout import TextLayout
from snapdiff.storage.schema import Origin

VERDICT_STYLES = {"leak": "bold red", "suspect": "bold yellow", "no-leak": "bold green"}
_MOST_FINDINGS = 20
_MOST_BOUNDED = 5
MOST_PROCESSES = 12


def report_text(report: Report, width: int, source_folders: Sequence[Path] = ()) -> Text:
    layout = TextLayout(width)
    verdict = f"{phrases.verdict(report)}  "
    layout.line(phrases.headline(report), "bold", verdict, VERDICT_STYLES[report.verdict])
    if len(report.findings) > 2:  # all the answers belong in the first lines
        for number, finding in enumerate(report.findings[:_MOST_FINDINGS], 1):
            names = f": {', '.join(finding.names)}" if finding.names else ""
            layout.line(finding.title + names, lead=f"{number}. ".rjust(len(verdict) + 3), lead_style="")
    for note in phrases.leading_notes(report):
        layout.line(note, lead=" " * len(verdict))
    peak = phrases.shown_peak(report)
    if peak and peak._leads:
        _peak_text(layout, peak)
    for number, finding in enumerate(report.findings[:_MOST_FINDINGS], 1):
        finding_text(
            layout, number, finding, report.gate is not None, sources=Sources.of_report(report, source_folders)
        )
    if len(report.findings) > _MOST_FINDINGS:
        layout.gap()
        layout.line(
            f"{plural(len(report.findings) - _MOST_FINDINGS, 'smaller finding')} more: --format json lists all."
        )
    if len(report.processes) > 1 or (report.processes and not report.snapshots):
        layout.table(
            "Processes", phrases.PROCESS_HEADINGS, list(map(phrases.process_row, report.processes[:MOST_PROCESSES]))
        )
        if len(report.processes) > MOST_PROCESSES:
            layout.line(f"And {len(report.processes) - MOST_PROCESSES:,} more: --format json lists all.", lead="  ")

    for by, rows in report.growth.items():
        if cells := [phrases.growth_row(replace(row, key=without_templates(row.key))) for row in rows]:
            layout.table(phrases.growth_title(report, by), phrases.GROWTH_HEADINGS, cells)

    if report.bounded:
        layout.gap()
        layout.line("Grew, but is no leak", "bold")
        for finding in report.bounded[:_MOST_BOUNDED]:
            layout.line(phrases.bounded(finding), lead=f"{phrases.bounded_gain(finding):>11}  ", lead_style="")
            if advice := phrases.bounded_advice(finding):
                layout.line(" ".join([*finding.details, advice]), lead=" " * 13)
    if peak and not peak._leads:
        _peak_text(layout, peak)
    if not report.snapshots:
        return layout.text
    layout.gap()
    if report.noise:
        layout.line(
            f"Set aside as noise: {', '.join(phrases.set_aside(report))}. --keep-noise adds its objects to the tables."
        )
    layout.line(phrases.balance_sum(report.balance))
    return layout.text


def _peak_text(layout: TextLayout, peak: Peak) -> None:
    layout.gap()
    layout.line(f"Peak: {phrases.peak(peak)}", "bold")
    if peak.sites:
        layout.line(phrases.peak_heading(peak), "dim", "  ")
    for amount, site in phrases.peak_rows(peak):
        layout.line(site, lead=f"{amount:>10}  ", lead_style="")


def finding_text(
    layout: TextLayout,
    number: int,
    finding: Finding,
    is_gated: bool = False,
    interval: str = "interval",
    sources: Sources | None = None,
) -> None:
    """Append one finding to a layout. Under a gate, its id is shown too."""

    def field(caption: str, text: str, style: str = "") -> None:
        layout.line(text, style, f"   {caption:<10}")

    layout.gap()
    layout.line(finding.title, "bold", f"{number}. ", "bold")
    field("grows", phrases.rate(finding, interval))
    if finding.severity and interval == "interval":  # the cost of one run of a test means nothing
        field("severity", finding.severity)
    to_edit = {site_text(frame): frame for frame in finding._stored_at[:1] if frame.origin == Origin.USER}
    for caption, text in phrases.facts(finding):
        field(caption, text, "cyan")
        for line in sources.around(to_edit.pop(text), 0) if sources and text in to_edit else ():
            field("", line.text.strip())
    for detail in finding.details:
        field("note", detail)
    field("fix", finding.advice)
    if is_gated:
        field("id", finding.id)
    if finding.accepted:
        field("accepted", finding.accepted)
