"""Replaces the names in a snapshot, by its runtime's policy, and changes nothing else."""

from __future__ import annotations

import dataclasses
import functools
import re
from collections.abc import Callable

import numpy as np

from snapdiff.graph.hashing import factorize, pair
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.name_patterns import CLONE_MARKS, NO_HOLDER
from snapdiff.model.notes import ReportNote, note
from snapdiff.model.snapshot import Notes, Snapshot, SnapshotInfo
from snapdiff.model.stacks import site_text
from snapdiff.model.units import short_name
from snapdiff.redaction.policies.base import Policy
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import NAMING_NOTES, OWN_EXTENSION, Frame, Label, Note, Root, SiteTotal, TypeInfo

# The shapes of label that the capture code and the readers make.
_FIXED = re.compile(
    r"|\[\*\]|\.keys\(\)\[\*\]|\.<(timers|listeners|callback|bound this|bound function|temporary)>(\[\*\])?"
    r"|<(constants|garbage|scene|untitled scene)>"
    r"|<interpreter: os\.register_at_fork\((before|after_in_parent|after_in_child)\)>"
).fullmatch
_ONE_NAME = re.compile(r'(\.<closure |\["|\[Symbol\()(.*)(>|"\]|\)\])', re.DOTALL).fullmatch
_COMPONENT = re.compile(r"(:|->)(.*)", re.DOTALL).fullmatch
_UNHELD = re.compile(
    rf"<(engine|loaded asset|{NO_HOLDER}|GC handle|native code): (.*?)( clones)?>(?: (.*))?", re.DOTALL
).fullmatch
_IS_SHAPE = re.compile(r"-?\d+ x -?\d+ pixels|[-\d,]+ vertices").fullmatch


