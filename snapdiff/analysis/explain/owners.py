"""Finds whose state a growing container is."""

from __future__ import annotations

from typing import NamedTuple

from snapdiff.analysis.detect.authors import (
    Author,
    author_of_object,
    author_of_root,
    is_users_function,
    script_of,
)
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.model.paths import HolderPath, StepKind, path_of, steps_of
from snapdiff.storage.schema import Label, Origin


class Owner(NamedTuple):
    """Whose state a container is. Objects of the standard library count for whoever holds them."""

    author: Author
    path: HolderPath  # from the owner on
    objects: list[int]  # the instances of other people's classes that the container is inside, the innermost first
    is_users_object: bool  # a variable or an attribute of the user's refers to the outermost of those
    is_held_directly: bool  # and no other object of a library lies between
    has_runtime_holder: bool  # the innermost is the runtime's, such as a promise

    @property
    def is_private(self) -> bool:
        """Whether the user's code could reach the container only through another's private names."""
        is_foreign = self.author != Origin.USER or bool(self.objects)
        return is_foreign and (self.path.is_private or self.path.root_category == "interpreter")


def _is_users_closure(evidence: Evidence, obj: int) -> bool:
    """What a Python function of the user's has captured is the user's, whichever library keeps the function."""
    snapshot = evidence.snapshot
    return snapshot.types[snapshot.type_of[obj]].name == "function" and is_users_function(evidence.tree, obj)


def owner_of(evidence: Evidence) -> Owner:
    tree, snapshot = evidence.tree, evidence.snapshot
    route = evidence.own_route if evidence.grows_in_size else evidence.own_route[:-1] or evidence.own_route
    labels = [link.label for link in evidence.own_route]
    steps = [(at, link.obj) for at, link in enumerate(route) if at]
    foreign: list[tuple[int, int, Author]] = []
    above: Author = author_of_root(tree, route[0].obj)
    for at, obj in reversed(steps):
        onward = steps_of(labels[min(at + 1, len(labels) - 1)])
        if onward and onward[0].kind is StepKind.CLOSURE and _is_users_closure(evidence, obj):
            above = Origin.USER
            break
        if not evidence.is_an_owner(obj):
            continue
        if (author := author_of_object(snapshot, obj)) == Origin.USER:
            above = author
            break
        foreign.append((at, obj, author))
    libraries = [one for one in foreign if one[2] != Origin.RUNTIME]
    objects, author = [obj for _, obj, _ in foreign], libraries[0][2] if libraries else above
    if libraries or (foreign and above == Origin.USER):
        at, obj, _ = libraries[0] if libraries else foreign[-1]
        function = script_of(snapshot, obj)
        labels[: at + 1] = [Label(function.function if function else snapshot.types[snapshot.type_of[obj]].name)]
    is_users = above == Origin.USER
    return Owner(
        author,
        path_of(labels),
        objects,
        is_users,
        is_users and len(libraries) == 1,
        bool(foreign) and foreign[0][2] == Origin.RUNTIME,
    )
