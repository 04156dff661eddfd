"""Growth that something is going to end: a declared bound, the collector, or the end of a warm-up."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.bounds import declared_bound, unbounded_lists
from snapdiff.analysis.detect.exemptions.exemption import Exemption
from snapdiff.analysis.trend import Thresholds, per_interval
from snapdiff.model.arrays import NONE
from snapdiff.model.units import size
from snapdiff.storage.schema import Origin, Root, Trait

_ENGINE_FLOOR, _ENGINE_RATIO, _FAR_BEYOND = 128, 1.5, 10
_MOST_UNSWEPT = 2000
_NUMBERS = ("float", "int", "numpy.number")
_WEEK_S, _SLIGHT_SHARE = 7 * 86400, 0.001


def collectable(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt garbage in cycles, unless the collector never runs."""
    before, after = (suspect.growth.heaps[end].about.metrics for end in (-2, -1))
    is_never_collected = after.collector_enabled == 0 and before.full_collections == after.full_collections
    if suspect.kind != Root.GARBAGE or is_never_collected:
        return None
    return Exemption(
        "garbage",
        "waits for the garbage collector",
        "A full collection frees it. If the peaks are too high, break the reference cycles or call gc.collect().",
    )


def bounded(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt a container whose declared limit fits in the machine's memory."""
    bound, limit = declared_bound(suspect), suspect.growth.snapshot.about.metrics.limit_bytes
    if bound is None or (limit is not None and bound[1] > limit) or unbounded_lists(suspect):
        return None
    capacity, bound_bytes = bound
    title = f"is limited to {capacity:,} entries, about {size(bound_bytes)}"
    return Exemption("declared-bound", title, "Nothing to fix, if that size suits the machine.", bound_bytes)


def imported(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt what an import adds to the tables of other libraries. With a third snapshot, the trend decides."""
    growth = suspect.growth
    if len(growth.heaps) > 2 or suspect.kind == Root.USER or not growth.is_newly_imported.any():
        return None
    snapshot = growth.snapshot
    if snapshot.stack_of is not None:
        is_users = np.array([*(frame.origin == Origin.USER for frame in snapshot.stacks.frames), False])
        made_by_user = is_users[snapshot.stacks.sites[snapshot.stack_of[suspect.entries]]].sum()
        if made_by_user >= (suspect.top_series[-1] - suspect.top_series[0]) / 2 or (
            suspect.grows_in_size and made_by_user
        ):
            return None
    imported = growth.series(growth.bytes, np.flatnonzero(growth.is_newly_imported))
    if suspect.bytes[-1] - suspect.bytes[0] > imported[-1] - imported[0]:
        return None
    return Exemption("import", "grew along with an import", "A third snapshot would confirm that it has stopped.")


def engine(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt slight growth of an engine's own working memory, which takes long to warm up."""
    series = suspect.bytes
    if suspect.share_with(Trait.ENGINE) < 0.5 or suspect.share_with(Trait.PLUMBING) < 0.99:
        return None
    times_floor = per_interval(series) / (_ENGINE_FLOOR * thresholds.bytes)
    if times_floor >= _FAR_BEYOND or (times_floor >= 1 and series[-1] >= _ENGINE_RATIO * series[0]):
        return None
    return Exemption("engine", "is the engine's own, and grew little", "Nothing to fix, unless it goes on for hours.")


def swept(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt a few dead weak references, which libraries such as pandas and sqlite3 clear only now and then."""
    snapshot = suspect.growth.snapshot
    are_weak = snapshot.types_with(Trait.WEAK)[snapshot.type_of[suspect.objects]].mean() >= 0.95
    if not are_weak or len(suspect.objects) > _MOST_UNSWEPT:
        return None
    advice = f"They keep nothing alive. Beyond {_MOST_UNSWEPT:,} of them, they are reported as a leak."
    return Exemption("weak-references", "waits to be swept out", advice)


def statistics(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt a library's slight record of numbers, such as a reward for each episode.

    It has no end, but no run lasts long enough for it to matter.
    """
    growth, snapshot, tree = suspect.growth, suspect.growth.snapshot, suspect.growth.tree
    owners = tree.objects.parents[tree.host[suspect.containers]]
    if not len(owners) or (owners == NONE).any():
        return None
    owner_types = [snapshot.types[number] for number in np.unique(snapshot.type_of[tree.host[owners]])]
    held = {snapshot.types[number] for number in np.unique(snapshot.type_of[suspect.objects])}
    are_numbers = all(not {info.name, *info.bases}.isdisjoint((*_NUMBERS, "list")) for info in held)
    if not are_numbers or any(info.origin != Origin.LIBRARY for info in owner_types):
        return None
    metrics, gain = snapshot.about.metrics, int(suspect.bytes[-1] - suspect.bytes[0])
    lasts_a_week = growth.elapsed_s and gain * _WEEK_S < growth.elapsed_s * (metrics.limit_bytes or 0)
    if not lasts_a_week and per_interval(suspect.bytes) >= _SLIGHT_SHARE * (metrics.resident_bytes or 0):
        return None
    advice = "It has no limit, so clear it now and then in a program that runs for weeks."
    return Exemption("statistics", "is a library's running record of numbers, too slight to matter", advice)