class Renaming:
    """Applies a policy to every name in its snapshot."""

    def __init__(self, policy: Policy) -> None:
        self._policy, self._snapshot = policy, policy.snapshot
        self._labels: Table[Label] = Table()
        self._frame = functools.cache(policy.frame)
        self._types = {info.name: policy.type_name(info.name, info) for info in self._snapshot.types}
        self._type_names = {short_name(old): short_name(new) for old, new in self._types.items()} | self._types
        self._sites = {
            text(frame): text(self._frame(frame))
            for frame in self._snapshot.stacks.frames
            for text in (site_text, _line_text, _function_text)
        }

    def redacted(self) -> Snapshot:
        """Return a copy of the snapshot with its private names replaced."""
        snapshot, roots = self._snapshot, self._snapshot.roots
        root_labels = self._relabelled(roots.labels, roots.kinds, lambda text, kind: self._root(text, Root(kind)))
        ref_labels = self._relabelled(snapshot.ref_labels, self._owners(root_labels), self._step)
        names, notes = self._names()
        return dataclasses.replace(
            snapshot,
            about=self._about(snapshot.about),
            ref_labels=ref_labels,
            roots=roots._replace(labels=root_labels),
            types=list(map(self._type, snapshot.types)),
            labels=list(self._labels),
            names=names,
            notes=notes,
            values=None,
            stacks=dataclasses.replace(snapshot.stacks, frames=list(map(self._frame, snapshot.stacks.frames))),
        )

    def _type(self, info: TypeInfo) -> TypeInfo:
        name = self._policy.type_name(info.name, info)
        is_engines = name == info.name and info.space != "heap" and self._snapshot.about.runtime == "unity"
        bases = info.bases if is_engines else (self._policy.type_name(base, None) for base in info.bases)
        return info._replace(name=name, bases=tuple(bases))

    def _relabelled(self, labels: Ints, contexts: Ints, rename: Callable[[str, int], str]) -> Ints:
        """Rename each label in its context, and return the new label numbers.

        A label may be public in one context and not in another. Unused labels are dropped.
        """
        places, firsts = factorize(pair(labels, contexts))
        old = [self._snapshot.labels[label] for label in labels[firsts].tolist()]
        texts = (rename(label.text, context) for label, context in zip(old, contexts[firsts].tolist(), strict=True))
        new = [self._labels[Label(text, label.flags)] for text, label in zip(texts, old, strict=True)]
        return np.asarray(np.array(new, np.int32)[places])

    def _owners(self, root_labels: Ints) -> Ints:
        """Return, for each reference, the type of the object that it is an attribute of.

        For a variable of a library's root, return that root's label instead, numbered after the types.
        """
        snapshot, roots = self._snapshot, self._snapshot.roots
        owners, new_labels = snapshot.type_of.astype(np.int64), list(self._labels)
        public = np.flatnonzero(roots.kinds == Root.LIBRARY)
        is_kept = [new_labels[root_labels[root]] == snapshot.labels[roots.labels[root]] for root in public]
        public = public[np.array(is_kept, np.bool_)]
        owners[roots.objects[public]] = len(snapshot.types) + roots.labels[public]
        is_own_dict = np.array([label.text == ".__dict__" for label in snapshot.labels], np.bool_)
        own_dicts = np.flatnonzero(is_own_dict[snapshot.ref_labels])
        owners[snapshot.ref_targets[own_dicts]] = owners[snapshot.sources_of(own_dicts)]
        return np.repeat(owners, np.diff(snapshot.ref_starts))

    def _type_name(self, name: str) -> str:
        return self._type_names.get(name) or self._policy.hide(name)

    def _site(self, text: str) -> str:
        if text in self._sites:
            return self._sites[text]
        match = re.fullmatch(r"(?:(\S+) )?(.+):(\d+)", text, re.DOTALL)
        if match is None:
            return text if text == "unknown (no stack was recorded)" else self._policy.hide(text)
        return site_text(self._frame(Frame(match[2], int(match[3]), match[1] or "")))

    def _root(self, text: str, kind: Root) -> str:
        if _FIXED(text) or kind == Root.PROFILER:
            return text
        if not self._snapshot.about.has_graph:
            return self._types.get(text) or self._site(text)
        if match := _UNHELD(text):
            return (
                f"<{match[1]}: {self._type_name(match[2])}{match[3] or ''}> {self._site(match[4]) if match[4] else ''}"
            ).rstrip()
        return self._policy.root(text, kind)

    def _step(self, text: str, owner: int) -> str:
        policy, types = self._policy, self._snapshot.types
        if _FIXED(text):
            return text
        if match := _ONE_NAME(text):
            return match[1] + policy.token(match[2]) + match[3]
        if match := _COMPONENT(text):
            return match[1] + self._type_name(match[2])
        if text.startswith("/"):
            return f"/{self._name(text[1:])}"
        if owner < len(types):
            return policy.hide(text, lambda word: policy.keeps_attribute(word, types[owner]))
        scope = self._snapshot.labels[owner - len(types)].text
        return policy.hide(text, lambda word: policy.keeps_variable(word, scope))

    def _name(self, name: str) -> str:
        if name == "(no name)" or _IS_SHAPE(name):
            return name
        mark = next((mark for mark in CLONE_MARKS if name.endswith(mark)), "")
        stem = name.removesuffix(mark).rstrip() if mark else name
        return (self._policy.token(stem) if stem else "") + name[len(stem) :]

    def _root_name(self, name: str) -> str:
        return name if _FIXED(f"<interpreter: {name}>") else self._policy.token(name)

    def _names(self) -> tuple[list[str], dict[Note, Notes]]:
        names: Table[str] = Table()
        notes = dict(self._snapshot.notes)
        renamings = {Note.SCRIPT: self._policy.script, Note.NAMES_HOLDER: self._root_name}
        for kind in notes.keys() & NAMING_NOTES:
            distinct, places = np.unique(notes[kind].values, return_inverse=True)
            numbers = [
                names[renamings.get(kind, self._name)(self._snapshot.names[number])] for number in distinct.tolist()
            ]
            notes[kind] = notes[kind]._replace(values=np.array([*numbers, NONE], np.int64)[places])
        return list(names), notes

    def _about(self, about: SnapshotInfo) -> SnapshotInfo:
        def totals(sites: tuple[SiteTotal, ...]) -> tuple[SiteTotal, ...]:
            return tuple(total._replace(stack=tuple(map(self._frame, total.stack))) for total in sites)

        def renamed(entry: ReportNote) -> ReportNote:
            return note(entry.kind, *(part if isinstance(part, str) else self._frame(part) for part in entry.parts))

        libraries = tuple(entry for entry in about.libraries if self._policy.keeps_library(entry[0]))
        public = {library.name for _, library in libraries}
        return about._replace(
            libraries=libraries,
            compiled_libraries=tuple(sorted({n if n in public else OWN_EXTENSION for n in about.compiled_libraries})),
            line_names=(),
            code_names=(),
            has_values=False,
            report_notes=tuple(map(renamed, about.report_notes)),
            malloc_sites=about.malloc_sites and totals(about.malloc_sites),
            churn_sites=totals(about.churn_sites),
            floor_sites=totals(about.floor_sites),
            ceiling_sites=totals(about.ceiling_sites),
            native_sites=totals(about.native_sites),
            live_sites=totals(about.live_sites),
            peak_stacks=totals(about.peak_stacks),
        )


def _line_text(frame: Frame) -> str:
    return f"{frame.file}:{frame.line}"


def _function_text(frame: Frame) -> str:
    return frame.function
