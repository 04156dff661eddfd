"""Managed types, and where in an instance of each the references and the pointers lie."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from snapdiff.model.arrays import NONE, Ints
from snapdiff.model.unity_bases import MANAGED_OBJECTS
from snapdiff.readers.common.reader import require
from snapdiff.readers.unity.container import Container, Texts
from snapdiff.readers.unity.ownership import owner_of
from snapdiff.storage.schema import Label, Library, Origin, Ref, Trait, TypeInfo

ENGINE_OBJECT = "UnityEngine.Object"
# What a slot holds, where that is not a reference.
POINTER, NATIVE_OBJECT, LENGTH = -1, -2, -3

_VM = 4
_FLAGS, _NAME, _ASSEMBLY, _FIELDS, _STATICS, _BASE, _SIZE, _ADDRESS = range(22, 30)
_FIELD_OFFSET, _FIELD_TYPE, _FIELD_NAME, _FIELD_IS_STATIC = range(31, 35)
_FIELD_MARK, _MARKS_FIELDS = 100, 19  # an entry, and the format version that adds it
_COUNTED_STATICS = 102  # from format 20, in place of _STATICS
_COUNT_BYTES, _BOUNDS_BYTES = 8, 8
_FUNCTION_POINTER_MARK, _ARRAY_MARK = (
    0x1B,
    0x1D,
)  # element types of ECMA-335; the next byte counts the stars of a pointer
_ANY_POINTER, _ANY_ARRAY = -2, -3  # in place of a field's type
_POINTER_TYPES = ("System.IntPtr", "System.UIntPtr")
_VALUE_TYPE, _ARRAY = 1, 2
_DEEPEST, _MOST_SLOTS = 64, 5_000_000
_COLLECTIONS = ("System.Collections.", "System.MulticastDelegate", "System.Array")
_STORAGE = frozenset(("items", "entries", "slots", "array", "buckets", "delegates", "list", "tables"))
_LENGTHS = frozenset(("size", "count"))
_ENTRY_STEPS = {".key": ".Keys[*]", ".value": "[*]", ".val": "[*]"}
# Their pointers lead to code and metadata, which they do not own.
_BORROWERS = ("System.Delegate", "System.MulticastDelegate", "System.Reflection.", "System.Runtime", "System.Type")
_BACKING_FIELD = re.compile(r"<(.+)>k__BackingField").fullmatch


class Machine(NamedTuple):
    """The pointer and header sizes of the scripting runtime."""

    pointer_bytes: int
    header_bytes: int
    array_header_bytes: int
    length_offset: int
    has_bounds_inline: bool = False  # CoreCLR puts the dimensions of an array between its header and its elements


class Slot(NamedTuple):
    """An offset in an object, and what is there: a labelled reference, or POINTER, NATIVE_OBJECT or LENGTH."""

    offset: int
    holds: Label | int


def read_machine(container: Container) -> Machine | None:
    """Return the runtime's layout, or None if it is an unknown one."""
    stored = container.value(_VM)
    pointer, header, array_header, bounds, length = struct.unpack_from("<5I", stored.ljust(20, b"\0"))
    is_known = pointer in (4, 8) and header in (pointer, 2 * pointer) and header <= length <= array_header - 4 <= 256
    return Machine(pointer, header, array_header, length, bounds == array_header) if is_known else None


