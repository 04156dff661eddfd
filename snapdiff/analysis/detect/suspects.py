"""Sorts everything that grew into leaks and exempt growth."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.detect.blame import MOST_PARTS, Blame, Suspect
from snapdiff.analysis.detect.bounds import expired_by, share_beyond_limit, unbounded_holders
from snapdiff.analysis.detect.exemptions import exemption_of
from snapdiff.analysis.detect.exemptions.bounded import waits_for_collector
from snapdiff.analysis.detect.exemptions.copies import COPY, passing_copies
from snapdiff.analysis.detect.exemptions.exemption import BELOW_THRESHOLDS, LEVELLED, Exemption
from snapdiff.analysis.detect.hidden_entries import hidden_rates
from snapdiff.analysis.detect.linked_entries import Linking, linking_of
from snapdiff.analysis.series.growth import Growth
from snapdiff.analysis.series.survivors import Survivors
from snapdiff.analysis.trend.snapshots import Rises, Thresholds, per_interval
from snapdiff.model.arrays import NONE, Ints, Mask, mask_of
from snapdiff.storage.schema import Root

MOST_LEAKING = 200  # a limit on the work of explaining. Exempt suspects do not count, so it cannot change a verdict.
MOST_BOUNDED = 10
_MOST_SLOT_BYTES = 128  # for each entry of a hash table that has just doubled
_SLOT_BYTES, _SAME_SIZE = 8, 1.01
_LEAST_OWNER_SHARE = 0.8  # of the rate of its field
_INTERVALS_THAT_ADD_UP = 16  # growth below the thresholds is a suspect once it totals this many intervals' worth


class Suspects(NamedTuple):
    leaking: list[Suspect]
    exempt: list[tuple[Suspect, Exemption]]
    small: Iterator[Suspect]  # below the thresholds, and not yet checked for an exemption


def find_suspects(growth: Growth, thresholds: Thresholds, set_aside: Mask) -> Suspects:
    """Return what has not levelled. Sure growth is blamed first, so that an undecided holder cannot absorb it."""
    counts = growth.trends.rises(growth.counts, thresholds.objects)
    sizes = _following_entries(growth, growth.trends.rises(growth.bytes, thresholds.bytes), counts, thresholds)
    fills_slots = _fill_slots(growth, counts.are_sure | sizes.are_sure, thresholds)
    counts, sizes = (rises._replace(are_sure=rises.are_sure & ~fills_slots) for rises in (counts, sizes))
    added_up = np.where(sizes.are_sure, max((len(growth.heaps) - 1) / _INTERVALS_THAT_ADD_UP, 1), 1)
    multiplying = _with_owners(growth, counts._replace(are_sure=counts.are_sure | _sure_by_size(growth, sizes)))
    sure = Blame(growth, counts.rates * multiplying, sizes.rates * sizes.are_sure, thresholds, is_sure=True)
    undecided = Blame(growth, counts.rates, np.maximum(sizes.rates * added_up, hidden_rates(growth)), thresholds)
    leaking: list[Suspect] = []
    exempt: list[tuple[Suspect, Exemption]] = []
    taken = set_aside.copy()
    for blame in (sure, undecided):
        for suspect in blame.suspects(taken.copy()):
            if len(leaking) == MOST_LEAKING:
                break
            taken[suspect.nodes] = True
            if exemption := exemption_of(suspect, thresholds):
                exempt.append((suspect, exemption))
            else:
                leaking.append(replace(suspect, is_sure=False) if _may_yet_level(suspect) else suspect)
    leaking = _without_thread_states(_without_parts_of(exempt, leaking))
    copies = passing_copies(leaking)
    leaking, exempt = [one for one in leaking if one not in copies], [*exempt, *((one, COPY) for one in copies)]
    small = (sure if len(growth.heaps) > 2 else undecided).suspects(taken, are_large=False)
    return Suspects(leaking, exempt, islice(small, MOST_LEAKING))


def find_survivors(growth: Growth, thresholds: Thresholds, taken: Mask) -> list[Suspect]:
    """Return the entries outside `taken` that stay while the others in their container come and go.

    They are never sure, since they may be meant to live longer than the series lasts.
    """
    if not growth.has_survivors.any():
        return []
    # What stays beneath the holders of a leak is that leak.
    is_free = growth.nodes.subtree_totals(taken.astype(np.int64)) == 0
    if not len(tops := growth.nodes.topmost(np.flatnonzero(growth.has_survivors & is_free))):
        return []
    survivors = Survivors(growth, tops)
    counts, sizes = (
        growth.trends.rises(table * survivors.is_estimated[growth.changed, None], least).rates
        for table, least in ((survivors.counts, thresholds.objects), (survivors.bytes, thresholds.bytes))
    )
    blame, found = Blame(survivors, counts, sizes, thresholds), []
    for suspect in islice(blame.suspects(taken | ~survivors.is_estimated), MOST_LEAKING):
        whole = replace(suspect, growth=growth)
        # A full cache keeps its favourites too, but its total does not move.
        may_hide_them = np.ptp(whole.top_series) >= per_interval(suspect.top_series)
        if may_hide_them and suspect.has_survivors and not exemption_of(whole, thresholds):
            found.append(suspect)
    return found


def _may_yet_level(suspect: Suspect) -> bool:
    """Whether only what happens later can tell: to the oldest entries, or to the size of a value that is made anew."""
    is_expiring = expired_by(suspect) is not None and not unbounded_holders(suspect)
    may_be_dropped = waits_for_collector(suspect) or share_beyond_limit(suspect) is not None
    return is_expiring or may_be_dropped or suspect.is_rebuilt or linking_of(suspect) is Linking.BACKWARDS


def _following_entries(growth: Growth, sizes: Rises, counts: Rises, thresholds: Thresholds) -> Rises:
    """Judge the storage of a container by its entries, since it grows in steps and seldom shrinks."""
    parents, rates, are_sure = growth.nodes.parents[growth.changed], sizes.rates.copy(), sizes.are_sure.copy()
    is_entry = growth.is_item[growth.changed] & np.isin(parents, growth.changed[rates > 0])
    has_rising = mask_of(parents[is_entry & (counts.rates > 0)], len(growth.nodes))
    for row in np.flatnonzero(is_entry).tolist():
        entries, table = growth.counts[row], growth.row_of[parents[row]]
        if np.ptp(growth.bytes[table]) > _MOST_SLOT_BYTES * (entries.max() - entries[0]):
            continue  # it has other entries besides
        # A list may have any number of slots that hold None.
        is_hashed = growth.types[growth.node_types[parents[row]]].is_a("dict", "set")
        if is_hashed and not has_rising[parents[row]] and (np.diff(entries) < 0).any():
            rates[table] = are_sure[table] = 0
        elif are_sure[table] and growth.trends.fit(entries, thresholds.objects).shape == "slowing":
            are_sure[table] = False
    return sizes._replace(rates=rates, are_sure=are_sure)


def _holders(growth: Growth) -> tuple[Ints, Ints]:
    """Return the parent of each changed node, and that parent's row among the changed nodes. Either may be NONE."""
    parents = growth.nodes.parents[growth.changed]
    return parents, np.where(parents == NONE, NONE, growth.row_of[parents])


