"""Renders a report as one HTML file that needs no network, from the templates, style and scripts in this folder."""

from __future__ import annotations

import base64
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from snapdiff.model import units
from snapdiff.model.report import Finding, Report
from snapdiff.model.stacks import site_text
from snapdiff.render import charts, phrases
from snapdiff.render.escaping import printable
from snapdiff.render.graphviz import can_draw
from snapdiff.render.html.bounded import bounded_groups
from snapdiff.render.html.flame_graph import flame_boxes
from snapdiff.render.html.referrers import drawing_of
from snapdiff.render.progress_chart import progress_chart
from snapdiff.render.sources import Sources
from snapdiff.storage.schema import Frame

MOST_ROWS = 1000  # in each table
_MOST_FINDINGS, _MOST_GRAPHS, _MOST_PROCESSES = 50, 20, 500
_LONGEST_TEXT = 400
_LARGEST_BYTES = 4_500_000
_TIMELINE_WIDTHS = {"wide": 760, "narrow": 340}
_HERE = Path(__file__).parent


def _read(name: str) -> str:
    return (_HERE / name).read_text(encoding="utf-8")


def _shown(value: object) -> object:
    """Make a value printable. Every value in the template passes through here, and is then HTML-escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value)


def _brief(text: str, longest: int = _LONGEST_TEXT) -> str:
    return text if len(text) <= longest else f"{text[: longest // 2]} ... {text[-longest // 2 :]}"


def _steps(path: str) -> list[str]:
    """Split a path into pieces, between which a long line may break."""
    return re.findall(r".[^.\[/]*", _brief(path), re.DOTALL)


def _facts(finding: Finding) -> list[tuple[str, str, Frame | None]]:
    """Return each fact's caption and text, and its frame if its source is to be quoted."""
    frames = {site_text(frame): frame for frame in (*finding._stored_at, *finding._library_sites)}
    return [(caption, text, frames.pop(text, None)) for caption, text in phrases.facts(finding)]


def _chart(finding: Finding) -> Markup:
    axis = "part of the run" if finding.kind in phrases.OF_TIMELINE else "snapshot"
    return Markup(charts.growth_chart(finding.bytes_by_snapshot, finding._times_s, axis))


def _timeline(report: Report) -> dict[str, Markup]:
    """Return the timeline's chart in each width. Scaling one chart down would make its labels too small to read."""
    if report.slowdown:
        return {name: Markup(progress_chart(report.slowdown, width)) for name, width in _TIMELINE_WIDTHS.items()}
    fit = report._timeline
    return {name: Markup(charts.trend_chart(fit, width)) for name, width in _TIMELINE_WIDTHS.items() if fit}


def report_html(report: Report, source_folders: Sequence[Path] = ()) -> str:
    """Return the HTML page of a report. `source_folders` are searched first for the source lines of its sites."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE / "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"size": units.size, "change": units.change, "brief": _brief, "steps": _steps}
    environment.filters |= {"site": site_text, "duration": units.duration}
    style, script = _read("report.css"), _read("report.js") + _read("treemap.js")
    findings = report.findings[:_MOST_FINDINGS]
    fields = {
        "report": report,
        "phrases": phrases,
        "findings": findings,
        "graphs": {
            number: drawing_of(f.graph) for number, f in enumerate(findings[: _MOST_GRAPHS * can_draw()], 1) if f.graph
        },
        "facts": _facts,
        "chart": _chart,
        "timeline": _timeline(report),
        "bounded": bounded_groups(report.bounded),
        "tables": {by: rows for by, rows in report.growth.items() if rows},
        "peak": phrases.shown_peak(report),
        "flames": flame_boxes(report.peak._stacks) if report.peak else [],
        "sources": Sources.of_report(report, source_folders),
        "processes": report.processes[:_MOST_PROCESSES],
        "style": Markup(style),
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    }
    rows = MOST_ROWS
    while True:  # only names of outlandish length need a second round
        tree = report._tree if rows == MOST_ROWS else report._tree[:rows]
        page = environment.get_template("report.html").render(**fields, most_rows=rows, tree=tree)
        if len(page.encode()) <= _LARGEST_BYTES or not rows:
            return page
        rows //= 3
