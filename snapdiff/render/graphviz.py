"""Referrer graphs as DOT, and as SVG laid out by the Graphviz that pygraphviz brings with it."""

from __future__ import annotations

import contextlib
import html
import importlib.util
import os
import re
import shutil
import subprocess
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from snapdiff.errors import SnapdiffError
from snapdiff.model.report import Report
from snapdiff.model.retention_graph import ReferrerGraph
from snapdiff.model.units import size
from snapdiff.render import phrases
from snapdiff.render.escaping import printable

_FONT = "Helvetica,Arial,sans-serif"
_INK, _GREY, _RED = "#1f2328", "#656d76", "#cf222e"
_FILL_AND_BORDER = {
    "root": ("#ddf4ff", "#0969da"),
    "holder": ("#ffffff", "#8c959f"),
    "leaked": ("#ffebe9", _RED),
    "kept": ("#fff8e5", "#d4a72c"),
}
_LONGEST_NAME = 44
_CAPTION_WIDTH = 56
_MOST_PANELS = 4


class Panel(NamedTuple):
    """One referrer graph in a drawing, with its title and caption."""

    title: str
    caption: list[str]
    graph: ReferrerGraph | None


def report_panels(report: Report) -> list[Panel]:
    """Return a panel for each of the first few findings, or one that says there is no leak."""
    if not report.findings:
        return [Panel("No leak", [phrases.headline(report)], None)]
    panels = []
    for number, finding in enumerate(report.findings[:_MOST_PANELS], 1):
        caption = [phrases.rate(finding), *(f"made at {site}" for site in finding.sites[:1])]
        panels.append(Panel(f"{number}. {finding.title}", caption, finding.graph))
    if len(report.findings) > _MOST_PANELS:
        panels.append(Panel(f"And {len(report.findings) - _MOST_PANELS} smaller", ["The report lists them all."], None))
    return panels


def _text(text: str, longest: int = _LONGEST_NAME) -> str:
    text = printable(text)
    if len(text) > longest:
        text = f"{text[: longest // 3]}...{text[-(2 * longest // 3) :]}"
    # Graphviz expands escapes such as \N even in HTML labels, and refuses an empty one.
    return html.escape(text).replace("\\", "\\\\") or " "


def _rows(*rows: str) -> str:
    cells = "".join(f"<TR><TD>{row}</TD></TR>" for row in rows)
    return f'<<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="1">{cells}</TABLE>>'


def _small(text: str) -> str:
    return f'<FONT POINT-SIZE="10" COLOR="{_GREY}">{text}</FONT>'


def _box(name: str, fields: dict[str, Any]) -> str:
    role = fields["role"]
    fill, border = _FILL_AND_BORDER[role]
    rows = [f"<B>{_text(fields['label'])}</B>"]
    if role != "root":
        count = f"{fields['count']:,} objects, " if fields["count"] != 1 else ""
        rows.append(_small(count + size(fields["bytes"])))
    width = 2 if role == "leaked" else 1
    return f'{name} [label={_rows(*rows)}, fillcolor="{fill}", color="{border}", penwidth={width}, class={role}];'


def _arrow(source: str, target: str, fields: dict[str, Any]) -> str:
    label = _text(fields["label"])
    if fields["cut"]:
        style = f'color="{_RED}", fontcolor="{_RED}", penwidth=2.5, class=cut'
        return f"{source} -> {target} [label=<<B>&#160;&#160;{label}&#160;&#160;cut here</B>>, {style}];"
    return f"{source} -> {target} [label=<&#160;&#160;{label}&#160;>];"


def _cluster(number: int, panel: Panel) -> list[str]:
    title = [f'<FONT POINT-SIZE="14"><B>{_text(line, 200)}</B></FONT>' for line in textwrap.wrap(panel.title, 50)]
    caption = [_small(_text(line, 200)) for text in panel.caption for line in textwrap.wrap(text, _CAPTION_WIDTH)]
    lines = [f"subgraph cluster_{number} {{", f"label={_rows(*title, *caption)};"] if title else ["{"]
    if panel.graph is None:
        return [*lines, f'p{number} [label="", style=invis, height=0, width=0];', "}"]
    lines += [_box(f"p{number}_{box}", fields) for box, fields in panel.graph.nodes(data=True)]
    lines += [
        _arrow(f"p{number}_{source}", f"p{number}_{target}", fields)
        for source, target, fields in panel.graph.edges(data=True)
    ]
    return [*lines, "}"]


def as_dot(panels: Sequence[Panel]) -> str:
    lines = [
        "digraph referrers {",
        f'graph [fontname="{_FONT}", fontcolor="{_INK}", color="#d0d7de", style=rounded, labelloc=t, ranksep=0.22];',
        "graph [pad=0.15, nodesep=0.5];",
        f'node [fontname="{_FONT}", fontcolor="{_INK}", fontsize=11, shape=box, style="rounded,filled", height=0.3];',
        'node [margin="0.16,0.04"];',
        f'edge [fontname="{_FONT}", fontcolor="{_INK}", fontsize=10, color="#8c959f", arrowsize=0.7];',
    ]
    for number, panel in enumerate(panels):
        lines += _cluster(number, panel)
    return "\n".join([*lines, "}", ""])


@contextlib.contextmanager
def _native_messages_dropped() -> Iterator[None]:
    """Silence stderr during the block.

    The bundled font library complains on stderr of system font settings that are newer than it is.
    """
    saved = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


def can_draw() -> bool:
    """Return whether Graphviz is there. pygraphviz bundles it, but has no wheel for some platforms."""
    return bool(importlib.util.find_spec("pygraphviz") or shutil.which("dot"))


def _drawn(dot: str) -> bytes:
    if not can_draw():
        raise SnapdiffError("Drawing an SVG needs Graphviz. Install it, so that dot is on the PATH, or use --dot.")
    if not importlib.util.find_spec("pygraphviz"):
        done = subprocess.run(["dot", "-Tsvg"], input=dot.encode(), capture_output=True, check=False)
        if done.returncode:
            raise SnapdiffError(f"Graphviz's dot failed with status {done.returncode}. Reinstall it, or use --dot.")
        return done.stdout.replace(b"\r\n", b"\n")
    import pygraphviz  # slow to load, and needed for nothing else

    with _native_messages_dropped():
        return bytes(pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot"))


def as_svg(panels: Sequence[Panel]) -> str:
    svg = _drawn(as_dot(panels)).decode()
    # The titles are the internal names of boxes, which a browser would show as tooltips.
    return re.sub(r"<title>[^<]*</title>\n|<!--.*?-->\n", "", svg, flags=re.DOTALL)