def _fill_slots(growth: Growth, candidates: Mask, thresholds: Thresholds) -> Mask:
    """Return which changed nodes only fill the slots of holders whose number has slowed, like the values of a Q-table.

    Neither they nor those holders get larger, so they stop when the holders do, only later.
    """
    counts, used = growth.counts, growth.bytes
    parents, owners = _holders(growth)
    each = used / np.maximum(counts, 1)
    keeps_size = (counts[:, 0] > 0) & (counts[:, -1] > counts[:, 0]) & (each[:, -1] <= _SAME_SIZE * each[:, 0])
    fits = (owners != NONE) & keeps_size & keeps_size[owners] & (_SLOT_BYTES * counts[:, -1] <= used[owners, -1])
    # A deque, a dict or a set keeps its size while it fills its spare room. The size of a list is that of its entries.
    is_list = np.array([info.name in ("list", "tuple") for info in growth.types], np.bool_)
    fits &= ~growth.is_item[growth.changed] | is_list[growth.node_types[parents]]
    rows = np.unique(owners[fits & candidates]).tolist()
    slowed = [row for row in rows if growth.trends.fit(counts[row], thresholds.objects).shape == "slowing"]
    return np.asarray(fits & np.isin(owners, slowed))


def _sure_by_size(growth: Growth, sizes: Rises) -> Mask:
    """Return which changed nodes are entries whose number explains a sure rise in their bytes, or in their container's.

    Without this they would pass for objects that get larger, and their container would be judged without them.
    """
    counts, used = growth.counts, growth.bytes
    gains, parents = counts[:, -1] - counts[:, 0], growth.nodes.parents[growth.changed]
    is_by_number = sizes.are_sure & (
        2 * gains * used[:, 0].astype(np.float64) >= (used[:, -1] - used[:, 0]) * counts[:, 0]
    )
    has_more = growth.is_item[growth.changed] & (gains >= len(growth.heaps) - 1)
    return np.asarray(has_more & (is_by_number | np.isin(parents, growth.changed[sizes.are_sure])))


