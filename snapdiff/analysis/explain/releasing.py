"""Finds the function that frees what a function of a C library returns, as SDL_FreeSurface does for a surface."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import takewhile

import numpy as np

from snapdiff.analysis.detect.authors import author_of_root
from snapdiff.analysis.explain.undoing import Call
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.members import attributes_of
from snapdiff.model.arrays import NONE
from snapdiff.storage.schema import Label, Library

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_FREEING = {"free", "destroy", "release", "unload"}
# To delete what was created or loaded may destroy a user's data. Only OpenGL's "gen" is known to pair with it.
_RELEASED_BY = {
    **dict.fromkeys(("create", "new", "alloc", "make", "load", "copy", "duplicate", "convert"), _FREEING),
    "gen": _FREEING | {"delete"},
}
_DESTROYING = ("destroy", "Destroy", "dispose")
_BEFORE_THE_SOURCE = ("from", "with", "for")


def releasing_call(tree: HolderTree, names: Iterable[str]) -> Call | None:
    """Return the first of these names that makes something, with the function beside it that releases such a thing."""
    for name in names:
        words = set(takewhile(lambda word: word not in _BEFORE_THE_SOURCE, _words(name)))
        verbs = set().union(*(_RELEASED_BY.get(word, ()) for word in words))
        beside = {member: set(_words(member)) for member in _beside(tree, name)} if verbs else {}
        # Apart from its verb it has only words of the maker's. A prefix is not enough, as in SDL_free.
        prefix = set(_words(name)[:1]) if len(words) > 2 else set()
        fitting = [one for one, own in beside.items() if own & verbs and own - verbs <= words and own - verbs - prefix]
        if undo := max(sorted(fitting), key=lambda member: len(beside[member]), default=None):
            return Call(f"{name}()", f"{undo}()", True)
    return None


def destroying_call(tree: HolderTree, names: Iterable[str]) -> Call | None:
    """Return the first of these names that is a library's class with a method to destroy an instance, and that."""
    for name in names:
        for members in _modules_with(tree, name):
            is_class = tree.snapshot.types[tree.snapshot.type_of[members[name]]].is_a("type")
            methods = attributes_of(tree.snapshot, members[name]) if is_class else {}
            if undo := next((method for method in _DESTROYING if method in methods), None):
                return Call(f"{name}()", f"{name}.{undo}()", True)
    return None


def _words(name: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(name)]


def _beside(tree: HolderTree, name: str) -> Iterator[str]:
    """Yield the public members of the libraries' modules that have this name."""
    return (member for members in _modules_with(tree, name) for member in members if not member.startswith("_"))


def _modules_with(tree: HolderTree, name: str) -> Iterator[dict[str, int]]:
    snapshot = tree.snapshot
    labels = [number for number, label in enumerate(snapshot.labels) if label == Label(f".{name}")]
    holders = np.unique(snapshot.sources_of(np.flatnonzero(np.isin(snapshot.ref_labels, labels))))
    for module in holders[tree.objects.parents[holders] == NONE].tolist():
        if isinstance(author_of_root(tree, module), Library) and name in (members := attributes_of(snapshot, module)):
            yield members
