"""Looks up what objects refer to: all of it, or by name their attributes and the members of a class or a module."""

from __future__ import annotations

import numpy as np

from snapdiff.model.arrays import Ints, Mask, spans
from snapdiff.model.snapshot import Snapshot
from snapdiff.storage.schema import Ref, TypeInfo

_MOST_REFERENCES = 5000


def targets_of(snapshot: Snapshot, objects: Ints) -> Ints:
    """Return what these objects refer to, once for each reference."""
    return np.asarray(snapshot.ref_targets[spans(snapshot.ref_starts, objects)[0]])


def references_to(snapshot: Snapshot, objects: Ints, that_hold: bool = True) -> Ints:
    """Return the references that keep these objects alive, or else those that do not. It passes over all references."""
    refs = np.flatnonzero(np.isin(snapshot.ref_targets, objects))
    holds = snapshot.label_flags[snapshot.ref_labels[refs]] & (Ref.WEAK | Ref.LAST_RESORT) == 0
    return np.asarray(refs[holds == that_hold])


def are_of_types(snapshot: Snapshot, objects: Ints, *names: str) -> Mask:
    return np.asarray(np.array([info.name in names for info in snapshot.types], np.bool_)[snapshot.type_of[objects]])


def instances_of(snapshot: Snapshot, name: str) -> Ints:
    """Return all objects of a class and of its subclasses."""
    is_wanted = np.array([info.is_a(name) for info in snapshot.types], np.bool_)
    return np.flatnonzero(is_wanted[snapshot.type_of])


def referring_to(snapshot: Snapshot, objects: Ints, *names: str) -> Ints:
    """Return those of the objects that refer directly to an object of one of these types."""
    refs, places = spans(snapshot.ref_starts, objects)
    return np.asarray(objects[np.unique(places[are_of_types(snapshot, snapshot.ref_targets[refs], *names)])])


def attributes_of(snapshot: Snapshot, obj: int, looks_in_dict: bool = True) -> dict[str, int]:
    """Return the objects that one object refers to, by the name of the attribute."""
    found: dict[str, int] = {}
    start = snapshot.ref_starts[obj]
    refs = slice(start, min(snapshot.ref_starts[obj + 1], start + _MOST_REFERENCES))
    for label, target in zip(snapshot.ref_labels[refs].tolist(), snapshot.ref_targets[refs].tolist(), strict=True):
        text, flags = snapshot.labels[label]
        if text == ".__dict__" and looks_in_dict:
            found |= attributes_of(snapshot, target, False)
        elif text.startswith(".") and not flags & Ref.ITEM:
            found[text[1:]] = target
    return found


def is_set(snapshot: Snapshot, obj: int, name: str) -> bool:
    """Whether an object has this attribute, and it is not None."""
    value = attributes_of(snapshot, obj).get(name)
    return value is not None and snapshot.types[snapshot.type_of[value]].name != "NoneType"


def members_of(snapshot: Snapshot, name: str) -> dict[str, int]:
    """Return the members of the module or the library's class that has this name."""
    found: dict[str, int] = {}
    for obj in snapshot.roots_by_label.get(name, ()):
        found |= attributes_of(snapshot, obj)
    return found


def members_of_class(snapshot: Snapshot, name: str) -> dict[str, int]:
    """Return the members of a class. One of the user's is no root, and is found in its module."""
    module, _, own_name = name.rpartition(".")
    if members := members_of(snapshot, name):
        return members
    cls = members_of(snapshot, module).get(own_name) if module else None
    return {} if cls is None else attributes_of(snapshot, cls)


def has_finalizer(snapshot: Snapshot, info: TypeInfo) -> bool:
    return any("__del__" in members_of_class(snapshot, name) for name in (info.name, *info.bases))


def prototypes_of(snapshot: Snapshot, obj: int, most: int = 6) -> list[dict[str, int]]:
    """Return the members of each prototype of a JavaScript object, the nearest first."""
    found: list[dict[str, int]] = []
    members = attributes_of(snapshot, obj)
    while "__proto__" in members and len(found) < most:
        found.append(members := attributes_of(snapshot, members["__proto__"]))
    return found
