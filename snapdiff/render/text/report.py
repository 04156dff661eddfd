"""Reports for a terminal or a pipe."""

from __future__ import annotations

from rich.text import Text

from snapdiff.model.report import Finding, Report
from snapdiff.model.units import plural
from snapdiff.render import phrases
from snapdiff.render.text.layout import TextLayout

VERDICT_STYLES = {"leak": "bold red", "suspect": "bold yellow", "no-leak": "bold green"}
_MOST_FINDINGS = 20
_MOST_BOUNDED = 5
MOST_PROCESSES = 12


def report_text(report: Report, width: int) -> Text:
    page = TextLayout(width)
    verdict = f"{phrases.verdict(report)}  "
    page.line(phrases.headline(report), "bold", verdict, VERDICT_STYLES[report.verdict])
    if len(report.findings) > 2:  # all the answers belong in the first lines
        for number, finding in enumerate(report.findings[:_MOST_FINDINGS], 1):
            names = f": {', '.join(finding.names)}" if finding.names else ""
            page.line(finding.title + names, lead=f"{number}. ".rjust(len(verdict) + 3), lead_style="")
    for note in phrases.leading_notes(report):
        page.line(note, lead=" " * len(verdict))
    for number, finding in enumerate(report.findings[:_MOST_FINDINGS], 1):
        finding_text(page, number, finding, report.gate is not None)
    if len(report.findings) > _MOST_FINDINGS:
        page.gap()
        page.line(f"{plural(len(report.findings) - _MOST_FINDINGS, 'smaller finding')} more: --format json lists all.")
    if len(report.processes) > 1 or (report.processes and not report.snapshots):
        page.table(
            "Processes", phrases.PROCESS_HEADINGS, list(map(phrases.process_row, report.processes[:MOST_PROCESSES]))
        )
        if len(report.processes) > MOST_PROCESSES:
            page.line(f"And {len(report.processes) - MOST_PROCESSES:,} more: --format json lists all.", lead="  ")

    for by, rows in report.growth.items():
        if cells := list(map(phrases.growth_row, rows)):
            page.table(f"Top growth by {phrases.TABLE_TITLES[by]}", phrases.GROWTH_HEADINGS, cells)

    if report.bounded:
        page.gap()
        page.line("Grew, but is no leak", "bold")
        for finding in report.bounded[:_MOST_BOUNDED]:
            page.line(phrases.bounded(finding), lead=f"{phrases.bounded_gain(finding):>11}  ", lead_style="")
            if advice := phrases.bounded_advice(finding):
                page.line(" ".join([*finding.details, advice]), lead=" " * 13)
    if not report.snapshots:
        return page.text
    page.gap()
    if report.noise:
        page.line(
            f"Set aside as noise: {', '.join(phrases.set_aside(report))}. --keep-noise adds its objects to the tables."
        )
    page.line(phrases.balance_sum(report.balance))
    return page.text


def finding_text(
    page: TextLayout, number: int, finding: Finding, is_gated: bool = False, interval: str = "interval"
) -> None:
    def field(caption: str, text: str, style: str = "") -> None:
        page.line(text, style, f"   {caption:<9}")

    page.gap()
    page.line(finding.title, "bold", f"{number}. ", "bold")
    field("grows", phrases.rate(finding, interval))
    for caption, text in phrases.facts(finding):
        field(caption, text, "cyan")
    for detail in finding.details:
        field("note", detail)
    field("fix", finding.advice)
    if is_gated:
        field("id", finding.id)
    if finding.accepted:
        field("accepted", finding.accepted)
