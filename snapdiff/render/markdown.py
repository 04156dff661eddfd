"""A report in Markdown."""

from __future__ import annotations

from snapdiff.model.report import Report
from snapdiff.model.units import change, size
from snapdiff.render import phrases
from snapdiff.render.escaping import markdown_code, markdown_text


def report_markdown(report: Report) -> str:
    lines = [f"## {phrases.verdict(report)}: {phrases.headline(report)}"]
    for note in (*phrases.leading_notes(report), *(f"Warning: {warning}" for warning in report.warnings)):
        lines += ["", markdown_text(note)]
    for number, finding in enumerate(report.findings, 1):
        lines += ["", f"### {number}. {markdown_text(finding.title)}", ""]
        lines.append(f"- **Grows** {markdown_text(phrases.rate(finding))}")
        lines += [f"- **{caption.capitalize()}** {markdown_code(text)}" for caption, text in phrases.facts(finding)]
        lines += [f"- {markdown_text(detail)}" for detail in finding.details]
        lines.append(f"- **Fix:** {markdown_text(finding.advice)}")
    for by, rows in report.growth.items():
        if rows:
            title = phrases.TABLE_TITLES[by]
            lines += ["", f"### Top growth by {title}", "", f"| {title.capitalize()} | Bytes | Now | Count | Now |"]
            lines.append("|---|--:|--:|--:|--:|")
            lines += [
                f"| {markdown_code(row.key, in_table=True)} | {size(row.bytes_delta, signed=True)} "
                f"| {size(row.bytes_after)} | {change(row.count_delta)} | {row.count_after:,} |"
                for row in rows
            ]
    if report.bounded:
        lines += ["", "### Grew, but is no leak", ""]
        lines += [f"- {markdown_text(phrases.bounded(entry))}" for entry in report.bounded]
    if report.noise:
        lines += ["", f"Set aside as noise: {markdown_text(', '.join(phrases.set_aside(report)))}."]
    return "\n".join([*lines, "", phrases.balance_sum(report.balance), ""])
