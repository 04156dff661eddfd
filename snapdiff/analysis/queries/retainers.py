"""Chooses the places in the grouped dominator tree at which memory piles up.

The top of the tree is true and useless: `__main__` retains everything. So a group that only leads to others is replaced
by them, down to the step at which objects become many. No chosen group is beneath another, so their figures add up.
"""

from __future__ import annotations

import heapq
from collections.abc import Collection, Iterator
from itertools import islice

import numpy as np

from snapdiff.analysis.explain.samples import Samples, samples_at
from snapdiff.analysis.queries.totals import Sites
from snapdiff.graph.retained import RetainedTree
from snapdiff.model.arrays import NONE, Ints, Mask
from snapdiff.model.query_results import Part, Retained
from snapdiff.storage.schema import Ref, Root

_NEARLY_ALL = 0.8
_LARGE_PART = 0.2  # of the group above it
_NOTABLE, _NEGLIGIBLE = 0.01, 0.0001  # of the heap
_MOST_DETAILED = 100


def _heavy_path(groups: RetainedTree, group: int, share: float) -> list[int]:
    """Return the group and its largest descendants, for as long as they have this share of what it retains."""
    path, least = [group], max(share * groups.retained_bytes[group], 1)
    while len(below := groups.children(path[-1], 1)) and groups.retained_bytes[below[0]] >= least:
        path.append(int(below[0]))
    return path


def _only_leads_on(groups: RetainedTree, group: int, notable_bytes: float) -> bool:
    """Whether the groups beneath it say more than the group itself, and leave out little."""
    tree, retained, children = groups.tree, groups.retained_bytes, groups.children(group, 2)
    if not len(children) or retained[children[0]] < min(_LARGE_PART * retained[group], notable_bytes):
        return False
    if groups.own_bytes[group] > (1 - _NEARLY_ALL) * retained[group]:
        return False
    are_entries = [
        groups.counts[child] > groups.counts[group]
        and tree.labels[tree.claimed_as[groups.examples[child]]].flags & Ref.ITEM
        for child in children
    ]
    if are_entries[0] and retained[children[0]] < _NEARLY_ALL * retained[group]:  # keys and values belong together
        return False
    # Many siblings are the answer, unless each of them holds still more objects than there are siblings.
    count, beneath = int(groups.counts[group]), _heavy_path(groups, int(children[0]), _LARGE_PART)
    return count <= 1 or int(groups.counts[beneath].max()) > count * count


def retainers(groups: RetainedTree, is_wanted: Mask) -> Iterator[int]:
    """Yield those of the wanted groups at which memory piles up, the largest first."""
    leads_to_wanted = groups.groups.subtree_totals(is_wanted) > 0
    retained, all_bytes = groups.retained_bytes, int(groups.own_bytes.sum())
    waiting: list[tuple[int, int, int, Ints]] = []  # the largest of each run of siblings, its place, and the run

    def offer(siblings: Ints, place: int) -> None:
        if place < len(siblings):
            heapq.heappush(waiting, (-int(retained[siblings[place]]), int(siblings[place]), place, siblings))

    def offer_children(group: int) -> None:
        children = groups.children(group)
        offer(children[leads_to_wanted[children]], 0)

    offer_children(NONE)
    while waiting and -waiting[0][0] > _NEGLIGIBLE * all_bytes:
        _, group, place, siblings = heapq.heappop(waiting)
        offer(siblings, place + 1)
        if _only_leads_on(groups, group, _NOTABLE * all_bytes):
            offer_children(group)
        elif is_wanted[group]:
            yield group


def main_sites(groups: RetainedTree, sites: Sites, chosen: list[int]) -> Ints:
    """Return the frame that made most of each group, or NONE. None of the groups may be beneath another."""
    row_of = np.full(len(groups.groups), NONE, np.int32)
    row_of[chosen] = np.arange(len(chosen))
    # The line that made the objects themselves is the one to fix. What they hold may come from anywhere.
    own, held = (sites.main(rows[groups.group_of], len(chosen)) for rows in (row_of, groups.groups.inherit(row_of)))
    return np.where(own == NONE, held, own)


def largest_retainers(groups: RetainedTree, sites: Sites, top: int, kinds: Collection[Root]) -> list[Retained]:
    """Return the `top` largest retainers beneath these kinds of root, or all of them for 0."""
    is_wanted = np.isin(groups.tree.kind_of[groups.examples], list(kinds))
    chosen = list(islice(retainers(groups, is_wanted), top or None))
    frames = main_sites(groups, sites, chosen).tolist()

    def part(group: int) -> Part:
        figures = int(groups.counts[group]), int(groups.retained_bytes[group])
        return Part(str(groups.path(group)), groups.type_name(group), *figures)

    rows = []
    for number, (group, frame) in enumerate(zip(chosen, frames, strict=True)):
        deepest = _heavy_path(groups, group, 0.5)[-1]
        is_detailed = number < _MOST_DETAILED
        samples = samples_at(groups.tree, groups.examples[group : group + 1]) if is_detailed else Samples([], [])
        rows.append(
            Retained(
                **vars(part(group)),
                largest_part=None if deepest == group else part(deepest),
                site=sites.text(frame),
                sample_keys=samples.keys,
                sample_values=samples.values,
            )
        )
    return rows
