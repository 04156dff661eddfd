"""Lists and labels what the instances of one type refer to."""

from __future__ import annotations

import sys
from array import array
from collections import deque
from collections.abc import Callable, Iterator
from enum import Enum, auto
from gc import get_referents
from itertools import chain, compress, count, pairwise, repeat
from operator import is_
from types import (
    CellType,
    FunctionType,
    GetSetDescriptorType,
    MemberDescriptorType,
    MethodDescriptorType,
    ModuleType,
    WrapperDescriptorType,
)
from typing import Any

from snapdiff.inprocess.heap.context import Context, Labelled, References
from snapdiff.inprocess.heap.dicts import Dicts
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import IS_FREE_THREADED
from snapdiff.inprocess.system.threads import is_from_signal_handler

_SEQUENCES = frozenset(map(id, (list, tuple, deque)))
_SETS = frozenset(map(id, (set, frozenset)))
# Before Python 3.13, a SimpleQueue has a list for its items.
_HOLDS_ITEMS = frozenset(("xml.etree.ElementTree.Element", *["_queue.SimpleQueue"] * (sys.version_info >= (3, 13))))
_DESCRIPTORS = (GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType)
# What these refer to is the runtime's own. The variables and defaults of a function are named apart.
_SCAFFOLDING = frozenset(map(id, (FunctionType, CellType, *_DESCRIPTORS)))
# There the module _asyncio lists the dead objects on its free list, which would then be freed a second time.
_VISITS_DEAD_FUTURES = (3, 12) <= sys.version_info < (3, 12, 8)
# Getters can run any C code, so only those known to return a stored field are called.
_PLAIN_GETTERS = {
    "BaseException": ("args", "__traceback__", "__context__", "__cause__"),
    "traceback": ("tb_next",),
    "_asyncio.Task": ("_coro", "_fut_waiter"),
    "_asyncio.Future": ("_loop", "_source_traceback"),
}


def _is_among(cls: type, bases: frozenset[int]) -> bool:
    return not bases.isdisjoint(map(id, classes.mro(cls)))


def _referents_of_each(batch: list[Any]) -> Iterator[list[Any]]:
    if _VISITS_DEAD_FUTURES and type(batch[0]) is ModuleType:
        unsafe = sys.modules.get("_asyncio")
        return ([vars(module)] if module is unsafe else get_referents(module) for module in batch)
    if not IS_FREE_THREADED:
        return map(get_referents, batch)
    # There each call stops all other threads. So one call lists the whole batch, with a mark after each object.
    mark = object()
    found = get_referents(*chain.from_iterable(zip(batch, repeat([mark]))))
    ends = compress(count(), map(is_, found, repeat(mark)))
    return (found[before + 1 : end] for before, end in pairwise([-1, *ends]))


class Style(Enum):
    """How the references of a type's instances get their labels."""

    DICT = auto()
    ALL_ALIKE = auto()
    SET = auto()
    NAMED = auto()


