"""Adds the native objects to a snapshot, each beneath what keeps it alive.

They are not garbage collected. A game object lives because it is in a scene, and an asset because it was loaded. One
that was made at run time lives until it is destroyed, whether or not anything refers to it.
"""

from __future__ import annotations

import re

import numpy as np

from snapdiff.graph.hashing import Index
from snapdiff.graph.reach import reachable_by_pairs
from snapdiff.model.arrays import NONE, Ints, mask_of
from snapdiff.model.name_patterns import CLONE_MARKS, NO_HOLDER
from snapdiff.model.units import short_name
from snapdiff.model.unity_bases import NATIVE_OBJECTS, SCRIPTS
from snapdiff.readers.common.builder import Builder
from snapdiff.readers.unity.allocations import Allocations
from snapdiff.readers.unity.hierarchy import Hierarchy
from snapdiff.readers.unity.managed import Managed
from snapdiff.readers.unity.metadata import Metadata
from snapdiff.readers.unity.natives import MANAGER, PERSISTENT, Natives
from snapdiff.readers.unity.ownership import EDITOR
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Note, Origin, Ref, Root, Trait, TypeInfo

_LISTS_GRAPHICS = 14  # the format version
_GRAPHICS_PART_IDS = 1 << 61
_NUMBER = re.compile(r"\d+")


def shells_of(natives: Natives, managed: Managed) -> Ints:
    """Return the managed half of each native object, or NONE."""
    shells = np.append(managed.handle_targets, NONE)[natives.handles]
    objects, addresses = managed.native_objects
    halves = Index(natives.addresses).find(addresses)
    shells[halves[halves != NONE]] = objects[halves != NONE]
    return np.asarray(shells)