def _with_owners(growth: Growth, counts: Rises) -> Mask:
    """Return which changed nodes surely multiply: by their own series, or along with their keys or one of their fields.

    A field holds one object. Its series is the steadier one where owners without it come and go, as requests do.
    """
    parents, owners = _holders(growth)
    keeps_pace = (counts.rates[owners] >= _LEAST_OWNER_SHARE * counts.rates) & (counts.rates > 0)
    # Where owners never go, a field that gains more than they do is filling in among the old ones.
    gains = np.diff(growth.counts)
    keeps_pace &= (gains[owners] < 0).any(axis=1) | (gains[owners, -1] >= _LEAST_OWNER_SHARE * gains[:, -1])
    is_entry = (parents != NONE) & growth.is_item[growth.changed]
    is_field = (owners != NONE) & ~is_entry & keeps_pace
    are_sure = counts.are_sure | (is_entry & (counts.rates > 0) & np.isin(parents, parents[is_entry & counts.are_sure]))
    while not are_sure[raised := owners[is_field & are_sure]].all():
        are_sure[raised] = True
    return np.asarray(are_sure)


def _without_parts_of(exempt: list[tuple[Suspect, Exemption]], leaking: list[Suspect]) -> list[Suspect]:
    """Drop the lost objects that one line made along with exempt ones, and in like numbers.

    Many C types do not tell the collector what they hold, and then their parts only seem to be lost.
    """

    def is_part(lost: Suspect, owner: Suspect) -> bool:
        gains = (suspect.by_type.count_delta.sum() for suspect in (lost, owner))
        return bool(set(lost.sites[:1]) & set(owner.sites)) and next(gains) <= MOST_PARTS * next(gains)

    owners = [suspect for suspect, _ in exempt if suspect.kind != Root.NATIVE]
    return [one for one in leaking if not (len(one.lost_counts) and any(is_part(one, owner) for owner in owners))]


def _without_thread_states(leaking: list[Suspect]) -> list[Suspect]:
    """Drop the few small objects that the interpreter holds for each new thread, such as its context and arguments."""

    def is_state(held: Suspect) -> bool:
        count, size_bytes = held.by_type.count_delta.sum(), held.by_type.bytes_delta.sum()
        return any(0 < count <= MOST_PARTS * threads and size_bytes < gain_bytes / 2 for threads, gain_bytes in gains)

    if all(one.kind != Root.NATIVE for one in leaking):
        return leaking
    gains = [(one.new_threads, one.by_type.bytes_delta.sum()) for one in leaking]
    return [one for one in leaking if not (one.kind == Root.NATIVE and is_state(one))]


def find_levelled(growth: Growth, thresholds: Thresholds, taken: Mask) -> Iterable[tuple[Suspect, Exemption]]:
    """Yield the largest suspects that grew at some time but do not keep growing, each with the reason."""
    counts, sizes = (table.max(axis=1, initial=0) - table[:, 0] for table in (growth.counts, growth.bytes))
    for suspect in islice(Blame(growth, counts, sizes, thresholds).suspects(taken), MOST_BOUNDED):
        if suspect.bytes.max() - suspect.bytes[0] >= thresholds.bytes:
            rate = growth.trends.rise(suspect.bytes, thresholds.bytes / _INTERVALS_THAT_ADD_UP)
            yield suspect, exemption_of(suspect, thresholds) or (BELOW_THRESHOLDS if rate else LEVELLED)
