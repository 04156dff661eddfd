"""Picks samples of the keys and the values in a container, where the snapshot knows any."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from snapdiff.graph.buckets import largest
from snapdiff.graph.holders import HolderTree
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.paths import StepKind, steps_of
from snapdiff.model.units import short_name
from snapdiff.storage.samples import SAMPLES_PER_CONTAINER
from snapdiff.storage.schema import Ref

_WINDOW = 5000  # references at each end of an object, so that a huge container takes no longer
_MOST_PARTS = 8
_MOST_TRIED = 12
_MOST_FIELDS = 4
_ENOUGH_CHARACTERS = 60


class Samples(NamedTuple):
    """A few of the newest keys and values of a container, as literals."""

    keys: list[str]
    values: list[str]


def samples_in(tree: HolderTree, containers: Iterable[int]) -> Samples:
    """Return samples from the first of some containers that has any."""
    if tree.snapshot.values is not None:
        for container in islice(containers, _MOST_TRIED):
            if any(found := _samples_in(tree, int(tree.host[container]))):
                return found
    return Samples([], [])


def sample_fields(tree: HolderTree, containers: Ints) -> dict[str, Any]:
    """Return the fields of a `Finding` with samples from the container that has most of its entries."""
    distinct, counts = np.unique(containers, return_counts=True)
    found = samples_in(tree, distinct[largest(counts, _MOST_TRIED)].tolist())
    return {"sample_keys": found.keys, "sample_values": found.values}


def samples_at(tree: HolderTree, objects: Ints) -> Samples:
    """Return samples of what these objects contain or, if they are entries, of the container that they are in."""
    objects = objects[:_MOST_TRIED]
    is_entry = _flags(tree, tree.claimed_as[objects]) & Ref.ITEM != 0
    is_entry &= tree.objects.parents[objects] != NONE
    containers = dict.fromkeys(np.where(is_entry, tree.objects.parents[objects], objects).tolist())
    if any(found := samples_in(tree, containers)):
        return found
    return Samples([], _first(map(partial(value_of, tree), objects.tolist()), _ENOUGH_CHARACTERS))


def samples_of(tree: HolderTree, obj: int) -> Samples:
    """Return samples of what one object contains, or else its value. Those of its siblings would pass for its own."""
    if tree.host[obj] == obj and any(found := samples_in(tree, [obj])):
        return found
    return Samples([], _first([value_of(tree, obj)]))


def value_of(tree: HolderTree, obj: int) -> str | None:
    """Return an object's value, or else its type with the fields that are known, such as `Job(id=7, ...)`."""
    snapshot, values = tree.snapshot, tree.snapshot.values
    if values is None:
        return None
    is_known = values.known(np.array([obj]))[0]
    if is_known and (text := values.text(obj)):
        return text
    if values.is_sampled and not is_known:  # only a None or a small number that it shares would be shown
        return None
    refs = _references(tree, obj)
    if np.count_nonzero(snapshot.label_flags[snapshot.ref_labels[refs]] & Ref.ITEM) > 2 * _MOST_FIELDS:
        return None  # a container has samples instead
    known = refs[values.known(snapshot.ref_targets[refs])][:_MOST_FIELDS]
    fields = []
    for ref in known.tolist():
        steps = steps_of(snapshot.labels[snapshot.ref_labels[ref]])
        if text := values.text(int(snapshot.ref_targets[ref])):
            fields.append(f"{steps[-1].name}={text}" if steps and steps[-1].name else text)
    if not fields:
        return None
    rest = ", ..." * (len(fields) < len(refs) or not values.is_sampled)
    return f"{short_name(snapshot.types[snapshot.type_of[obj]].name)}({', '.join(fields)}{rest})"


def _flags(tree: HolderTree, labels: Ints) -> Ints:
    return np.array([tree.labels[label].flags for label in labels.tolist()], np.int64)


def _references(tree: HolderTree, obj: int) -> Ints:
    """Return the references that a path can show, from an object and from its hidden parts."""
    snapshot, parts, shown = tree.snapshot, [obj], []
    for part in islice(parts, _MOST_PARTS):
        start, end = snapshot.ref_starts[part : part + 2].tolist()
        refs = np.append(
            np.arange(start, min(start + _WINDOW, end)), np.arange(max(start + _WINDOW, end - _WINDOW), end)
        )
        flags, targets = snapshot.label_flags[snapshot.ref_labels[refs]], snapshot.ref_targets[refs]
        shown.append(refs[flags & (Ref.HIDDEN | Ref.LAST_RESORT) == 0])
        is_part = (flags & (Ref.HIDDEN | Ref.LAST_RESORT | Ref.WEAK) == Ref.HIDDEN) & (tree.host[targets] != targets)
        parts += targets[is_part & (tree.objects.parents[targets] == part)][:_MOST_PARTS].tolist()
    return np.concatenate(shown)


def _samples_in(tree: HolderTree, container: int) -> Samples:
    snapshot, values = tree.snapshot, tree.snapshot.values
    assert values is not None
    refs = _references(tree, container)
    refs = refs[snapshot.label_flags[snapshot.ref_labels[refs]] & Ref.ITEM != 0]
    if values.ids_tell_age:
        refs = refs[np.argsort(snapshot.ids[snapshot.ref_targets[refs]], kind="stable")]
    labels, places = np.unique(snapshot.ref_labels[refs], return_inverse=True)
    kinds = [{step.kind for step in steps_of(snapshot.labels[label])} for label in labels.tolist()]
    is_key = np.array([StepKind.KEY in kind for kind in kinds], np.bool_)[places]
    has_key = values.have_keys(refs)
    keys = [values.key(ref) for ref in refs[has_key][::-1][:SAMPLES_PER_CONTAINER].tolist()]
    if keys and not isinstance(keys[0], str):  # the keys are objects among the entries
        is_key = has_key

    def texts(entries: Ints) -> Iterator[str | None]:
        objects = snapshot.ref_targets[entries[::-1]]
        objects = objects[values.known(objects)] if values.is_sampled else objects
        return (value_of(tree, obj) for obj in objects[:_MOST_TRIED].tolist())

    names = [key for key in keys if isinstance(key, str)]
    return Samples((names or _first(texts(refs[is_key])))[::-1], _first(texts(refs[~is_key]), _ENOUGH_CHARACTERS)[::-1])


def _first(texts: Iterable[str | None], enough: float = math.inf) -> list[str]:
    """Return a few distinct texts, and no more once they have `enough` characters."""
    found: list[str] = []
    for text in islice(filter(None, texts), SAMPLES_PER_CONTAINER):
        if text not in found and sum(map(len, found)) < enough:
            found.append(text)
    return found
