"""Reads the managed side of a capture: what static fields and GC handles lead to."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from snapdiff.model.arrays import NONE, Ints, Mask, mask_of, spans
from snapdiff.model.unity_bases import DESTROYED
from snapdiff.readers.common.builder import Builder, References
from snapdiff.readers.unity.container import Container
from snapdiff.readers.unity.crawl import Crawled, Faults, crawl
from snapdiff.readers.unity.layouts import (
    ENGINE_OBJECT,
    LENGTH,
    NATIVE_OBJECT,
    POINTER,
    Machine,
    ManagedTypes,
    read_machine,
)
from snapdiff.readers.unity.listed import ListedHeap
from snapdiff.storage.schema import Label, Library, Note, Origin, Ref, Root, Trait, TypeInfo

_HANDLES = 15
_USUAL_MACHINE = Machine(8, 16, 32, 24)


class Readings(NamedTuple):
    """Values read from slots, each with the object that it was read from."""

    objects: Ints
    values: Ints


class Managed:
    """The live C# objects. They are the first in the builder, so they keep their numbers from the crawl."""

    def __init__(self, container: Container, builder: Builder, version: int) -> None:
        machine, listed = read_machine(container), ListedHeap(container, version)
        self._builder = builder
        self._types = types = ManagedTypes(container, machine or _USUAL_MACHINE, version)
        handles, others = container.numbers(_HANDLES, signed=False), listed.root_addresses()
        self._statics = statics = self._read_statics() if machine else np.zeros((3, 0), np.int64)
        roots = np.concatenate([handles, others, np.where(statics[1] >= 0, statics[2], 0)])
        self._found: Crawled
        self._found, self.faults = crawl(container, types, self._slots_of, roots * bool(machine))
        # Where the bytes are missing, or mostly make no sense, the runtime's own lists are all there is.
        self.is_from_lists = False
        if 2 * len(self) < len(listed):
            found = listed.reachable_from(roots, types, builder)
            if 2 * len(self) < len(found.types):
                self._found, self.faults, self.is_from_lists = found, Faults(), True
        targets = np.split(self._found.roots, np.cumsum([len(handles), len(others)]))
        self.handle_targets, self._other_roots, self._static_targets = targets
        self.stale_handles = int(((self.handle_targets == NONE) & (handles != 0)).sum()) if machine else 0
        self.has_unknown_layout = machine is None and not self.is_from_lists and bool(len(handles))
        self.bad_statics = int(((self._static_targets == NONE) & (statics[1] >= 0)).sum())

    def __len__(self) -> int:
        return len(self._found.types)

    @property
    def references(self) -> References:
        return self._found.ref_starts, self._found.ref_targets, self._found.ref_labels

    @property
    def bytes(self) -> int:
        return int(self._found.sizes.sum())

    @property
    def native_objects(self) -> Readings:
        """Return the shells that have not been destroyed, each with the address of its native object."""
        return self._readings(NATIVE_OBJECT)

    @property
    def pointers(self) -> Readings:
        """Return the raw pointers that objects hold."""
        return self._readings(POINTER)

    def are_referred_to(self, objects: Ints) -> Mask:
        """Return which objects a field or an array element refers to. NONE gives False."""
        is_target = mask_of(self._found.ref_targets, len(self) + 1)
        is_target[self._static_targets] = True
        return np.asarray(is_target[objects] & (objects != NONE))

    def type_name(self, obj: int) -> str:
        return self._types.names[int(self._found.types[obj])]

    def tool(self, obj: int) -> str:
        """Return the tool that an object's type belongs to, or ""."""
        return self._types.owner(int(self._found.types[obj]))[1]

    def libraries(self) -> tuple[tuple[str, Library], ...]:
        """Return the assembly of each type and field of a package that has an instance or holds one."""
        numbers = np.union1d(np.flatnonzero(self._is_used), self._statics[0]).tolist()
        return tuple(dict(entry for number in numbers for entry in self._types.libraries(number)).items())

    @cached_property
    def _is_used(self) -> Mask:
        return mask_of(self._found.types, len(self._types))

    def pointers_of(self, tool: str) -> Ints:
        """Return the raw pointers in the objects of a tool's own types."""
        objects, values = self.pointers
        numbers, places = np.unique(self._found.types[objects], return_inverse=True)
        is_tools = np.array([self._types.owner(number)[1] == tool for number in numbers.tolist()], np.bool_)
        return np.asarray(values[is_tools[places]])

    def add_objects(self, living_shells: Ints | None, unexplained_pointers: Ints) -> None:
        """Add the crawled objects, marking the shells whose native object was destroyed.

        Without a table of native objects, a living shell is known by its address, or else by its handle.
        """
        found, builder = self._found, self._builder
        used = np.flatnonzero(self._is_used).tolist()
        infos = {number: self._types.info(number) for number in used}
        numbers = np.zeros(len(self._types), np.int32)
        numbers[used] = [builder.types[info] for info in infos.values()]
        type_of = numbers[found.types]

        def vary(objects: Ints, variant: dict[int, TypeInfo]) -> None:
            numbers[list(variant)] = [builder.types[info] for info in variant.values()]
            type_of[objects] = numbers[found.types[objects]]

        owners = np.unique(found.types[unexplained_pointers]).tolist()
        vary(unexplained_pointers, {n: infos[n]._replace(traits=int(infos[n].traits | Trait.OPAQUE)) for n in owners})
        shells = {n: info for n, info in infos.items() if info.is_a(ENGINE_OBJECT)}
        is_dead = mask_of(np.array(list(shells), np.int64), len(self._types))[found.types]
        if living_shells is None:
            has_addresses = not self.is_from_lists and any(map(self._types.has_native_address, shells))
            living_shells = self.native_objects.objects if has_addresses else self.handle_targets
        is_dead[living_shells[living_shells != NONE]] = False
        vary(np.flatnonzero(is_dead), {n: info._replace(bases=(*info.bases, DESTROYED)) for n, info in shells.items()})
        builder.add(found.addresses, type_of, found.sizes)
        self._note_spare_capacity()

    def add_statics(self) -> Readings:
        """Add one root for the static fields of each type, and return the pointers among those fields."""
        owners, labels, values = self._statics
        numbers, scope_of = np.unique(owners, return_inverse=True)
        order = sorted(range(len(numbers)), key=lambda place: self._types.names[int(numbers[place])])
        texts, kinds = [], []
        for number in numbers[order].tolist():
            origin, tool = self._types.owner(number)
            texts.append(f"<{tool}>" if tool else self._types.names[number])
            kinds.append(Root.PROFILER if tool else Root.USER if origin == Origin.USER else Root.LIBRARY)
        scopes = self._builder.add_scopes("(static fields)", texts, kinds)[np.argsort(order)][scope_of]
        targets = self._static_targets
        self._builder.link(scopes[targets != NONE], targets[targets != NONE], labels[targets != NONE])
        return Readings(scopes[labels == POINTER], values[labels == POINTER])

    def add_handles(self, shells: Ints) -> None:
        """Add the targets of GC handles as roots, except shells: each has a handle, which is not why it is alive."""
        self._add_roots(np.setdiff1d(self.handle_targets, np.append(shells, NONE)), "GC handle")
        others = np.setdiff1d(self._other_roots, np.concatenate([self.handle_targets, self._static_targets, [NONE]]))
        self._add_roots(others, "runtime")

    def _add_roots(self, held: Ints, category: str) -> None:
        held = held[np.argsort(self._found.addresses[held])]
        numbers, places = np.unique(self._found.types[held], return_inverse=True)
        labels = [self._builder.label(f"<{category}: {self._types.names[number]}>") for number in numbers]
        # The game's own objects stay the game's when a tool refers to them too. A pinned array may be the tool's.
        kinds = [Root.RUNTIME if self._types.owner(number)[0] == Origin.USER else Root.NATIVE for number in numbers]
        self._builder.root(held, np.array(labels, np.int32)[places], np.array(kinds, np.int32)[places])

    def _slots_of(self, number: int) -> list[tuple[int, int]]:
        return [(at, self._number(holds)) for at, holds in self._types.slots(number)]

    def _number(self, holds: Label | int) -> int:
        return self._builder.labels[holds] if isinstance(holds, Label) else holds

    def _read_statics(self) -> Ints:
        """Return the non-null static slots as three rows: types, labels and values."""
        types, rows = self._types, []
        for number in types.static_bytes.nonzero_rows():
            stored = types.static_bytes[number]
            for at, holds in types.static_slots(number):
                word = stored[at : at + types.machine.pointer_bytes].ljust(8, b"\0")
                if value := int.from_bytes(word, "little", signed=True):
                    rows.append((number, self._number(holds), value))
        return np.array(rows, np.int64).reshape(-1, 3).T

    def _readings(self, kind: int) -> Readings:
        rows = self._found.read_kinds == kind
        return Readings(self._found.read_objects[rows], self._found.read_values[rows])

    def _note_spare_capacity(self) -> None:
        """Record the unused capacity of collections.

        A collection's array doubles now and then, which would hide steady growth.
        """
        found, (collections, lengths) = self._found, self._readings(LENGTH)
        refs, places = spans(found.ref_starts, collections)
        is_storage = found.ref_labels[refs] == self._builder.label("", Ref.HIDDEN)
        is_storage &= self._types.is_array[found.types[found.ref_targets[refs]]]
        arrays, lengths = found.ref_targets[refs[is_storage]], lengths[places[is_storage]]
        numbers = found.types[arrays]
        spare = found.sizes[arrays] - self._types.header_sizes[numbers] - lengths * self._types.sizes[numbers]
        self._builder.note(Note.SPARE_BYTES, arrays[spare > 0], spare[spare > 0])
