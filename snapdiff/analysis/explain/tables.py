"""The top-growth tables, and the totals of what was set aside as noise."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.analysis.series.history import metric
from snapdiff.model.arrays import NONE
from snapdiff.model.report import Noise, Row
from snapdiff.storage.schema import Root

_MOST_NOISE_TYPES = 10


def _rows(totals: BeforeAfter, key_text: Callable[[int], str], top: int) -> list[Row]:
    """The rows that changed, largest growth first. Keys are only spelled out for those that are shown."""
    changed = np.flatnonzero(totals.count_delta | totals.bytes_delta)
    ranked = totals.where(
        changed[np.lexsort((-totals.count_delta[changed], -totals.bytes_delta[changed]))][: top or None]
    )
    rows = [
        Row(key_text(key), *metrics) for key, *metrics in zip(*(column.tolist() for column in ranked[1:]), strict=True)
    ]
    return sorted(rows, key=lambda row: (-row.bytes_delta, -row.count_delta, row.key))


def _by_type_name(growth: Growth, cells: BeforeAfter) -> list[Row]:
    names, numbers = np.unique(
        np.array([_type_key(info.name, info.space) for info in growth.types], object), return_inverse=True
    )
    return _rows(cells.totals_by(numbers[cells.keys]), lambda number: names[number], 0)


def _type_key(name: str, space: str) -> str:
    return f"{name} (GPU)" if space == "gpu" else name


def growth_tables(growth: Growth, keep_noise: bool, top: int) -> dict[str, list[Row]]:
    def shown(span: BeforeAfter) -> BeforeAfter:
        return span if keep_noise else span.where(growth.kinds[span.nodes] != Root.PROFILER)

    by_type, by_site = shown(growth.by_type), growth.by_site and shown(growth.by_site)
    return {
        "type": _by_type_name(growth, by_type)[: top or None],
        "site": _rows(by_site.totals_by(by_site.keys), growth.sites.__getitem__, top) if by_site else [],
        "holder": _rows(by_type.totals_by(by_type.nodes), growth.path, top) if growth.snapshot.about.has_graph else [],
    }


def noise_totals(growth: Growth) -> list[Noise]:
    cells = growth.by_type.where(growth.kinds[growth.by_type.nodes] == Root.PROFILER)
    groups = {}
    for rule, nodes in growth.own_noise.items():
        is_its = np.isin(cells.nodes, nodes)
        groups[f"{rule} ({rule.reason})"], cells = cells.where(is_its), cells.where(~is_its)
    roots = growth.nodes.nearest(np.flatnonzero(growth.nodes.parents == NONE))[cells.nodes]
    noise = []
    for reason, span in (
        *groups.items(),
        *(
            (f"data of {growth.path(root).strip('<>')}", cells.where(roots == root))
            for root in np.unique(roots).tolist()
        ),
    ):
        rows = _by_type_name(growth, span)
        if bytes_delta := sum(row.bytes_delta for row in rows):
            noise.append(
                Noise(reason, [row.key for row in rows[:_MOST_NOISE_TYPES] if row.bytes_delta > 0], bytes_delta)
            )
    tables = metric(growth.heaps, "profiler_bytes")
    if tables is not None and tables[-1] != tables[0]:
        noise.append(Noise("profiler tables", [], int(tables[-1] - tables[0])))
    return sorted(noise, key=lambda entry: (-entry.bytes_delta, entry.reason))
