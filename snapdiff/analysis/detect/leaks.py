"""One leak: the suspects that it is made of, and the path to each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from snapdiff.analysis.detect.blame import SHORTEST_CHAIN, Suspect
from snapdiff.analysis.detect.referrers import Referrers
from snapdiff.analysis.detect.routes import Link, Route, path_along, route_to
from snapdiff.analysis.series.growth import BeforeAfter, Growth
from snapdiff.analysis.series.history import ITEM_LABEL
from snapdiff.model.arrays import NONE, Ints, mask_of
from snapdiff.model.paths import HolderPath, repeat_of, steps_of
from snapdiff.storage.schema import Label, Ref


@dataclass(frozen=True, eq=False)
class Leak:
    """Suspects that have one cause."""

    parts: list[Suspect]  # the one that keeps most comes first
    referrers: list[Referrers]  # the other references that keep its growing objects alive

    @property
    def main(self) -> Suspect:
        return self.parts[0]

    @property
    def growth(self) -> Growth:
        return self.main.growth

    @property
    def is_sure(self) -> bool:
        return any(part.is_sure for part in self.parts)

    @cached_property
    def nodes(self) -> Ints:
        return np.concatenate([part.nodes for part in self.parts])

    @cached_property
    def objects(self) -> Ints:
        return np.concatenate([part.objects for part in self.parts])

    @cached_property
    def bytes(self) -> Ints:
        return self.growth.series(self.growth.bytes, self.nodes)

    def share_beside(self, native_bytes: Ints | None) -> float:
        """Return a series of native growth as a share of the objects' own."""
        return (
            0 if native_bytes is None else max(int(native_bytes[-1]), 0) / max(int(self.bytes[-1] - self.bytes[0]), 1)
        )

    @cached_property
    def by_type(self) -> BeforeAfter:
        return BeforeAfter(*map(np.concatenate, zip(*(part.by_type for part in self.parts), strict=True)))


def route_of(part: Suspect) -> Route:
    """Return the way from a root to the entry that stands for a suspect."""
    tree = part.growth.tree
    parent = int(tree.objects.parents[part.example])
    if part.grows_in_size or part.gains_only_parts or parent == NONE:
        return route_to(part.growth, part.example)
    return [*route_to(part.growth, parent), Link(part.example, tree.labels[tree.claimed_as[part.example]])]


def part_holder(leak: Leak, number: int) -> HolderPath:
    """Return the holder path of one of the leak's parts. A chain's path ends in its repeated link."""
    part, tree = leak.parts[number], leak.growth.tree
    step = leak.growth.labels[leak.growth.node_labels[leak.growth.node_of[part.example]]]
    parent = int(tree.objects.parents[part.example])
    # The series may have shown the entry's name to be data.
    is_data = step == ITEM_LABEL and part.entry_flags & (Ref.ITEM | Ref.KEY | Ref.HIDDEN) not in (Ref.ITEM, Ref.HIDDEN)
    is_data &= parent != NONE
    route = route_of(part)
    path = path_along(leak.growth, route[:-1], step) if is_data else path_along(leak.growth, route)
    # Most entries of a chain hang from one another, and not from the container.
    links = part.entries[tree.objects.parents[part.entries] != NONE]
    is_nested = not part.grows_in_size and len(links) > 2 * len(part.containers) + 2
    depth = tree.objects.line_totals(mask_of(links, len(tree.snapshot))).max() if is_nested else 0
    if depth >= SHORTEST_CHAIN:
        # The link that keeps most is the one to name: in a search tree, that is `parent` and not `children`.
        inner = links[leak.growth.node_of[tree.objects.parents[links]] >= part.tops.min()]
        link = int(inner[leak.growth.kept_bytes[inner].argmax()])
        labels: list[Label] = []
        while link != NONE and (not labels or leak.growth.node_of[link] not in part.tops):
            labels.append(tree.labels[tree.claimed_as[link]])
            parent = int(tree.objects.parents[link])
            link = NONE if parent == NONE else int(tree.host[parent])
        steps = sum(map(steps_of, reversed(labels)), ())
        if steps == steps_of(ITEM_LABEL):  # plain containers, in a line or else in a tree
            path = path.container.then(repeat_of(steps) if depth**2 >= len(links) else steps[0])
        elif steps and path.steps[-1:] != (repeat_of(steps),):
            path = path.then(repeat_of(steps))
    return path
