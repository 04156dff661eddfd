"""A comparison of two runs, for a terminal or a pipe."""

from __future__ import annotations

from rich.text import Text

from snapdiff.model.comparison import Comparison, Run
from snapdiff.model.report import Finding
from snapdiff.model.units import duration, plural, size
from snapdiff.render import phrases
from snapdiff.render.text.layout import TextLayout

_VERDICTS = {
    "fixed": ("FIXED", "bold green"),
    "no-leak": ("NO LEAK", "bold green"),
    "not-fixed": ("NOT FIXED", "bold red"),
    "inconclusive": ("INCONCLUSIVE", "bold yellow"),
}


def _per_second(bytes_per_second: float | None) -> str:
    return phrases.known(bytes_per_second, lambda rate: f"{size(rate, signed=True)}/s")


def _rate(finding: Finding) -> str:
    return phrases.rate(finding) if finding.bytes_per_second is None else _per_second(finding.bytes_per_second)


def _run(run: Run) -> tuple[str, ...]:
    return (
        str(run.snapshots),
        phrases.known(run.elapsed_s, duration),
        _per_second(run.process_bytes_per_second),
        run.source,
    )


def comparison_text(comparison: Comparison, width: int) -> Text:
    layout, (verdict, style) = TextLayout(width), _VERDICTS[comparison.verdict]
    groups = {
        "Fixed": comparison.fixed,
        "Remaining": comparison.remaining,
        "New": comparison.new,
        "Inconclusive": comparison.inconclusive,
    }
    counts = [f"{plural(len(findings), 'leak')} {title.lower()}" for title, findings in groups.items() if findings]
    nothing = "Neither run leaks" if comparison.verdict == "no-leak" else "A run is too short to show growth"
    layout.line(", ".join(counts) or nothing, "bold", f"{verdict}  ", style)
    for note in comparison.notes:
        layout.line(note, lead=" " * (len(verdict) + 2))
    for title, findings in groups.items():
        for finding in findings:
            layout.gap()
            layout.line(finding.title, "bold", f"{title}: ", "bold")
            earlier = comparison.bytes_per_second_before.get(finding.id)
            was = "" if earlier is None else f", and grew {_per_second(earlier)} before"
            layout.line(_rate(finding) + was, lead=f"   {'grows' if title in ('Remaining', 'New') else 'grew':<10}")
            for caption, text in phrases.facts(finding):
                layout.line(text, "cyan", f"   {caption:<10}")
            if finding.accepted:
                layout.line(finding.accepted, lead=f"   {'accepted':<10}")
            elif title in ("Remaining", "New"):
                layout.line(finding.advice, lead=f"   {'fix':<10}")
    layout.table("The runs", ("snapshots", "length", "process"), [_run(comparison.before), _run(comparison.after)])
    return layout.text