class Engine:
    """Adds native objects and their holders to a builder."""

    def __init__(self, builder: Builder, natives: Natives, managed: Managed, shells: Ints, metadata: Metadata) -> None:
        self._builder, self._natives, self._managed, self._shells = builder, natives, managed, shells
        self._metadata = metadata
        self._objects = builder.count + np.arange(len(natives))
        self._shapes = dict(natives.shapes())
        # A script is named after its C# class.
        self._kinds = [natives.type_names[number] for number in natives.types.tolist()]
        for obj in np.flatnonzero(natives.are(*SCRIPTS) & (shells != NONE)).tolist():
            self._kinds[obj] = short_name(managed.type_name(shells[obj]))

    def add_objects(self, allocations: Allocations) -> None:
        """Add each native object, linked to its graphics memory and to its managed shell."""
        builder, natives, objects = self._builder, self._natives, self._objects
        roots = allocations.rows_of_roots(natives.root_ids)
        sizes, graphics = allocations.sizes_of_objects(roots, natives.sizes, self._metadata.version >= _LISTS_GRAPHICS)
        stacks, part = allocations.stacks_at(natives.addresses), builder.label("", Ref.HIDDEN)
        builder.add(natives.ids, self._types(natives.types, "native"), sizes, stacks)
        drawn = np.flatnonzero(graphics)
        ids, types = natives.ids[drawn] ^ _GRAPHICS_PART_IDS, self._types(natives.types[drawn], "gpu")
        builder.link(objects[drawn], builder.add(ids, types, graphics[drawn], stacks[drawn]), part)

        paired = np.flatnonzero(self._shells != NONE)
        builder.link(objects[paired], self._shells[paired], part)
        builder.link(self._shells[paired], objects[paired], builder.label("", Ref.HIDDEN | Ref.LAST_RESORT))
        for kind, texts in ((Note.NAME, dict(enumerate(natives.names))), (Note.SHAPE, self._shapes)):
            named = [obj for obj, text in texts.items() if text]
            builder.note(kind, objects[named], [builder.names[texts[obj]] for obj in named])

    def add_holders(self, hierarchy: Hierarchy) -> None:
        """Add the scenes, references and roots that keep the native objects alive."""
        builder, natives, objects, parents = self._builder, self._natives, self._objects, hierarchy.parents
        is_asset, is_manager = natives.flags & PERSISTENT != 0, natives.flags & MANAGER != 0
        is_top = hierarchy.is_game_object & (parents == NONE) & ~is_asset
        tools = self._tools(is_asset | (is_top & (hierarchy.scenes == len(hierarchy.scene_names) - 1)))
        is_free = ~mask_of(np.array(list(tools), np.int64), len(natives))
        tops = np.flatnonzero(is_top & is_free)
        scenes = builder.add_scopes("(scene)", hierarchy.scene_names, Root.USER)
        builder.link(scenes[hierarchy.scenes[tops]], objects[tops], self._steps(tops, hierarchy))
        parts = np.flatnonzero(parents != NONE)
        builder.link(objects[parents[parts]], objects[parts], self._steps(parts, hierarchy))

        # Referring to a part of a scene does not keep it alive.
        uses = ~(hierarchy.is_game_object | (parents != NONE))[natives.targets]
        sources, targets = natives.sources[uses], natives.targets[uses]
        labels = np.array([builder.label(f"->{kind}") for kind in self._kinds], np.int32)
        builder.link(objects[sources], objects[targets], labels[targets])

        builder.root(objects[list(tools)], [builder.label(f"<{tool}>") for tool in tools.values()], Root.PROFILER)
        self._root(is_free & is_manager, "engine", Root.LIBRARY)
        # Roots of their own, or else a shared asset would seem to move whenever its first user goes.
        self._root(is_free & is_asset & ~is_manager & (parents == NONE), "loaded asset", Root.LIBRARY)
        sources, targets = np.concatenate([sources, parents[parts]]), np.concatenate([targets, parts])
        is_start = ~mask_of(targets, len(natives)) | ~is_free | is_manager | (is_asset & (parents == NONE))
        in_cycle = ~reachable_by_pairs(len(natives), sources, targets, np.flatnonzero(is_start))
        is_alone = is_start & is_free & ~is_manager & ~is_asset & ~mask_of(tops, len(natives))
        is_alone &= ~self._managed.are_referred_to(self._shells)
        self._root((is_start | in_cycle) & ~is_alone, NO_HOLDER, Root.NATIVE)
        self._group_by_name(np.flatnonzero(is_alone))

    def _group_by_name(self, unheld: Ints) -> None:
        """Group unheld objects by name, so that churn under one name does not hide a leak under another."""
        builder, names = self._builder, self._natives.names
        groups: Table[str] = Table()
        scopes, steps = [], []
        for obj in unheld.tolist():
            is_clone = names[obj].endswith(CLONE_MARKS)
            scopes.append(groups[f"<{NO_HOLDER}: {self._kinds[obj]}{' clones' * is_clone}>"])
            name = _NUMBER.sub("#", names[obj]) or self._shapes.get(obj, "(no name)")
            steps.append(builder.label(f"/{name}", Ref.ITEM | Ref.KEY))
        builder.link(
            builder.add_scopes(f"({NO_HOLDER})", list(groups), Root.NATIVE)[scopes], self._objects[unheld], steps
        )

    def _types(self, numbers: Ints, space: str) -> Ints:
        distinct, places = np.unique(numbers, return_inverse=True)
        traits = int(Trait.COMMON | (Trait.PLUMBING if space == "gpu" else 0))
        lineages = map(self._natives.lineage, distinct)
        infos = (TypeInfo(name, space, Origin.LIBRARY, traits, (*bases, NATIVE_OBJECTS)) for name, *bases in lineages)
        return np.array([self._builder.types[info] for info in infos], np.int32)[places]

    def _steps(self, members: Ints, hierarchy: Hierarchy) -> list[int]:
        """Return the label of each member within its parent.

        Children whose names differ only in a number take the same step.
        """
        label, names = self._builder.label, self._natives.names
        return [
            label(f"/{_NUMBER.sub('#', names[obj])}", Ref.ITEM | Ref.KEY) if is_child else label(f":{self._kinds[obj]}")
            for obj, is_child in zip(members.tolist(), hierarchy.is_game_object[members].tolist(), strict=True)
        ]

    def _tools(self, is_outside_scenes: Ints) -> dict[int, str]:
        """Return the objects that tools own: those of their classes, and hidden ones that no game script made."""
        if not self._metadata.is_editor:
            return {}
        is_editors = (self._natives.hide_flags != 0) & (is_outside_scenes | (self._shells == NONE))
        tools = dict.fromkeys(np.flatnonzero(is_editors).tolist(), EDITOR)
        for obj in np.flatnonzero(self._shells != NONE).tolist():
            if tool := self._managed.tool(self._shells[obj]):
                tools[obj] = tool
        return tools

    def _root(self, members: Ints, reason: str, kind: Root) -> None:
        chosen = np.flatnonzero(members)
        labels = [self._builder.label(f"<{reason}: {self._kinds[obj]}>") for obj in chosen.tolist()]
        self._builder.root(self._objects[chosen], labels, kind)
