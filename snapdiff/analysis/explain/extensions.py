"""Finds the library whose compiled code keeps or loses memory that no Python object refers to."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from snapdiff.analysis.detect.authors import (
    Author,
    author_of_frame,
    author_of_object,
    author_of_root,
    is_compiled,
    users_variables,
)
from snapdiff.analysis.detect.storing import names_used, users_frame
from snapdiff.analysis.explain.undoing import Call, registering_call
from snapdiff.graph.holders import HolderTree
from snapdiff.model.snapshot import Snapshot
from snapdiff.model.units import short_name
from snapdiff.storage.schema import OWN_EXTENSION, Frame, Library, Origin, Root, Trait

# With these the program calls C itself, and then the mistake may be its own.
_BRIDGES = ("ctypes", "_ctypes", "cffi", "_cffi_backend")
# These make arrays for any program or extension that asks, so that says little of who loses one.
ARRAY_LIBRARIES = ("numpy", "torch", "pyarrow")
_ARRAYS = ("numpy.ndarray", "numpy.generic", "numpy.dtype", "torch.Tensor", "pyarrow.lib._Weakrefable")
_BY_STACK = "the allocations happen during a call into it"


class Extension(NamedTuple):
    """A library with compiled code, and a clause that says why it is the one."""

    library: Library
    reason: str


def is_bridge_library(library: Library) -> bool:
    return library.name in _BRIDGES


def is_bridge(frame: Frame) -> bool:
    """Whether a frame of compiled code is that of ctypes or cffi, which only pass on the program's calls."""
    return frame.file.partition(".")[0] in _BRIDGES


def is_made_for_user(snapshot: Snapshot, obj: int, stack: list[Frame]) -> bool:
    """Whether the user's line makes an object by calling its class, which is written in Python."""
    info = snapshot.types[snapshot.type_of[obj]]
    return (
        not info.traits & Trait.OPAQUE
        and bool(info.origin == Origin.LIBRARY)
        and short_name(info.name) in names_used(snapshot, stack)
    )


def imported_extensions(tree: HolderTree) -> list[Library]:
    """Return the compiled libraries that the user's modules refer to, or none if they also call C through a bridge."""
    variables = users_variables(tree)
    return _used(tree, variables, variables) or []


def registered_by(tree: HolderTree, stacks: Iterable[list[Frame]], imported: Sequence[Library] = ()) -> Call | None:
    """Return the call by which one of these lines of the user's gives an extension something to keep.

    The extension must be in the stack, or among `imported`. One that keeps Python's objects need not allocate any.
    """
    snapshot = tree.snapshot
    for stack in stacks:
        if line := users_frame(stack):
            names, called = snapshot.names_on(line), stack[: stack.index(line)]
            libraries = _compiled(tree, (author_of_frame(snapshot, frame) for frame in called))
            if call := registering_call(snapshot, names, [*libraries, *imported]):
                return call
    return None


def extension_behind(tree: HolderTree, stack: list[Frame], example: int | None = None) -> Extension | None:
    """Return the extension behind allocations with this stack. `example` is one of them, if they are objects."""
    snapshot = tree.snapshot
    if example is not None and is_made_for_user(snapshot, example, stack):
        stack = []  # whoever has lost it got it later
    users = [frame for frame in stack if frame.origin == Origin.USER]
    called = stack[: stack.index(users[0])] if users else stack
    compiled = list(filter(is_compiled, called))
    # The extension that Python called comes before the one that it had allocate.
    makers = _compiled(tree, (author_of_frame(snapshot, frame) for frame in (*compiled[::-1], *called)))
    class_author = None
    if example is not None and snapshot.types[snapshot.type_of[example]].is_a(*_ARRAYS):
        class_author = author_of_object(snapshot, example)
    if maker := next((library for library in makers if library != class_author), None):
        return Extension(maker, _BY_STACK)
    if any(map(is_bridge, compiled)) or OWN_EXTENSION in snapshot.about.compiled_libraries:
        return None
    if example is None and compiled and _is_pythons_own(snapshot, compiled[-1]):  # as sqlite3 is
        return None
    variables = users_variables(tree)
    on_lines = _used(tree, variables, [name for frame in users for name in snapshot.names_on(frame)])
    imported = _used(tree, variables, variables)
    if on_lines is not None and len(on_lines) == 1:
        return Extension(on_lines[0], "it has compiled code, and the lines that make them use it")
    if makers:
        return Extension(makers[0], _BY_STACK) if imported == [] else None
    if imported is not None and len(imported) == 1:
        return Extension(
            imported[0], "it is the one compiled library, apart from any for arrays, that your code imports"
        )
    return None


def _is_pythons_own(snapshot: Snapshot, frame: Frame) -> bool:
    return ".cpython-" in frame.file and author_of_frame(snapshot, frame) == Origin.RUNTIME


def _used(tree: HolderTree, variables: dict[str, list[int]], names: Iterable[str]) -> list[Library] | None:
    """Return the compiled libraries behind these variables, apart from those of arrays; or None if one is a bridge."""
    objects = [obj for name in names for obj in variables.get(name, ())]
    if any(_module_name(tree, obj).partition(".")[0] in _BRIDGES for obj in objects):
        return None
    return [one for one in _compiled(tree, (_author(tree, obj) for obj in objects)) if one.name not in ARRAY_LIBRARIES]


def _compiled(tree: HolderTree, authors: Iterable[Author]) -> list[Library]:
    compiled = set(tree.snapshot.about.compiled_libraries).difference(_BRIDGES)
    return list(dict.fromkeys(one for one in authors if isinstance(one, Library) and one.name in compiled))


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
