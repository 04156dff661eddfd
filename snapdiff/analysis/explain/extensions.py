"""Finds the library whose compiled code keeps or loses memory that no Python object refers to."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from snapdiff.analysis.explain.authors import Author, author_of_frame, author_of_object, author_of_root, is_compiled
from snapdiff.graph.holders import HolderTree
from snapdiff.graph.members import attributes_of
from snapdiff.storage.schema import Frame, Library, Origin, Root

# With these the program calls C itself, and then the mistake may be its own.
_BRIDGES = ("ctypes", "_ctypes", "cffi", "_cffi_backend")
_BY_STACK = "the allocations happen during a call into it"


class Extension(NamedTuple):
    """A library with compiled code, and a clause that says why it is the one."""

    library: Library
    reason: str


def extension_behind(tree: HolderTree, stack: list[Frame], class_author: Author | None = None) -> Extension | None:
    """Return the extension behind allocations with this stack.

    `class_author` is whose class the objects are of. That library makes them for anyone who asks, as numpy does its
    arrays, so any other that fits is more likely to have lost them.
    """
    snapshot, users = tree.snapshot, [frame for frame in stack if frame.origin == Origin.USER]
    called = stack[: stack.index(users[0])] if users else stack
    makers = _compiled(tree, (author_of_frame(snapshot, frame) for frame in called))
    if maker := next((library for library in makers if library != class_author), None):
        return Extension(maker, _BY_STACK)
    variables = _users_variables(tree)
    names = [name for frame in users for name in snapshot.names_on(frame)]
    is_bridged = any(is_compiled(frame) and frame.file.partition(".")[0] in _BRIDGES for frame in called)
    for used, reason in (
        (names, "it is the only library with compiled code that those lines use"),
        (list(variables), "it is the only library with compiled code that your code imports"),
    ):
        objects = [obj for name in used for obj in variables.get(name, ())]
        if is_bridged or any(_module_name(tree, obj).partition(".")[0] in _BRIDGES for obj in objects):
            return None
        others = [one for one in _compiled(tree, (_author(tree, obj) for obj in objects)) if one != class_author]
        if len(others) == 1:
            return Extension(others[0], reason)
        if others:
            return None
    return Extension(makers[0], _BY_STACK) if makers else None


def _compiled(tree: HolderTree, authors: Iterable[Author]) -> list[Library]:
    compiled = set(tree.snapshot.about.compiled_libraries).difference(_BRIDGES)
    return list(dict.fromkeys(one for one in authors if isinstance(one, Library) and one.name in compiled))


def _users_variables(tree: HolderTree) -> dict[str, list[int]]:
    roots, found = tree.snapshot.roots, dict[str, list[int]]()
    for module in np.unique(roots.objects[roots.kinds == Root.USER]).tolist():
        for name, obj in attributes_of(tree.snapshot, module).items():
            if not name.startswith("__"):
                found.setdefault(name, []).append(obj)
    return found


def _module_name(tree: HolderTree, obj: int) -> str:
    """Return the name of a module or a library's class, or else that of the object's type."""
    is_root = tree.objects.parents[obj] < 0 and tree.kind_of[obj] == Root.LIBRARY
    label, info = tree.labels[int(tree.claimed_as[obj])], tree.snapshot.types[int(tree.snapshot.type_of[obj])]
    return label.text if is_root else info.name


def _author(tree: HolderTree, obj: int) -> Author:
    """Return whose a module, a class, a compiled function or an instance is."""
    if tree.snapshot.types[tree.snapshot.type_of[obj]].name == "builtin_function_or_method":
        start, end = tree.snapshot.ref_starts[obj : obj + 2]
        owners = tree.snapshot.ref_targets[start:end]
        obj = next(iter(owners[tree.kind_of[owners] == Root.LIBRARY].tolist()), obj)
    return author_of_root(tree, obj) if tree.objects.parents[obj] < 0 else author_of_object(tree.snapshot, obj)
