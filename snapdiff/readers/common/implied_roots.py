"""Adds the roots that a file implies without listing them: a profiler's objects, and those held from native code."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator

import numpy as np

from snapdiff.model.arrays import Ints, mask_of, spans
from snapdiff.model.snapshot import NO_NOTES, Roots, Snapshot
from snapdiff.storage.schema import IMMORTAL, KEY_LABEL, Label, Note, Ref, Root, Trait


def with_implied_roots(snapshot: Snapshot, refcounts: Ints | None = None) -> Snapshot:
    """Return the snapshot with roots added for profilers and, given `refcounts`, for native code."""
    labels, parts = list(snapshot.labels), [snapshot.roots]
    numbers = {label: number for number, label in enumerate(labels)}
    for kind, objects, texts, text_of in (*_profilers(snapshot), *_natively_held(snapshot, refcounts)):
        used, text_of = np.unique(text_of, return_inverse=True)
        for label in (Label(texts[text]) for text in used):
            if numbers.setdefault(label, len(labels)) == len(labels):
                labels.append(label)
        found = [numbers[Label(texts[text])] for text in used]
        parts.append(Roots(objects, np.array(found, np.int32)[text_of], np.full(len(objects), kind)))
    roots = Roots(*(np.concatenate(column).astype(np.int32) for column in zip(*parts, strict=True)))
    return dataclasses.replace(snapshot, labels=labels, roots=roots)


def _profilers(snapshot: Snapshot) -> Iterator[tuple[Root, Ints, list[str], Ints]]:
    """Yield the objects of profilers as roots.

    Noise is decided by who defined or allocated an object, never by its type's name.
    """
    defined = np.flatnonzero(np.array([bool(info.tool) for info in snapshot.types], np.bool_)[snapshot.type_of])
    yield Root.PROFILER, defined, [f"<{info.tool}>" for info in snapshot.types], snapshot.type_of[defined]
    if snapshot.stack_of is not None:
        # A profiler that reads `__dict__` makes the interpreter build one, but the attributes are still the program's.
        is_own_dict = np.array([label.text == ".__dict__" for label in snapshot.labels], np.bool_)
        own_dicts = mask_of(snapshot.ref_targets[is_own_dict[snapshot.ref_labels]], len(snapshot))
        allocated = np.flatnonzero(snapshot.stacks.by_profiler[snapshot.stack_of] & ~own_dicts)
        tools = [f"<{frame.tool}>" for frame in snapshot.stacks.frames]
        yield Root.PROFILER, allocated, tools, snapshot.stacks.sites[snapshot.stack_of[allocated]]


def _keys_of_ordered_dicts(snapshot: Snapshot) -> Ints:
    """Return the keys of each OrderedDict. It refers to each a second time, from its list of their order."""
    is_ordered = np.array([info.is_a("collections.OrderedDict") for info in snapshot.types], np.bool_)
    refs, _ = spans(snapshot.ref_starts, np.flatnonzero(is_ordered[snapshot.type_of]))
    is_key = np.array([label == KEY_LABEL or label.flags & Ref.WEAK != 0 for label in snapshot.labels], np.bool_)
    return np.asarray(snapshot.ref_targets[refs[is_key[snapshot.ref_labels[refs]]]])


def _natively_held(snapshot: Snapshot, refcounts: Ints | None) -> Iterator[tuple[Root, Ints, list[str], Ints]]:
    """Yield the objects that have more references than the graph explains.

    These count as roots only where nothing else reaches them, and have one label for each type.
    """
    if refcounts is not None and len(refcounts):
        uncounted = snapshot.ref_targets[(snapshot.label_flags & Ref.UNCOUNTED != 0)[snapshot.ref_labels]]
        known = np.bincount(snapshot.ref_targets, minlength=len(snapshot))
        known -= np.bincount(uncounted, minlength=len(snapshot))
        known += np.bincount(_keys_of_ordered_dicts(snapshot), minlength=len(snapshot))
        surplus = (refcounts > known) & (refcounts < IMMORTAL)
        held = np.flatnonzero(surplus & snapshot.types_with(Trait.COLLECTED)[snapshot.type_of])
        texts, text_of = [f"<native code: {info.name}>" for info in snapshot.types], snapshot.type_of[held]
        marks = snapshot.notes.get(Note.NAMES_HOLDER, NO_NOTES).objects
        refs = np.flatnonzero(mask_of(marks, len(snapshot))[snapshot.ref_targets])
        names = snapshot.noted(Note.NAMES_HOLDER, snapshot.ref_targets[refs])
        for holder, name in zip(snapshot.sources_of(refs), names, strict=True):
            text_of[held == holder] = len(texts)
            texts.append(f"<interpreter: {snapshot.names[name]}>")
        yield Root.NATIVE, held, texts, text_of