class ManagedTypes:
    """The C# types of a capture, by number.

    An Editor lists some 170,000, and few have an instance. So only numbers are read for all of them, as columns.
    """

    def __init__(self, container: Container, machine: Machine, version: int) -> None:
        self.machine = machine
        self.names = Texts(container.blobs(_NAME))
        count = len(self.names.blobs)
        self.addresses = container.column(_ADDRESS, count, signed=False)
        self._are_statics_counted = bool(container.extents(_COUNTED_STATICS)[1][-1])
        self.static_bytes = container.blobs(_COUNTED_STATICS if self._are_statics_counted else _STATICS, count)
        self._assemblies, self._own_fields = Texts(container.blobs(_ASSEMBLY, count)), container.blobs(_FIELDS, count)
        flags, bases, sizes = (
            container.column(*entry) for entry in ((_FLAGS, count), (_BASE, count, NONE), (_SIZE, count))
        )
        bases[(bases < 0) | (bases >= count)] = NONE
        sizes[(sizes < 0) & (bases == NONE)] += machine.header_bytes  # IL2CPP subtracts it once too often
        sizes, header = sizes.clip(0, (1 << 31) - 1), machine.header_bytes
        self.is_array, is_value = flags & _ARRAY != 0, flags & (_VALUE_TYPE | _ARRAY) == _VALUE_TYPE
        self._is_value: list[bool] = is_value.tolist()
        self._bases: list[int] = bases.tolist()
        self._widths = np.append(np.where(is_value, sizes, machine.pointer_bytes), machine.pointer_bytes)  # as a field
        # The bytes of an instance with its header, or of an array's element.
        self.sizes = np.where(
            self.is_array, self._widths[bases], np.where(is_value, sizes + header, sizes.clip(header))
        )
        ranks = flags >> 16 & 0xFFFF
        bounds = _BOUNDS_BYTES * ranks * (ranks > 1) * machine.has_bounds_inline
        self.header_sizes = np.where(self.is_array, machine.array_header_bytes + bounds, header)

        self._field_names = Texts(container.blobs(_FIELD_NAME))
        self._fields = self._read_fields(container, version)
        self._contents: dict[int, list[Slot]] = {}
        self._owners: dict[int, tuple[int, str]] = {}
        self._budget = _MOST_SLOTS

    def __len__(self) -> int:
        return len(self.addresses)

    def owner(self, number: int) -> tuple[int, str]:
        """Return a type's origin, and the tool that it belongs to, if any."""
        if number not in self._owners:
            self._owners[number] = owner_of(self.names[number], self._assemblies[number])
        return self._owners[number]

    def libraries(self, number: int) -> Iterator[tuple[str, Library]]:
        """Yield the names in a type that are a package's, with its assembly: its own, its bases' and their fields'."""
        name = self.names[number]
        for base in (number, *self._bases_of(number)):
            if self.owner(base)[0] == Origin.LIBRARY and (assembly := self._assemblies[base].removesuffix(".dll")):
                yield self.names[base], Library(assembly)
                if self.owner(number)[0] == Origin.USER:
                    yield from ((name + _step(field), Library(assembly)) for field, *_ in self._declared(base, False))

    def info(self, number: int) -> TypeInfo:
        name, bases = self.names[number], tuple(self.names[base] for base in self._bases_of(number))
        origin, tool = self.owner(number)
        traits = Trait.NONE
        if self.is_array[number] or name.startswith(_COLLECTIONS) or "System.MulticastDelegate" in bases:
            traits |= Trait.COMMON | Trait.PLUMBING
        if name.startswith("System.") or "<>c" in name:
            traits |= Trait.PLUMBING
        return TypeInfo(name, "heap", int(origin), int(traits), (*bases, MANAGED_OBJECTS), tool)

    def has_native_address(self, number: int) -> bool:
        return any(slot.holds == NATIVE_OBJECT for slot in self.slots(number))

    def slots(self, number: int) -> list[Slot]:
        """Return a type's slots, with offsets from the start of an instance or of an array's element."""
        if not self.is_array[number]:
            header = self.machine.header_bytes
            return self._within(
                int(self.sizes[number]), [Slot(header + at, holds) for at, holds in self._inside(number)]
            )
        element = self._bases[number]
        if element == NONE:
            return []
        is_entry = self.names[element].startswith(_COLLECTIONS)
        slots = []
        for at, holds in self._embedded(element, "", 0):
            if isinstance(holds, Label):
                holds = Label((is_entry and _ENTRY_STEPS.get(holds.text)) or f"[*]{holds.text}", int(Ref.ITEM))
            slots.append(Slot(at, holds))
        return self._within(int(self.sizes[number]), slots)

    def static_slots(self, number: int) -> list[Slot]:
        """Return the slots in a type's static fields."""
        fields = self._counted_statics(number) if self._are_statics_counted else self._declared(number, static=True)
        slots = [
            Slot(offset + at, holds)
            for name, offset, kind in fields
            for at, holds in self._embedded(kind, _step(name), 0)
        ]
        return self._within(len(self.static_bytes[number]), slots)

    def _bases_of(self, number: int) -> list[int]:
        bases: list[int] = []
        while not self.is_array[number] and (number := self._bases[number]) != NONE and len(bases) < _DEEPEST:
            bases.append(number)
        return bases

    def _within(self, size_bytes: int, slots: list[Slot]) -> list[Slot]:
        """Return the slots that fit in `size_bytes`, one for each offset. The crawl relies on this."""
        pointer = self.machine.pointer_bytes
        fitting = (slot for slot in slots if 0 <= slot.offset <= size_bytes - (4 if slot.holds == LENGTH else pointer))
        return sorted({slot.offset: slot for slot in fitting}.values(), key=lambda slot: slot.offset)

    def _read_fields(self, container: Container, version: int) -> Ints:
        """Return a row for each field: its offset, its type and whether it is static."""
        count = len(self._field_names.blobs)
        offsets, kinds = (container.column(entry, count, NONE) for entry in (_FIELD_OFFSET, _FIELD_TYPE))
        kinds[(kinds < 0) | (kinds >= len(self))] = NONE
        if version >= _MARKS_FIELDS:  # for these two, CoreCLR names the type that the field leads to, or none
            marks = container.column(_FIELD_MARK, count, signed=False)
            kinds[(marks > 0xFF) | (marks == _FUNCTION_POINTER_MARK)] = _ANY_POINTER
            kinds[marks & 0xFF == _ARRAY_MARK] = _ANY_ARRAY
        return np.stack([offsets, kinds, container.column(_FIELD_IS_STATIC, count) != 0], axis=1, dtype=np.int32)

    def _listed(self, number: int) -> list[tuple[str, int, int, bool]]:
        listed = self._own_fields[number]
        rows = [row for row in struct.unpack_from(f"<{len(listed) // 4}I", listed) if row < len(self._fields)]
        fields = zip(rows, self._fields[rows].tolist(), strict=True)
        return [(self._field_names[row], offset, kind, is_static) for row, (offset, kind, is_static) in fields]

    def _declared(self, number: int, static: bool) -> Iterator[tuple[str, int, int]]:
        for name, offset, kind, is_static in self._listed(number):
            # A thread-static field has a negative offset, and its value is not in the file.
            if is_static == static and offset >= 0 and kind != NONE:
                yield name, offset, kind

    def _counted_statics(self, number: int) -> list[tuple[str, int, int]]:
        """Return a type's static fields, in the layout of format 20.

        Each field is a count, and then that many values: one for each thread, if it is thread-static.
        """
        stored = self.static_bytes[number]
        statics = [(name, kind) for name, _, kind, is_static in self._listed(number) if is_static]
        # Unity's own reader leaves out a struct's statics of its own type. The length shows whether the writer did.
        without_own = [(name, kind) for name, kind in statics if kind != number or not self._is_value[number]]
        for fields in (statics, without_own):
            found, at = [], 0
            for name, kind in fields:
                count, width = int.from_bytes(stored[at : at + 2], "little"), int(self._widths[max(kind, NONE)])
                first, at = at + _COUNT_BYTES, at + _COUNT_BYTES + count * width
                if kind != NONE and width:
                    found += [(name, offset, kind) for offset in range(first, min(at, len(stored)), width)]
            if at == len(stored):
                break
        return found

    def _embedded(self, kind: int, step: str, depth: int) -> list[Slot]:
        """Return the slots that a field of this type holds."""
        if kind == _ANY_ARRAY:
            return [Slot(0, Label(step))]
        if kind == _ANY_POINTER or self.names[kind].endswith("*") or self.names[kind] in _POINTER_TYPES:
            return [Slot(0, POINTER)]
        if not self._is_value[kind]:
            return [Slot(0, Label(step))]
        return self._spend(
            [
                Slot(at, Label(step + holds.text) if isinstance(holds, Label) else holds)
                for at, holds in self._inside(kind, depth + 1)
                if holds != LENGTH
            ]
        )

    def _inside(self, number: int, depth: int = 0) -> list[Slot]:
        """Return a type's instance slots, with offsets from the end of the header."""
        if number in self._contents or depth > _DEEPEST:
            return self._contents.get(number, [])
        self._contents[number] = []  # a primitive declares a field of its own type
        owner, base = self.names[number], self._bases[number]
        inherits = base != NONE and not self._is_value[number] and not self.is_array[base]
        slots = self._spend(list(self._inside(base, depth + 1))) if inherits else []
        for name, offset, kind in self._declared(number, static=False):
            at, word = offset - self.machine.header_bytes, name.removeprefix("m_").lstrip("_")
            is_collection, kind_name = owner.startswith(_COLLECTIONS), self.names[kind] if kind >= 0 else ""
            if owner == ENGINE_OBJECT and name == "m_CachedPtr":
                slots.append(Slot(at, NATIVE_OBJECT))
            elif is_collection and word in _LENGTHS and kind_name == "System.Int32":
                slots.append(Slot(at, LENGTH))
            elif (
                is_collection and word in _STORAGE and (kind == _ANY_ARRAY or (kind >= 0 and not self._is_value[kind]))
            ):
                slots.append(Slot(at, Label("", int(Ref.HIDDEN))))
            elif owner.startswith("Unity.Entities.") and kind_name in ("System.Int64", "System.UInt64"):
                slots.append(Slot(at, POINTER))  # that package keeps pointers in integers
            else:
                borrows = owner.startswith(_BORROWERS) and "InteropServices" not in owner
                found = self._embedded(kind, _step(name), depth)
                slots += [Slot(at + inner, holds) for inner, holds in found if not (borrows and holds == POINTER)]
        self._contents[number] = slots
        return slots

    def _spend(self, slots: list[Slot]) -> list[Slot]:
        self._budget -= len(slots)
        require(self._budget > 0, "its types nest more than those of any program")
        return slots


def _step(field: str) -> str:
    match = _BACKING_FIELD(field)
    return f".{match[1] if match else field}"
