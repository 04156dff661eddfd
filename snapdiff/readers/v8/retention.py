"""The edges that count for retained sizes, by the rules of Chrome's DevTools, so that the sizes agree."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from snapdiff.graph.reach import reachable
from snapdiff.model.arrays import Ints, mask_of
from snapdiff.model.snapshot import Snapshot


@dataclass(frozen=True, eq=False)
class Retention:
    """A callable that returns the sources, targets and roots from which dominators are computed."""

    root: int
    weak_edges: Ints
    shortcuts: Ints
    weak_table_edges: Ints
    documents: Ints  # the group of DOM trees, which old files have

    def __call__(self, snapshot: Snapshot) -> tuple[Ints, Ints, Ints]:
        starts, targets, count = snapshot.ref_starts, snapshot.ref_targets, len(snapshot)
        sources = np.repeat(np.arange(count, dtype=np.int32), np.diff(starts))
        is_strong, is_shortcut = ~mask_of(self.weak_edges, len(targets)), mask_of(self.shortcuts, len(targets))
        from_root = sources == self.root
        in_page = reachable(starts, targets, is_strong, np.append(targets[from_root & is_shortcut], self.documents))
        holds = is_strong & (sources != targets) & (from_root | ~(is_shortcut | (in_page[targets] & ~in_page[sources])))
        holds[self.weak_table_edges] = False

        # What is cut off by that becomes the root's: first those that nothing leads to, then any that are left.
        tops = np.union1d(np.flatnonzero(~mask_of(targets[holds], count)), [self.root])
        adopted = np.union1d(tops, np.flatnonzero(~reachable(starts, targets, holds, tops)))
        sources, targets = sources[holds], targets[holds]
        at = np.full(len(adopted), np.searchsorted(sources, self.root))
        return np.insert(sources, at, self.root), np.insert(targets, at, adopted), np.array([self.root])
