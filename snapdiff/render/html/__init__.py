"""Renders a report as one HTML file that needs no network, from the template, style and script in this folder."""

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
from snapdiff.render.graphviz import Panel, as_svg
from snapdiff.render.html.flame_graph import flame_boxes
from snapdiff.render.html.sources import Sources

MOST_ROWS = 1000  # in each table
_MOST_FINDINGS, _MOST_GRAPHS, _MOST_PROCESSES = 50, 20, 500
_LONGEST_TEXT = 400
_LARGEST_BYTES = 4_500_000
_HERE = Path(__file__).parent


def _shown(value: object) -> object:
    """Make a value printable. Every value in the template passes through here, and is then HTML-escaped."""
    if isinstance(value, Markup) or not isinstance(value, str):
        return value
    return printable(value)


def _brief(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else f"{text[: _LONGEST_TEXT // 2]} ... {text[-_LONGEST_TEXT // 2 :]}"


def _steps(path: str) -> list[str]:
    """Split a path into pieces, between which a long line may break."""
    return re.findall(r".[^.\[/]*", _brief(path), re.DOTALL)


def _graph(finding: Finding) -> Markup:
    svg = as_svg([Panel("", [], finding.graph)])
    return Markup(re.sub(r' id="[\w]+"', "", svg[svg.index("<svg") :]))


def _chart(finding: Finding) -> Markup:
    axis = "part of the run" if finding.kind == "process" else "snapshot"
    return Markup(charts.growth_chart(finding.bytes_by_snapshot, finding.accepted is None, axis))


def report_html(report: Report, source_folders: Sequence[Path] = ()) -> str:
    """Return the HTML page of a report. `source_folders` are searched first for the source lines of its sites."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_HERE),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=_shown,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"size": units.size, "change": units.change, "brief": _brief, "steps": _steps}
    environment.filters["site"] = site_text
    style, script = ((_HERE / name).read_text(encoding="utf-8") for name in ("report.css", "report.js"))
    findings = report.findings[:_MOST_FINDINGS]
    fields = {
        "report": report,
        "phrases": phrases,
        "findings": findings,
        "graphs": [_graph(finding) if finding.graph else None for finding in findings[:_MOST_GRAPHS]],
        "chart": _chart,
        "timeline": report._timeline and Markup(charts.trend_chart(report._timeline)),
        "peak": phrases.shown_peak(report),
        "flames": flame_boxes(report.peak._stacks) if report.peak else [],
        "sources": Sources([*source_folders, Path.cwd(), *(Path(name).parent for name in report.snapshots[-1:])]),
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
