"""Growth that comes from how the snapshots were recorded, or from how the runtime shares its objects."""

from __future__ import annotations

import numpy as np

from snapdiff.analysis.detect.blame import Suspect
from snapdiff.analysis.detect.exemptions.exemption import Exemption
from snapdiff.analysis.series.history import ITEM_LABEL
from snapdiff.analysis.trend import Thresholds, per_interval
from snapdiff.model.paths import steps_of
from snapdiff.storage.schema import Ref, Trait

_FOOTPRINT_OBJECT_BYTES = 150
_FREE_LIST_LENGTH = 2000


def unrecorded(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt objects that only seem new, because the first snapshot left them out."""
    first, snapshot = suspect.growth.heaps[0].about, suspect.growth.snapshot
    missing = set(snapshot.about.parts) - set(first.parts)
    was_left_out = not missing.isdisjoint(snapshot.types[snapshot.type_of[suspect.example]].bases)
    if first.cutoff and not suspect.top_series[0]:
        was_left_out = suspect.top_series[-1] <= 2 * first.cutoff[0] or 0 < suspect.bytes[-1] <= 2 * first.cutoff[1]
    advice = "Record every snapshot in the same way, and in full."
    return Exemption("unrecorded", "is missing from the first snapshot", advice) if was_left_out else None


def footprint(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt the objects that the recording tool itself leaves. Without references, only their number tells."""
    snapshot = suspect.growth.snapshot
    objects = dict(snapshot.about.footprint).get(snapshot.types[snapshot.type_of[suspect.example]].name, 0)
    is_within = per_interval(suspect.bytes) <= _FOOTPRINT_OBJECT_BYTES * objects
    if (
        not objects
        or not is_within
        or (not suspect.grows_in_size and per_interval(suspect.top_series) > 1.25 * objects)
    ):
        return None
    return Exemption("profiler", "grew by no more than the tool itself may leave behind", "Nothing to fix.")


def one_each(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt small growth in a field of objects that do not multiply, since a field holds one object at most.

    Counters that outgrow the shared small integers look like this.
    """
    is_field = (
        not suspect.grows_in_size
        and not suspect.entry_flags & Ref.ITEM
        and len(np.unique(suspect.containers)) == len(suspect.objects)
    )
    is_field |= len(suspect.growth.heaps) == 2 and suspect.gains_only_parts and not suspect.share_with(Trait.OPAQUE)
    if not is_field or per_interval(suspect.bytes) >= thresholds.bytes:
        return None
    return Exemption("field", "fills one field of objects that do not multiply", "Nothing to fix.")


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
    is_full = "dict" in (container.name, *container.bases) or (container.name == "list" and storage[-1] == storage[-2])
    if entry.name != "int" or not is_full:  # a dict that really grows gains keys too
        return None
    return Exemption("field", "replaces shared small numbers in a container that does not grow", "Nothing to fix.")


def recycled(suspect: Suspect, thresholds: Thresholds) -> Exemption | None:
    """Exempt freed tuples that tracemalloc counts as live. Python keeps up to 2,000 of each length for reuse."""
    snapshot = suspect.growth.snapshot
    if not snapshot.types_with(Trait.RECYCLED)[snapshot.type_of[suspect.example]]:
        return None
    if len(suspect.objects) > _FREE_LIST_LENGTH or per_interval(suspect.bytes) >= thresholds.bytes:
        return None
    advice = f"Beyond {_FREE_LIST_LENGTH:,} blocks, they are reported as a leak."
    return Exemption("free-list", "may be freed objects that Python keeps for reuse", advice)
