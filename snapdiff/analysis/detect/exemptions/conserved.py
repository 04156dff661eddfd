"""Growth of one path while objects only move, or come and go."""

from __future__ import annotations

import math

import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.exemptions.exemption import LEVELLED, Exemption
from snapdiff.analysis.series.growth import FEWEST_SAMPLES, Growth
from snapdiff.analysis.series.history import ITEM_LABEL
from snapdiff.analysis.series.working_set import PASSING_BYTES, has_floors, is_uneven
from snapdiff.analysis.trend.snapshots import Thresholds, per_interval
from snapdiff.model.arrays import NONE, Mask, mask_of
from snapdiff.model.paths import steps_of
from snapdiff.storage.schema import Root, Trait

_MOST, _ALIKE = 0.8, 1.05
_LOOK_ALIKES = 2
_MOST_DESTINATIONS = 4
_IN_FLIGHT = "is work in progress, which comes and goes"
_LARGE_STEP_BYTES = 1 << 20


def moved(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt objects that only move here from another path.

    That path must lose them in every interval, so a queue that feeds a log exempts nothing. Nor do jobs that gain a
    large result on the way.
    """
    growth = suspect.growth
    if not growth.snapshot.about.has_graph:
        return None
    table = growth.bytes if suspect.grows_in_size else growth.counts
    # The other side may have begun to lose only when this one began to gain.
    begins = int(np.argmax(np.diff(suspect.top_series) != 0))
    since = table[:, begins:]
    keeps_falling = ((np.diff(since) < 0) | (since[:, :-1] == 0)).all(axis=1) & (since[:, -1] < since[:, 0])
    losers = growth.changed[keeps_falling]
    losers = losers[growth.kinds[losers] != Root.GARBAGE]
    gain = suspect.top_series[-1] - suspect.top_series[0]
    if suspect.grows_in_size:
        # A list of objects that others hold too. Its twin is a container of its type that shrinks as fast.
        groups = growth.by_type
        same_type = groups.nodes[groups.keys == growth.type_numbers[growth.snapshot.type_of[suspect.example]]]
        sources = np.intersect1d(losers, same_type)
        losses = -np.diff(table[growth.row_of[sources]][:, [begins, -1]])[:, 0]
        sources = sources[np.abs(losses - gain) <= 0.25 * gain]
    else:
        members, matches = growth.earlier_members, growth.matches
        arrived = (matches != NONE) & np.isin(growth.node_of[matches], suspect.tops) & np.isin(members.nodes, losers)
        sources, arrivals = np.unique(members.nodes[arrived], return_counts=True)
        sampled = np.bincount(members.nodes, minlength=len(growth.nodes))[sources]
        moved = (arrivals / sampled * growth.counts[growth.row_of[sources], -2]).sum()
        with_parts = (growth.look_alikes != NONE) & np.isin(growth.node_of[growth.look_alikes], suspect.nodes)
        if moved < 0.5 * (suspect.top_series[-1] - suspect.top_series[-2]) or _share_gone(growth, with_parts) > 0.5:
            return None
    left = growth.series(table, sources)
    if not len(sources) or not _MOST * gain <= left[begins] - left[-1] <= _MOST_DESTINATIONS * gain:
        return None
    given_up = np.maximum(growth.bytes[:, begins] - growth.bytes[:, -1], 0).sum()
    if suspect.bytes[-1] - suspect.bytes[begins] > 2 * given_up + thresholds.bytes * (len(suspect.bytes) - 1):
        return None
    source = growth.path(int(sources[0]))
    return Exemption("moved", f"only moves here from {source}", "Nothing to fix: the total does not grow.")


def _share_gone(growth: Growth, chosen: Mask) -> float:
    """Return the share of these earlier members that are gone, though new objects may have their addresses; or 0.

    Only those that were sampled can tell, by their births.
    """
    now = growth.matches[chosen & (growth.earlier_members.births > 0)]
    if growth.births is None or not growth.snapshot.about.is_sampled or len(now) < FEWEST_SAMPLES:
        return 0
    return float((now == NONE).mean())


def _has_begun_to_fill(suspect: Suspect) -> bool:
    """Whether all of it is in the first entries of a container that the snapshot before had too, and not in a field."""
    growth, node = suspect.growth, int(suspect.tops[0])
    is_new = mask_of(growth.changed[growth.counts[:, -2] == 0], len(growth.nodes))
    if not is_new[node] or growth.counts[growth.row_of[node], :-1].any():
        return False
    while (parent := int(growth.nodes.parents[node])) != NONE and is_new[parent]:
        node = parent
    are_gone = growth.matches[growth.earlier_members.nodes == parent] == NONE
    return parent != NONE and bool(growth.is_item[node] and are_gone.sum() <= len(are_gone) / 2)


def in_flight(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt the work in progress of a busy program, such as a batch or the requests that are being served."""
    growth, series = suspect.growth, suspect.bytes
    is_small = np.ptp(series) <= PASSING_BYTES
    is_local = suspect.kind == Root.STACK and growth.trends.is_by_timer and len(series) > 2
    if not is_uneven(growth, series):  # a call's small batch can rise evenly by chance
        return _if_lines_swing(suspect) if is_small and is_local and suspect.has_new_container else None
    stayed = suspect.stayed
    if is_small and 0 < 2 * series[-2] <= series[:-2].max() and not suspect.is_sure:
        return Exemption(
            "working", _IN_FLIGHT, "It is small, and has been emptied before. A longer run would confirm it."
        )
    if suspect.grows_in_size:  # it may be one value that is rebuilt, so only a fall shows that it does not stay
        # A value may also begin late and then swell, so a large one's line must have had as much from the start.
        is_of_another_call = (
            is_local
            and not series[:-2].all()
            and ((is_small and not series[-3]) or suspect.line_memory.began_as_high(series))
        )
        is_one_larger_copy = is_small and not np.ptp(series[:-1])
        is_replaced = not stayed.any() and (is_of_another_call or is_one_larger_copy)
        may_stay = np.diff(series).min() >= 0 < series[-2] and not is_replaced
    elif stayed.sum() > max(len(stayed) / 2, _LOOK_ALIKES * is_small):
        may_stay = _share_gone(growth, np.isin(growth.earlier_members.nodes, suspect.nodes)) < _MOST
    else:
        may_stay = not is_small and _has_begun_to_fill(suspect)
    if may_stay:
        return None
    is_gone = stayed.sum() <= len(stayed) / 2 and (len(stayed) or has_floors(growth)) and not suspect.grows_in_size
    if is_gone and is_small and (len(stayed) or not suspect.sites):  # the floors are too coarse to contradict that
        advice = "It is small, and its entries have not been seen to stay. A longer run would confirm it."
        return Exemption("working", _IN_FLIGHT, advice)
    return _if_lines_swing(suspect)


def in_flight_on_gpu(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt the activations of a pass that is under way. No line has floors on the GPU, so the pool must show it."""
    growth = suspect.growth
    if suspect.kind != Root.STACK or not growth.trends.is_by_timer or len(growth.heaps) < 3:
        return None
    if suspect.share_on_gpu < 0.5 or 2 * suspect.stayed.sum() > len(suspect.stayed):
        return None
    if suspect.bytes[0] and np.diff(suspect.bytes).min() > 0:  # it may be one value that is made anew, ever larger
        return None
    reserved, used = np.array([heap.about.metrics.gpu_pools["PyTorch"] for heap in growth.heaps]).T
    was_as_large = used[-1] <= used[:-1].max() or suspect.bytes[-1] <= suspect.bytes[:-1].max()
    if not (0 < reserved[-1] <= reserved[-2] and was_as_large):
        return None
    return Exemption("working", _IN_FLIGHT, "Its tensors are new, and PyTorch has had as many on the GPU before.")


def _if_lines_swing(suspect: Suspect) -> Exemption | None:
    if not suspect.line_memory.explains(suspect.bytes):
        return None
    advice = "The memory of its lines has swung as widely before, and the least that they keep has not risen."
    return Exemption("working", _IN_FLIGHT, advice)


def replaced(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt chance drift in the total of objects that come and go. Fewer containers drift more."""
    growth, series = suspect.growth, suspect.top_series
    stayed, rises = suspect.stayed, np.diff(series)
    rates = rises / np.diff(growth.trends.times)  # a timer's intervals get longer
    is_even = any(some.min() >= (0.8 if len(rises) == 2 else 0.6) * some.mean() for some in (rises, rates))
    is_too_even = (is_even or len(rises) > 5) if suspect.is_sure else (is_even and len(rises) > 2)
    if not growth.is_one_process or not len(stayed) or is_too_even:
        return None
    containers = max(len(np.unique(suspect.containers)), 1)
    gain = series[-1] - series[0]
    is_beyond_chance = gain >= series[0] * min(max(2 / math.sqrt(containers), 0.2), 0.6)
    if (
        stayed.mean() >= _MOST
        or is_beyond_chance
        or (suspect.grows_in_size and containers == 1 and gain >= _LARGE_STEP_BYTES)
    ):
        return None
    return Exemption(
        "churn", "is replaced, not piled up", "The total drifts by chance. More snapshots would confirm it."
    )


def with_their_holders(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt undecided growth that only follows the number of its containers, if that has levelled."""
    growth, series = suspect.growth, suspect.top_series
    holders = growth.series(growth.counts, np.unique(growth.node_of[suspect.containers]))
    if suspect.is_sure or suspect.grows_in_size or not 0 < holders[0] < holders[-1]:
        return None
    keeps_pace = series[-1] / holders[-1] <= _ALIKE * series[0] / holders[0]
    return LEVELLED if keeps_pace and growth.trends.fit(holders, thresholds.objects).state == "levelled" else None


def larger_numbers(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt a full container that seems to gain objects as its integers pass 256 and stop being shared."""
    growth, snapshot = suspect.growth, suspect.growth.snapshot
    if suspect.grows_in_size or len(suspect.tops) > 1 or per_interval(suspect.bytes) >= thresholds.bytes:
        return None
    if not len(suspect.containers) or steps_of(growth.labels[growth.node_labels[suspect.tops[0]]]) != steps_of(
        ITEM_LABEL
    ):
        return None
    entry, container = (
        snapshot.types[snapshot.type_of[objects[0]]] for objects in (suspect.entries, suspect.containers)
    )
    storage = growth.series(growth.bytes, growth.nodes.parents[suspect.tops])
    is_full = container.is_a("dict") or (container.name == "list" and storage[-1] == storage[-2])
    if entry.name != "int" or not is_full:  # a dict that really grows gains keys too
        return None
    return Exemption("field", "replaces shared small numbers in a container that does not grow", "Nothing to fix.")


def no_larger(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt objects that get more while all that they keep gets smaller."""
    if suspect.bytes[-1] >= suspect.bytes[0] or suspect.share_with(Trait.OPAQUE):
        return None
    if suspect.growth.trends.rise(suspect.bytes, 1):
        return None
    return Exemption("churn", "gets more, but takes no more memory", "Nothing to fix: the total does not grow.")
