"""Accounts for the native structs behind tensors, surfaces and the like.

A snapshot has the size of such an object's data, but not that of the library's own record of it. For a small tensor
that record is the larger part, so a replay buffer that fills would pass for a native leak.
"""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.analysis.trend.snapshots import per_interval
from snapdiff.model.arrays import NONE, Ints, mask_of
from snapdiff.model.stacks import site_key, site_of
from snapdiff.storage.schema import SiteTotal, Trait

# Measured: 300 to 520 bytes for a tensor of torch, 300 for a surface and 650 in TensorFlow. An array of JAX has 1,300.
_MOST_STRUCT_BYTES, _MOST_IN_JAX = 768, 2048


def _wrappers_in(growth: Growth, groups: BeforeAfter) -> BeforeAfter:
    return groups.where(growth.types_with(Trait.WRAPPER)[groups.keys])


def wrapper_gain(growth: Growth, groups: BeforeAfter) -> int:
    """Return how many wrappers these totals by type have gained."""
    return max(int(_wrappers_in(growth, groups).count_delta.sum()), 0)


def sites_apart_from(growth: Growth, nodes: Ints, sites: list[SiteTotal]) -> list[SiteTotal]:
    """Return the sites of native growth that are on no stack of the objects in these nodes."""
    snapshot = growth.snapshot
    if snapshot.stack_of is None or not len(nodes) or not sites:
        return sites
    stacks = np.unique(snapshot.stack_of[mask_of(nodes, len(growth.nodes))[growth.node_of]])
    lines = {site_key(frame) for stack in stacks.tolist() for frame in snapshot.stacks[stack]}
    return [total for total in sites if site_key(site_of(total.stack)) not in lines]


def apart_from_wrappers(growth: Growth, sites: list[SiteTotal]) -> list[SiteTotal]:
    """Return the sites of native growth that made none of the wrappers that have become more."""
    wrappers = _wrappers_in(growth, growth.by_type)
    return sites_apart_from(growth, wrappers.nodes[wrappers.count_delta > 0], sites)


def is_of_wrappers(growth: Growth, series: Ints, apart: list[SiteTotal], least_leak_bytes: float) -> bool:
    """Return whether the structs of new wrappers can account for this growth.

    They cannot if the lines `apart` from them gain `least_leak_bytes` per interval, which would be a leak by itself.
    """
    wrappers, rate = _wrappers_in(growth, growth.by_type), per_interval(series)
    wrappers = wrappers.where(growth.row_of[wrappers.nodes] != NONE)
    counts = growth.series(growth.counts, np.unique(wrappers.nodes))
    # Their nodes have their parts too, so the series gives the shape and the wrappers' own gain gives the scale.
    gained = per_interval(counts) * min(abs(wrappers.count_delta.sum()) / max(abs(counts[-1] - counts[0]), 1), 1)
    is_jaxs = any(growth.types[key].name.startswith("jaxlib.") for key in wrappers.keys.tolist())
    is_small = 0 < rate <= (_MOST_IN_JAX if is_jaxs else _MOST_STRUCT_BYTES) * gained
    elsewhere = sum(total.size_bytes for total in apart)
    return bool(is_small and elsewhere < min(rate / 2, least_leak_bytes))
