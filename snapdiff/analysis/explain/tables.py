"""Builds the top-growth tables, and the totals of what was set aside as noise."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.analysis.series.history import delta_of_tables
from snapdiff.model.arrays import NONE
from snapdiff.model.report import Noise, Row
from snapdiff.model.stacks import site_text
from snapdiff.storage.schema import Root

_MOST_NOISE_TYPES = 10


def _rows(totals: BeforeAfter, key_text: Callable[[int], str], top: int) -> list[Row]:
    """Return the rows that changed, largest growth first. Only the keys that are shown are turned into text."""
    changed = np.flatnonzero(totals.count_delta | totals.bytes_delta)
    ranked = totals.where(
        changed[np.lexsort((-totals.count_delta[changed], -totals.bytes_delta[changed]))][: top or None]
    )
    rows = [
        Row(key_text(key), *metrics) for key, *metrics in zip(*(column.tolist() for column in ranked[1:]), strict=True)
    ]
    return sorted(rows, key=lambda row: (-row.bytes_delta, -row.count_delta, row.key))


def _by_type_name(growth: Growth, groups: BeforeAfter) -> list[Row]:
    names, numbers = np.unique(
        np.array([_type_key(info.name, info.space) for info in growth.types], object), return_inverse=True
    )
    return _rows(groups.totals_by(numbers[groups.keys]), lambda number: names[number], 0)


def _type_key(name: str, space: str) -> str:
    return f"{name} (GPU)" if space == "gpu" else name


def growth_tables(growth: Growth, keep_noise: bool, top: int) -> dict[str, list[Row]]:
    def shown(change: BeforeAfter) -> BeforeAfter:
        return change if keep_noise else change.where(growth.kinds[change.nodes] != Root.PROFILER)

    by_type, by_site = shown(growth.by_type), growth.by_site and shown(growth.by_site)
    by_holder = by_type.totals_by(by_type.nodes)
    by_holder = by_holder.where((by_holder.bytes_before | by_holder.bytes_after) != 0)  # V8 lists even small integers
    return {
        "type": _by_type_name(growth, by_type)[: top or None],
        "site": _rows(by_site.totals_by(by_site.keys), lambda site: site_text(growth.sites[site]), top)
        if by_site
        else [],
        "holder": _rows(by_holder, lambda node: str(growth.path(node)), top) if growth.snapshot.about.has_graph else [],
    }


def noise_totals(growth: Growth) -> list[Noise]:
    groups = growth.by_type.where(growth.kinds[growth.by_type.nodes] == Root.PROFILER)
    by_rule = {}
    for rule, nodes in growth.noise_by_rule.items():
        is_its = np.isin(groups.nodes, nodes)
        by_rule[f"{rule} ({rule.reason})"], groups = groups.where(is_its), groups.where(~is_its)
    roots = growth.nodes.nearest(np.flatnonzero(growth.nodes.parents == NONE))[groups.nodes]
    noise = []
    for reason, change in (
        *by_rule.items(),
        *(
            (f"data of {growth.path(root).root_category or growth.path(root)}", groups.where(roots == root))
            for root in np.unique(roots).tolist()
        ),
    ):
        rows = _by_type_name(growth, change)
        if bytes_delta := sum(row.bytes_delta for row in rows):
            noise.append(
                Noise(reason, [row.key for row in rows[:_MOST_NOISE_TYPES] if row.bytes_delta > 0], bytes_delta)
            )
    if tables_delta := delta_of_tables(growth.heaps):
        noise.append(Noise("profiler tables", [], tables_delta))
    return sorted(noise, key=lambda entry: (-entry.bytes_delta, entry.reason))
