"""Says whose code an object, a root or a frame is: the user's, the runtime's, or a named library's."""

from __future__ import annotations

from collections import Counter
from itertools import groupby

import numpy as np

from snapdiff.graph.holders import HolderTree
from snapdiff.graph.members import attributes_of, prototypes_of
from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.snapshot import NO_NOTES, Snapshot
from snapdiff.storage.schema import Frame, Library, Note, Origin, Root, Trait

# A library that the snapshot cannot name is `Origin.LIBRARY`.
Author = Library | Origin

_MOST_EXAMINED = 200


def author_of_frame(snapshot: Snapshot, frame: Frame) -> Author:
    if frame.origin == Origin.LIBRARY or is_compiled(frame):
        return snapshot.library_of(frame.file) or Origin(frame.origin)
    return Origin.USER if frame.origin == Origin.USER else Origin.RUNTIME


def is_compiled(frame: Frame) -> bool:
    """Whether a frame stands for a shared library."""
    return not frame.line and frame.origin == Origin.RUNTIME


def calls_by_author(snapshot: Snapshot, stack: list[Frame]) -> list[tuple[Author, list[Frame]]]:
    """Split a stack where it passes from one author's code to another's, and leave out the runtime's."""
    frames = (frame for frame in stack if author_of_frame(snapshot, frame) != Origin.RUNTIME)
    return [(author, list(own)) for author, own in groupby(frames, lambda frame: author_of_frame(snapshot, frame))]


def script_of(snapshot: Snapshot, obj: int) -> Frame | None:
    """Return where a JavaScript function is defined, or None for any other object."""
    script, name, line = (int(snapshot.noted(kind, np.array([obj]))[0]) for kind in (Note.SCRIPT, Note.NAME, Note.LINE))
    if script == NONE:
        return None
    file = snapshot.names[script]
    origin = Origin.RUNTIME if ":" in file else Origin.LIBRARY if "/" in file else Origin.USER
    return Frame(file, max(line, 0), "anonymous" if name == NONE else snapshot.names[name], origin)


def constructor_of(snapshot: Snapshot, obj: int) -> Frame | None:
    """Return where the class of a JavaScript object is defined."""
    constructors = (members["constructor"] for members in prototypes_of(snapshot, obj, 1) if "constructor" in members)
    return script_of(snapshot, next(constructors, obj))


def _has_scripts(snapshot: Snapshot) -> bool:
    return len(snapshot.notes.get(Note.SCRIPT, NO_NOTES).objects) > 0


def author_of_object(snapshot: Snapshot, obj: int) -> Author:
    """Return whose code defines an object's class, or the function itself."""
    info = snapshot.types[snapshot.type_of[obj]]
    if not _has_scripts(snapshot):
        is_librarys = info.origin == Origin.LIBRARY
        return (is_librarys and snapshot.library_of(info.name)) or Origin(min(info.origin, Origin.RUNTIME))
    # V8 has only the names of classes, so the constructor says whose one is.
    frame = script_of(snapshot, obj) or constructor_of(snapshot, obj)
    return author_of_frame(snapshot, frame) if frame else Origin.RUNTIME


def is_users_call(snapshot: Snapshot, obj: int) -> bool:
    """Whether an object is a frame, a generator or a coroutine of the user's. Then so are its variables."""
    return bool(snapshot.noted(Note.IS_USERS_CALL, np.array([obj]))[0] != NONE)


def author_of_root(tree: HolderTree, root: int) -> Author:
    snapshot, kind, text = tree.snapshot, tree.kind_of[root], tree.labels[tree.claimed_as[root]].text
    if kind == Root.USER or is_users_call(snapshot, root):
        return Origin.USER
    if kind in (Root.LIBRARY, Root.STACK) and (library := snapshot.library_of(text.strip("<>"))):
        return library
    modules = snapshot.roots.labels[snapshot.roots.kinds == Root.USER]
    is_users = kind == Root.STACK and any(text.startswith(f"{tree.labels[n].text}.") for n in np.unique(modules))
    return Origin.USER if is_users else Origin.RUNTIME


def users_variables(tree: HolderTree) -> dict[str, list[int]]:
    """Return the globals of the user's modules, by name."""
    roots, found = tree.snapshot.roots, dict[str, list[int]]()
    for module in np.unique(roots.objects[roots.kinds == Root.USER]).tolist():
        for name, obj in attributes_of(tree.snapshot, module).items():
            if not name.startswith("__"):
                found.setdefault(name, []).append(obj)
    return found


def makers_of(snapshot: Snapshot, objects: Ints) -> list[Author]:
    """Return, for a sample of the objects, whose code made each. Without a stack, only its class can say."""
    if snapshot.stack_of is not None and (snapshot.stack_of[objects] > 0).any() and not _has_scripts(snapshot):
        stacks = (
            snapshot.stacks[number]
            for number in snapshot.stack_of[objects[snapshot.stack_of[objects] > 0]][-_MOST_EXAMINED:]
        )
        calls = (calls_by_author(snapshot, [frame for frame in stack if frame.line]) for stack in stacks)
        return [found[0][0] if found else Origin.RUNTIME for found in calls]
    return [author_of_object(snapshot, obj) for obj in objects[-_MOST_EXAMINED:].tolist()]


def majority(authors: list[Author]) -> Author | None:
    """Return the author that more than half of these are, if there is one."""
    return next((author for author, count in Counter(authors).most_common(1) if 2 * count > len(authors)), None)


def is_users_function(tree: HolderTree, function: int) -> bool:
    """Whether the user's code defines a function. In Python, that is so if its globals are those of a user's module."""
    snapshot = tree.snapshot
    if _has_scripts(snapshot):
        return author_of_object(snapshot, function) == Origin.USER
    targets = snapshot.ref_targets[snapshot.ref_starts[function] : snapshot.ref_starts[function + 1]]
    return bool(((tree.objects.parents[targets] == NONE) & (tree.kind_of[targets] == Root.USER)).any())


def is_behind_anothers_function(tree: HolderTree, obj: int) -> bool:
    """Whether the last JavaScript function on the way to an object is not the user's, as with `require.cache`."""
    frames = (script_of(tree.snapshot, holder) for holder in tree.objects.lineage(obj)[-2::-1][:_MOST_EXAMINED])
    return next((frame.origin != Origin.USER for frame in frames if frame), False)


def outermost_library_object(tree: HolderTree, obj: int) -> int | None:
    """Return the first object of a library's on the way to an object, after the last of the user's."""
    snapshot, found = tree.snapshot, None
    for holder in tree.objects.lineage(obj)[-2:0:-1][:_MOST_EXAMINED]:
        is_plain = snapshot.types[snapshot.type_of[holder]].traits & (Trait.COMMON | Trait.PLUMBING)
        if not is_plain or script_of(snapshot, holder):
            if (author := author_of_object(snapshot, holder)) == Origin.USER:
                break
            found = holder if isinstance(author, Library) else found
    return found


def is_kept_by_user(tree: HolderTree, obj: int) -> bool:
    """Whether the way to an object starts in the user's code, and does not end within a library's object."""
    is_users_root = author_of_root(tree, tree.objects.lineage(obj)[0]) == Origin.USER
    return is_users_root and outermost_library_object(tree, obj) is None
