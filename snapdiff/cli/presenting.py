"""Writes a report in every format that was asked for."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from snapdiff.cli import output
from snapdiff.cli.options import ReportFormat

if TYPE_CHECKING:
    from snapdiff.model.report import Report

LEAK_STATUS, NO_VERDICT_STATUS = 1, 2
TOP = 8


class Outputs(NamedTuple):
    """The formats and destinations that the user chose for a report."""

    form: ReportFormat
    top: int
    out: Path | None = None
    svg: Path | None = None
    dot: Path | None = None
    html: Path | None = None
    tables: Sequence[str] = ()
    source_folders: Sequence[Path] = ()

    def check(self) -> None:
        output.check_destinations(self.out, self.svg, self.dot, self.html)

    @property
    def rows_needed(self) -> int:
        """Return how many table rows the analysis must keep, or 0 for all. HTML shows more than --top."""
        if not (self.html and self.top):
            return self.top
        from snapdiff.render.html import MOST_ROWS

        return max(self.top, MOST_ROWS)

    def present(self, report: Report) -> None:
        from snapdiff.model.report import with_top
        from snapdiff.render import data, graphviz, markdown

        shown = with_top(report, self.top, self.tables)
        if self.form == ReportFormat.text:
            from snapdiff.render.text.report import report_text

            output.emit(report_text(shown, output.width(self.out), self.source_folders), self.out)
        else:
            renderers = {"json": data.as_json, "csv": data.report_csv, "markdown": markdown.report_markdown}
            output.emit(renderers[self.form.value](shown), self.out)
        if self.html:
            from snapdiff.render.html import report_html

            output.save(self.html, report_html(with_top(report, 0, self.tables), self.source_folders))
        output.draw(graphviz.report_panels(report), self.svg, self.dot)  # last, since Graphviz may be missing


def gate_status(report: Report) -> int:
    """Return the exit status for --fail-on-leak, which is 0 only for a report that has a verdict and passes."""
    from snapdiff.analysis.gate import fails

    return LEAK_STATUS if fails(report) else 0 if report.is_conclusive else NO_VERDICT_STATUS
