"""A report in Markdown, short enough for a comment on a pull request."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import accumulate

from snapdiff.model.report import Finding, Report
from snapdiff.model.units import plural
from snapdiff.render import phrases
from snapdiff.render.escaping import markdown_code, markdown_text
from snapdiff.render.for_authors import finding_for_authors

_MOST_FINDINGS = 10
_LONGEST = 60_000  # characters; GitHub refuses a comment of more than 65,536
_LONGEST_TEXT = 600


def _text(text: str) -> str:
    return markdown_text(text[:_LONGEST_TEXT])


def _finding(number: int, finding: Finding) -> list[str]:
    lines = ["", f"### {number}. {_text(finding.title)}", ""]
    lines += [f"- **Accepted:** {_text(finding.accepted)}"] if finding.accepted else []
    if finding._for_authors:
        return [*lines, *finding_for_authors(finding, finding._for_authors)]
    lines.append(f"- **Grows** {_text(phrases.rate(finding))}")
    lines += [f"- **Severity** {finding.severity}"] if finding.severity else []
    lines += [
        f"- **{caption.capitalize()}** {markdown_code(text[:_LONGEST_TEXT])}"
        for caption, text in phrases.facts(finding)
    ]
    lines += [f"- {_text(detail)}" for detail in finding.details]
    return [*lines, f"- **Fix:** {_text(finding.advice)}", f"- **Id** `{finding.id}`"]


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> list[str]:
    """Return the lines of a table. Each row is given as its numbers and then its name, which is shown first."""
    lines = [f"| {' | '.join(heading.capitalize() for heading in headings)} |", "|---|" + "--:|" * (len(headings) - 1)]
    return lines + [
        f"| {markdown_code(row[-1][:_LONGEST_TEXT], in_table=True)} | {' | '.join(row[:-1])} |" for row in rows
    ]


def _sections(report: Report) -> dict[str, list[str]]:
    sections = {}
    if peak := phrases.shown_peak(report):
        table = _table((phrases.peak_heading(peak), "bytes"), phrases.peak_rows(peak))
        sections[f"Peak: {phrases.peak(peak)}"] = table if peak.sites else ["No line was recorded."]
    if len(report.processes) > 1:
        sections["Processes"] = _table(("name", *phrases.PROCESS_HEADINGS), map(phrases.process_row, report.processes))
    for by, rows in report.growth.items():
        if rows:
            title = phrases.TABLE_TITLES[by]
            sections[phrases.growth_title(report, by)] = _table(
                (title, *phrases.GROWTH_HEADINGS), map(phrases.growth_row, rows)
            )
    if report.bounded:
        sections["Grew, but is no leak"] = [
            f"- {_text(phrases.bounded(entry))}. {_text(phrases.bounded_advice(entry))}".rstrip()
            for entry in report.bounded
        ]
    return sections


def report_markdown(report: Report) -> str:
    lines = [f"## {phrases.verdict(report)}: {_text(phrases.headline(report))}"]
    # Notes and tables name the user's files, and a report of libraries' leaks alone is for their authors.
    is_for_authors = bool(report.findings) and report.gate is None and all(f._for_authors for f in report.findings)
    notes = (*phrases.leading_notes(report), *(f"Warning: {warning}" for warning in report.warnings[:10]))
    for note in () if is_for_authors else notes:
        lines += ["", _text(note)]
    shown = 0
    for finding in sorted(report.findings, key=lambda finding: finding.accepted is not None)[:_MOST_FINDINGS]:
        if sum(map(len, lines)) < _LONGEST / 2:
            lines += _finding(shown := shown + 1, finding)
    if shown < len(report.findings):
        lines += ["", f"And {plural(len(report.findings) - shown, 'finding')} more, which `--html` shows."]
    if is_for_authors:
        return "\n".join([*lines, "", "An interval is the time between two heap snapshots, taken with snapdiff.", ""])
    sections = _sections(report)
    share = (_LONGEST - sum(map(len, lines))) // (len(sections) + 1)
    for title, body in sections.items():
        fitting = sum(total < share for total in accumulate(len(line) + 1 for line in body))
        rest = ["", f"And {len(body) - fitting:,} more."] if fitting < len(body) else []
        lines += ["", f"<details><summary>{title}</summary>", "", *body[:fitting], *rest, "", "</details>"]
    if report.noise:
        lines += ["", f"Set aside as noise: {_text(', '.join(phrases.set_aside(report)))}."]
    return "\n".join([*lines, *(["", phrases.balance_sum(report.balance)] if report.snapshots else []), ""])
