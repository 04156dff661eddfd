"""Says whether a leak in Unity is a package's. C# objects have no call stacks, so this goes by assemblies.

A package is at fault if it declares the field that grows, and nothing in there is the game's. If the game's own objects
are in there, the game handed them over, and has to take them back.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

from snapdiff.analysis.detect.authors import Author, author_of_root
from snapdiff.analysis.explain.evidence import Evidence
from snapdiff.graph.members import targets_of
from snapdiff.model.paths import HolderPath, StepKind, path_of, steps_of
from snapdiff.model.unity_bases import MANAGED_OBJECTS
from snapdiff.storage.schema import Label, Library, Origin, Trait

_MOST_HANDLERS = 200


class Keeper(NamedTuple):
    author: Author
    path: HolderPath  # from the class that declares the field


def keeper_of(evidence: Evidence) -> Keeper:
    """Return whose code declares the last field on the way to the leaked objects.

    The classes of .NET and of the engine, such as `List<T>` and `UnityEvent`, count for whoever holds them. So does a
    package's generic class, which is a collection too.
    """
    snapshot, tree, route = evidence.snapshot, evidence.tree, evidence.route
    labels = [link.label for link in route]
    for at, (holder, held) in reversed(list(enumerate(pairwise(route), 1))):
        info, step = snapshot.types[snapshot.type_of[holder.obj]], next(iter(steps_of(held.label)), None)
        if step is None or step.kind is not StepKind.ATTRIBUTE or MANAGED_OBJECTS not in info.bases:
            continue
        if info.origin > Origin.LIBRARY or (info.origin == Origin.LIBRARY and info.name.endswith(">")):
            continue
        if not (library := snapshot.library_of(f"{info.name}.{step.name}")):
            return Keeper(Origin(info.origin), evidence.holder)
        declaring = next((name for name in (info.name, *info.bases) if snapshot.library_of(name) == library), info.name)
        return Keeper(library, path_of([Label(declaring), *labels[at:]]))
    is_static = not evidence.holder.root_category
    return Keeper(author_of_root(tree, route[0].obj) if is_static else Origin.USER, evidence.holder)


def package_at_fault(evidence: Evidence) -> tuple[Library, HolderPath] | None:
    """Return the package whose leak it is, and where it keeps the objects; or None if it is the game's."""
    author, path = keeper_of(evidence)
    if not isinstance(author, Library):
        return None
    games = (found for found in evidence.types if found.info.origin == Origin.USER)
    if any(not found.name.endswith("]") for found in games) or _may_be_the_games_handlers(evidence):
        return None
    return author, path


def _may_be_the_games_handlers(evidence: Evidence) -> bool:
    """Whether handlers pile up, and most do not belong to an object of a package."""
    handlers, snapshot = evidence.find("System.MulticastDelegate"), evidence.snapshot
    if handlers is None:
        return False
    sample = handlers.objects[-_MOST_HANDLERS:]
    targets = (snapshot.types[n] for n in snapshot.type_of[targets_of(snapshot, sample)])
    return 2 * sum(info.origin == Origin.LIBRARY and not info.traits & Trait.COMMON for info in targets) <= len(sample)


def if_yours(evidence: Evidence, advice: str) -> str:
    """Return advice to change the holder, or what to do instead if it is not the game's to change."""
    author = keeper_of(evidence).author
    if author == Origin.USER:
        return advice
    name = author.name if isinstance(author, Library) else "A package" if author == Origin.LIBRARY else "Unity or .NET"
    return f"{name} keeps them in a field of its own. Look in its manual for a call that removes them, or add fewer."


def field_name(evidence: Evidence) -> str:
    """Return the name of what grows. Where the game holds a package's collection, that is the game's own field."""
    return evidence.owner_name if keeper_of(evidence).author == Origin.USER else evidence.holder_name
