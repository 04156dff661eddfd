"""Finds modules that a program keeps loading under new names. Each is a root of its own, so no holder grows."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.exemptions.imports import are_installed
from snapdiff.analysis.detect.storing import making_stack, users_frame
from snapdiff.analysis.explain.findings import finding_id, site_fields, trend_fields
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.trend.snapshots import Thresholds, per_interval
from snapdiff.model.arrays import NONE, Ints, mask_of
from snapdiff.model.report import Finding

_KIND = "modules"
_ADVICE = (
    "sys.modules keeps every module until the program ends. Load each only once, or delete its entry from sys.modules "
    "when it is done with."
)


def find_new_modules(growth: Growth, thresholds: Thresholds, leaking: Ints) -> tuple[list[Finding], Ints]:
    """Return a finding and its nodes, if many modules that no package has installed come in every interval."""
    modules = growth.modules[growth.first_seen[growth.modules] > 0]
    modules = modules[~are_installed(growth, modules)]
    counts = np.bincount(growth.first_seen[modules], minlength=len(growth.heaps)).cumsum()
    if len(counts) < 3 or not np.diff(counts).all() or not growth.trends.rise(counts, thresholds.objects):
        return [], modules[:0]
    nodes = np.setdiff1d(np.flatnonzero(growth.nodes.nearest(modules) != NONE), leaking)
    sizes = growth.series(growth.bytes, nodes)
    stack = making_stack(growth, np.flatnonzero(mask_of(modules, len(growth.nodes))[growth.node_of]))
    finding = Finding(
        finding_id(_KIND),
        _KIND,
        "Ever more modules are loaded",
        _ADVICE,
        types=["module"],
        names=[growth.labels[label].text for label in growth.node_labels[modules[-3:]]],
        holder="sys.modules[*]",
        **site_fields([*filter(None, [users_frame(stack)])], stack),
        count_per_interval=round(per_interval(counts), 2),
        bytes_per_interval=round(per_interval(sizes)),
        **trend_fields(growth.trends.fit(counts, thresholds.objects)),
        bytes_by_snapshot=sizes.tolist(),
    )
    return [finding], nodes
