"""Finds the nodes that a project's own noise rules set aside."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.model.arrays import Mask, mask_of, sum_by
from snapdiff.model.config import Rule


def _mostly(span: BeforeAfter, fits_key: Mask, node_count: int) -> Mask:
    """The nodes at which these keys are most of what changed."""
    changes = np.abs(span.bytes_delta) + np.abs(span.count_delta)
    return np.asarray(
        2 * sum_by(span.nodes, changes * fits_key[span.keys], node_count) > sum_by(span.nodes, changes, node_count)
    )


def _matching(growth: Growth, rule: Rule) -> Mask:
    fits = mask_of(growth.changed, len(growth.nodes))
    if rule.type is not None:
        is_named = np.array([rule.fits_type(info.name) for info in growth.types], np.bool_)
        cells = growth.by_type
        fits &= mask_of(cells.nodes[is_named[cells.keys] & (cells.count_delta != 0)], len(fits))
    if rule.site is not None:
        sites = np.array(list(map(rule.fits_site, growth.sites)), np.bool_)
        fits &= _mostly(growth.by_site, sites, len(fits)) if growth.by_site else False
    if rule.holder is not None:
        for node in np.flatnonzero(fits).tolist():
            fits[node] = rule.fits_holder(growth.path(node))
    return fits


def set_aside_by(rules: Sequence[Rule], growth: Growth) -> None:
    """What matches takes along all that it holds, and the storage and the keys of the container that it is in."""
    is_item = np.array([label.text.endswith("[*]") for label in growth.labels])[growth.node_labels]
    for rule in rules:
        matching = np.flatnonzero(_matching(growth, rule))
        nodes = np.flatnonzero(growth.nodes.nearest(matching) >= 0)
        containers = np.unique(growth.nodes.parents[matching[is_item[matching]]])
        containers = containers[containers >= 0]
        keys = np.flatnonzero(np.isin(growth.nodes.parents, containers) & is_item)
        growth.set_aside(np.concatenate([nodes, containers, np.flatnonzero(growth.nodes.nearest(keys) >= 0)]), rule)