class Referents:
    """Lists and labels the references of one type's instances.

    The garbage collector says what an object refers to. Members, slots and inline attributes say under which name.
    """

    def __init__(self, context: Context, dicts: Dicts, cls: type) -> None:
        self._context, self._dicts, self._recorder = context, dicts, context.recorder
        recorder = context.recorder
        self._getters = self._find_getters(cls)
        self.inline = [recorder.attribute(name) for name in context.layout.inline_names(cls)]
        self._has_dict = bool(classes.dict_offset(cls) or classes.flags(cls) & classes.MANAGED_DICT)
        self._class = recorder.attribute("__class__")
        self._is_dict = classes.derives(cls, dict)
        holds_items = _is_among(cls, _SEQUENCES | _SETS) or classes.full_name(classes.native_base(cls)) in _HOLDS_ITEMS
        self.unnamed = (
            recorder.scaffolding if id(cls) in _SCAFFOLDING else recorder.item if holds_items else recorder.part
        )
        self.fields = self._find_fields(cls)
        self._cls = cls
        self.style = self._style()

    def _style(self) -> Style:
        if self._cls is dict:
            return Style.DICT
        has_names = bool(self._getters or self._has_dict)
        if _is_among(self._cls, _SETS) and not has_names:
            return Style.SET
        has_names = has_names or self._is_dict or bool(classes.flags(self._cls) & classes.HEAP_TYPE)
        return Style.NAMED if has_names and id(self._cls) not in _SCAFFOLDING else Style.ALL_ALIKE

    def member_offsets(self) -> list[tuple[int, int]] | None:
        """Return the offset and the label of each field that holds an object, or None if Python must read them."""
        if _VISITS_DEAD_FUTURES and self._cls is ModuleType:
            return None
        if any(type(member) is not MemberDescriptorType for _, member in self._getters):
            return None
        offsets = ((self._context.layout.member_offset(member), label) for label, member in self._getters)
        return [(offset, label) for offset, label in offsets if offset]

    def lister(self) -> Callable[[list[Any]], References]:
        """Return the fastest function that correctly lists the references of a batch of this type."""
        if self.style is Style.DICT:
            return self._dicts.references
        if self.style is Style.ALL_ALIKE:
            return self._all_alike
        return self._plain_instances if classes.native_base(self._cls) is object else self._one_by_one

    def _find_getters(self, cls: type) -> list[tuple[int, Any]]:
        found = []
        for base in classes.mro(cls):
            plain = _PLAIN_GETTERS.get(classes.full_name(base), ())
            for name, member in list(classes.namespace(base).items()):
                kind = type(member)
                is_field = kind is MemberDescriptorType or (kind is GetSetDescriptorType and name in plain)
                if is_field and member.__objclass__ is base and name == member.__name__ != "__dict__":
                    found.append((self._recorder.attribute(name), member))
        return found

    def _find_fields(self, cls: type) -> list[int]:
        if classes.derives(cls, tuple):
            for base in classes.mro(cls):
                fields = classes.namespace(base).get("_fields")
                if type(fields) is tuple and all(type(name) is str for name in fields):
                    return [self._recorder.attribute(name) for name in fields]
        return []

    def _all_alike(self, batch: list[Any]) -> References:
        """List the references of a batch, and give them all the same label."""
        found = list(_referents_of_each(batch))
        # Reversed, so that the oldest item comes first: the collector visits lists and tuples from their end.
        targets = found[0] if len(found) == 1 else list(chain.from_iterable(reversed(found)))
        targets.reverse()
        return References(list(map(len, found)), array("I", (self.unnamed,)) * len(targets), targets)

    def _plain_instances(self, batch: list[Any]) -> References:
        """List the references of instances whose native base is `object`.

        The collector visits the slots, then the inline attributes or the dict, then the class. So an instance that has
        all of them is labelled by position, without a search.
        """
        slots = [label for label, _ in self._getters]
        when_inline = array("I", [*slots, *self.inline, self._class])
        with_dict = array("I", [*slots, self._recorder.own_dict, self._class])
        full, dict_address = len(when_inline), self._context.layout.dict_address
        degrees, labels, targets = references = References([], array("I"), [])
        for obj, found in zip(batch, _referents_of_each(batch), strict=True):
            has_dict = len(found) > 1 and type(found[-2]) is dict and id(found[-2]) == dict_address(obj)
            if len(found) == full and not has_dict:
                labels += when_inline
            elif has_dict and len(found) == len(with_dict):
                self._context.frontier.add_namespace(found[-2])
                labels += with_dict
            else:
                labels.extend(self._label(obj, found))
            degrees.append(len(found))
            targets += found
        return references

    def _one_by_one(self, batch: list[Any]) -> References:
        degrees, labels, targets = references = References([], array("I"), [])
        for obj, found in zip(batch, _referents_of_each(batch), strict=True):
            if self._is_dict:
                # The collector leaves out the keys of some dicts, so entries are read apart from attributes.
                named = self._names(obj)
                found = [target for target in found[: len(named) + 32] if id(target) in named]
                entries = self._dicts.references([obj])
                labels.extend(self._label(obj, found))
                labels += entries.labels
                found += entries.targets
            elif self.style is Style.SET:
                labels += self._dicts.set_labels(obj, found)
            else:
                labels.extend(self._label(obj, found))
            degrees.append(len(found))
            targets += found
        return references

    def _names(self, obj: Any) -> dict[int, list[int]]:
        """Return the labels of an object's references, by the address of their target. One target can have several."""
        layout = self._context.layout
        pairs = []
        for label, member in self._getters:
            try:
                pairs.append((id(member.__get__(obj)), label))
            except Exception as error:  # an empty slot, or an object that is not initialised
                if is_from_signal_handler(error):
                    raise
        if self.inline:
            pairs += zip(layout.inline_addresses(obj, len(self.inline)), self.inline, strict=False)
        if self.fields:
            pairs += zip(map(id, tuple.__iter__(obj)), self.fields, strict=False)
        if self._has_dict and (address := layout.dict_address(obj)):
            pairs.append((address, self._recorder.own_dict))
        pairs.append((id(type(obj)), self._class))
        names: dict[int, list[int]] = {}
        for address, label in pairs:
            names.setdefault(address, []).append(label)
        return names

    def _label(self, obj: Any, found: list[Any]) -> list[int]:
        names, labels = self._names(obj), []
        for target in found:
            candidates = names.get(id(target))
            label = candidates.pop(0) if candidates else self.unnamed
            if label == self._recorder.own_dict:
                self._context.frontier.add_namespace(target)
            labels.append(label)
        return labels

    def labelled(self, obj: Any) -> Labelled:
        """Return the (label, target) pairs of one object."""
        references = self._one_by_one([obj])
        return list(zip(references.labels, references.targets, strict=True))
