"""Lists and labels what the instances of one type refer to."""

from __future__ import annotations

from array import array
from collections import deque
from collections.abc import Callable
from gc import get_referents
from itertools import chain
from types import FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType
from typing import Any

from snapdiff.inprocess.heap.context import Context, Labelled, References
from snapdiff.inprocess.heap.dicts import Dicts
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.system.threads import is_from_signal_handler

_SEQUENCES = frozenset(map(id, (list, tuple, deque)))
_SETS = frozenset(map(id, (set, frozenset)))
_HOLDS_ITEMS = frozenset(("_queue.SimpleQueue", "xml.etree.ElementTree.Element"))
# What these refer to is the runtime's own. The variables and defaults of a function are named apart.
_SCAFFOLDING = frozenset(
    map(id, (FunctionType, GetSetDescriptorType, MemberDescriptorType, MethodDescriptorType, WrapperDescriptorType))
)
# Getters can run any C code, so only those known to return a stored field are called.
_PLAIN_GETTERS = {
    "BaseException": ("args", "__traceback__", "__context__", "__cause__"),
    "traceback": ("tb_next",),
    "_asyncio.Task": ("_coro", "_fut_waiter"),
    "_asyncio.Future": ("_loop", "_source_traceback"),
}


def _is_among(cls: type, bases: frozenset[int]) -> bool:
    return not bases.isdisjoint(map(id, classes.mro(cls)))


class Referents:
    """Lists and labels the references of one type's instances.

    The garbage collector says what an object refers to. Members, slots and inline attributes say under which name.
    """

    def __init__(self, context: Context, dicts: Dicts, cls: type) -> None:
        self._context, self._dicts, self._recorder = context, dicts, context.recorder
        recorder = context.recorder
        self._getters = self._find_getters(cls)
        self._inline = [recorder.attribute(name) for name in context.layout.inline_names(cls)]
        self._has_dict = bool(classes.dict_offset(cls) or classes.flags(cls) & classes.MANAGED_DICT)
        self._class = recorder.attribute("__class__")
        self._is_dict, self._is_set = classes.derives(cls, dict), _is_among(cls, _SETS)
        holds_items = _is_among(cls, _SEQUENCES | _SETS) or classes.full_name(classes.native_base(cls)) in _HOLDS_ITEMS
        self._unnamed = (
            recorder.scaffolding if id(cls) in _SCAFFOLDING else recorder.item if holds_items else recorder.part
        )
        self._fields = self._find_fields(cls)
        self.inline_count = len(self._inline)
        self._cls = cls

    def lister(self) -> Callable[[list[Any]], References]:
        """Return the fastest function that correctly lists the references of a batch of this type."""
        if self._cls is dict:
            return self._dicts.references
        if id(self._cls) in _SCAFFOLDING:
            return self._all_alike
        if not (self._getters or self._has_dict or self._is_set or classes.flags(self._cls) & classes.HEAP_TYPE):
            return self._all_alike
        return self._plain_instances if classes.native_base(self._cls) is object else self._one_by_one

    def _find_getters(self, cls: type) -> list[tuple[int, Callable[[Any], Any]]]:
        found = []
        for base in classes.mro(cls):
            plain = _PLAIN_GETTERS.get(classes.full_name(base), ())
            for name, member in list(classes.namespace(base).items()):
                kind = type(member)
                is_field = kind is MemberDescriptorType or (kind is GetSetDescriptorType and name in plain)
                if is_field and member.__objclass__ is base and name == member.__name__ != "__dict__":
                    found.append((self._recorder.attribute(name), member.__get__))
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
        found = list(map(get_referents, batch))
        # Reversed, so that the oldest item comes first: the collector visits lists and tuples from their end.
        targets = found[0] if len(found) == 1 else list(chain.from_iterable(reversed(found)))
        targets.reverse()
        return References(list(map(len, found)), array("I", (self._unnamed,)) * len(targets), targets)

    def _plain_instances(self, batch: list[Any]) -> References:
        """List the references of instances whose native base is `object`.

        The collector visits the slots, then the inline attributes or the dict, then the class. So an instance that has
        all of them is labelled by position, without a search.
        """
        slots = [label for label, _ in self._getters]
        when_inline = array("I", [*slots, *self._inline, self._class])
        with_dict = array("I", [*slots, self._recorder.own_dict, self._class])
        full, dict_address = len(when_inline), self._context.layout.dict_address
        degrees, labels, targets = references = References([], array("I"), [])
        for obj, found in zip(batch, map(get_referents, batch), strict=True):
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
        for obj in batch:
            found = get_referents(obj)
            if self._is_dict:
                # The collector leaves out the keys of some dicts, so entries are read apart from attributes.
                named = self._names(obj)
                found = [target for target in found[: len(named) + 32] if id(target) in named]
                entries = self._dicts.references([obj])
                labels.extend(self._label(obj, found))
                labels += entries.labels
                found += entries.targets
            elif self._is_set and not (self._getters or self._has_dict):
                labels += self._dicts.set_labels(obj, found)
            else:
                labels.extend(self._label(obj, found))
            degrees.append(len(found))
            targets += found
        return references

    def _names(self, obj: Any) -> dict[int, list[int]]:
        """Return the labels of an object's references, by the address of their target. One target can have several."""
        layout = self._context.layout
        pairs = [(id(type(obj)), self._class)]
        for label, read in self._getters:
            try:
                pairs.append((id(read(obj)), label))
            except Exception as error:  # an empty slot, or an object that is not initialised
                if is_from_signal_handler(error):
                    raise
        if self._has_dict and (address := layout.dict_address(obj)):
            pairs.append((address, self._recorder.own_dict))
        if self._inline:
            pairs += zip(layout.inline_addresses(obj, len(self._inline)), self._inline, strict=False)
        if self._fields:
            pairs += zip(map(id, tuple.__iter__(obj)), self._fields, strict=False)
        names: dict[int, list[int]] = {}
        for address, label in pairs:
            names.setdefault(address, []).append(label)
        return names

    def _label(self, obj: Any, found: list[Any]) -> list[int]:
        names, labels = self._names(obj), []
        for target in found:
            candidates = names.get(id(target))
            label = candidates.pop() if candidates else self._unnamed
            if label == self._recorder.own_dict:
                self._context.frontier.add_namespace(target)
            labels.append(label)
        return labels

    def labelled(self, obj: Any) -> Labelled:
        """Return the (label, target) pairs of one object."""
        references = self._one_by_one([obj])
        return list(zip(references.labels, references.targets, strict=True))
