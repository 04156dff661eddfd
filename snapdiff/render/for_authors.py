"""A library's leak in Markdown, ready to file with its authors. It has none of the user's files or variables."""

from __future__ import annotations

from snapdiff.model.report import Finding, ForAuthors
from snapdiff.model.stacks import site_text
from snapdiff.render import phrases
from snapdiff.render.escaping import markdown_code, markdown_text

_MOST_FRAMES = 12
_LONGEST_TEXT = 600


def finding_for_authors(finding: Finding, facts: ForAuthors) -> list[str]:
    """Return the lines beneath the finding's title."""

    def code(text: str) -> str:
        return markdown_code(text[:_LONGEST_TEXT])

    version = "" if finding.library is None or finding.library.version else " (please add its version)"
    lines = [
        f"- **Library** {code(str(finding.library))}{version}, on {markdown_text(facts.runtime)}",
        f"- **Grows** {markdown_text(phrases.rate(finding)[:_LONGEST_TEXT])}",
        *([f"- **Held by** {code(facts.holder)}"] if facts.holder else []),
        *(f"- **Stored or made at** {code(site)}" for site in finding.library_sites),
        *(f"- {markdown_text(reason[:_LONGEST_TEXT])}" for reason in facts.reasons),
    ]
    if facts.stack:
        lines.append("- **Stack**, innermost first, up to the program's own call:")
        lines += [f"  - {code(site_text(frame))}" for frame in facts.stack[:_MOST_FRAMES]]
    return [*lines, f"- **Id** `{finding.id}`"]
