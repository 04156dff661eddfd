"""Recovers the tree of game objects. Its connections run both ways, and only their order tells which is which."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from snapdiff.model.arrays import NONE, Ints, Mask
from snapdiff.readers.unity.container import Container
from snapdiff.readers.unity.natives import PERSISTENT, TOP_OF_HIERARCHY, Natives

_SCENE_NAME, _SCENE_COUNT, _SCENE_FIRST, _SCENE_ROOTS = 62, 66, 67, 68


class Hierarchy(NamedTuple):
    """The parent and the scene of each native object."""

    is_game_object: Mask
    parents: Ints  # of a game object its parent, and of a component its game object
    scenes: Ints  # of a game object without a parent; the last one stands for an unknown scene
    scene_names: list[str]


def read_hierarchy(container: Container, natives: Natives) -> Hierarchy:
    count, sources, targets = len(natives), natives.sources, natives.targets
    is_game_object, is_transform = natives.are("GameObject"), natives.are("Transform", "RectTransform")
    parents = np.full(count + 1, NONE, np.int64)
    is_component = natives.are("Component", "Transform", "RectTransform", "MonoBehaviour")
    lists = (
        is_game_object[sources] & ~is_game_object[targets] & (is_component[targets] | ~natives.are("Component").any())
    )
    parents[targets[lists]] = sources[lists]

    names, scene_of = _scenes(container, natives)
    is_known_top = (scene_of < len(names) - 1) | (natives.flags & TOP_OF_HIERARCHY != 0)
    # A transform lists its parent last. Pairs that differ in persistence join a prefab to its instance.
    among = (
        is_transform[sources]
        & is_transform[targets]
        & ((natives.flags[sources] ^ natives.flags[targets]) & PERSISTENT == 0)
    )
    neighbours = np.bincount(sources[among], minlength=count)
    above = np.full(count + 1, NONE, np.int64)
    above[np.flatnonzero(neighbours)] = targets[among][np.cumsum(neighbours)[neighbours > 0] - 1]
    above[:-1][is_known_top] = NONE

    # A top that is not known names its last child, which names it back. The older or else the wider one is taken.
    mutual = np.flatnonzero((above[above[:-1]] == np.arange(count)) & (above[:-1] != NONE))
    ranks = np.argsort(np.lexsort((-np.abs(natives.ids), neighbours, np.minimum(natives.ids.astype(np.int32), 0))))
    above[mutual[ranks[mutual] > ranks[above[mutual]]]] = NONE

    transforms = np.flatnonzero(is_transform & (parents[:-1] != NONE))
    scenes = np.full(count, len(names) - 1)
    scenes[parents[transforms]] = scene_of[transforms]
    parents[parents[transforms]] = parents[above[transforms]]
    return Hierarchy(is_game_object, parents[:-1], scenes, names)


def _scenes(container: Container, natives: Natives) -> tuple[list[str], Ints]:
    """Return the names of the scenes, and the scene of each transform at the top of one."""
    names = container.texts(_SCENE_NAME)
    tops = natives.with_ids(container.numbers(_SCENE_ROOTS))
    firsts, counts = (container.column(entry, len(names)).tolist() for entry in (_SCENE_FIRST, _SCENE_COUNT))
    scene_of = np.full(len(natives) + 1, len(names))
    for scene, (first, count) in enumerate(zip(firsts, counts, strict=True)):
        scene_of[tops[max(first, 0) : max(first + count, 0)]] = scene
    return [*(name or "<untitled scene>" for name in names), "<scene>"], scene_of[:-1]
