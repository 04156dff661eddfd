"""Prepares a finding's referrer graph for the page."""

from __future__ import annotations

import re
from typing import NamedTuple

from markupsafe import Markup

from snapdiff.model.retention_graph import ReferrerGraph
from snapdiff.render.graphviz import Panel, as_svg

_WIDEST_IN_COLUMN_PT = 480  # the column beside a finding would shrink the text of a wider graph too much


class Drawing(NamedTuple):
    """A graph as SVG, and what its key must explain."""

    svg: Markup
    is_wide: bool
    roles: set[str]
    has_cut: bool


def drawing_of(graph: ReferrerGraph) -> Drawing:
    svg = as_svg([Panel("", [], graph)])
    svg = re.sub(r' id="\w+"', "", svg[svg.index("<svg") :])  # every graph has the same ids
    return Drawing(
        Markup(svg),
        is_wide=float(re.findall(r'width="([\d.]+)pt"', svg)[0]) > _WIDEST_IN_COLUMN_PT,
        roles={fields["role"] for _, fields in graph.nodes(data=True)},
        has_cut=any(fields["cut"] for _, _, fields in graph.edges(data=True)),
    )
