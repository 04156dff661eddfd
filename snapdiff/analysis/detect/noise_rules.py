"""Finds the nodes that a project's own noise rules set aside."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np

from snapdiff.analysis.detect.routes import claimed_route, from_waiting_call
from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.model.arrays import NONE, Mask, mask_of, sum_by
from snapdiff.model.config import Rule
from snapdiff.model.paths import StepKind, path_of, steps_of
from snapdiff.model.stacks import site_text
from snapdiff.storage.schema import Label


def _mostly(change: BeforeAfter, fits_key: Mask, node_count: int) -> Mask:
    """Return the nodes at which these keys account for most of what changed."""
    changes = np.abs(change.bytes_delta) + np.abs(change.count_delta)
    return np.asarray(
        2 * sum_by(change.nodes, changes * fits_key[change.keys], node_count)
        > sum_by(change.nodes, changes, node_count)
    )


def _matching(growth: Growth, rule: Rule, paths_of: Callable[[int], list[str]]) -> Mask:
    fits = mask_of(growth.changed, len(growth.nodes))
    if rule.type is not None:
        is_named = np.array([rule.fits_type(info.name) for info in growth.types], np.bool_)
        groups = growth.by_type
        fits &= mask_of(groups.nodes[is_named[groups.keys] & (groups.count_delta != 0)], len(fits))
    if rule.site is not None:
        sites = np.array([rule.fits_site(site_text(site)) for site in growth.sites], np.bool_)
        fits &= _mostly(growth.by_site, sites, len(fits)) if growth.by_site else False
    if rule.holder is not None:
        for node in np.flatnonzero(fits).tolist():
            fits[node] = any(map(rule.fits_holder, paths_of(node)))
    return fits


def _is_any_entry(label: Label) -> bool:
    return any(step.kind in (StepKind.ITEM, StepKind.KEY) for step in steps_of(label)[-1:])


def set_aside_by(rules: Sequence[Rule], growth: Growth) -> None:
    """Mark as noise the nodes that match a rule, all that they hold, and the storage and keys of their container."""
    if not rules:
        return
    is_item = np.array(list(map(_is_any_entry, growth.labels)))[growth.node_labels]
    members = np.full(len(growth.nodes), NONE)
    members[growth.node_of] = np.arange(len(growth.node_of))

    @cache
    def paths_of(node: int) -> list[str]:
        """A rule is copied from a table, with the node's own path, or from a finding, which may start at a call."""
        obj = int(members[node])
        route = [] if obj == NONE else from_waiting_call(growth.tree, claimed_route(growth.tree, obj))
        return [str(growth.path(node)), str(path_of([link.label for link in route]))]

    for rule in rules:
        matching = np.flatnonzero(_matching(growth, rule, paths_of))
        nodes = np.flatnonzero(growth.nodes.nearest(matching) >= 0)
        containers = np.unique(growth.nodes.parents[matching[is_item[matching]]])
        containers = containers[containers >= 0]
        keys = np.flatnonzero(np.isin(growth.nodes.parents, containers) & is_item)
        growth.set_aside(np.concatenate([nodes, containers, np.flatnonzero(growth.nodes.nearest(keys) >= 0)]), rule)
