"""Finds what a symbolic value is in the live heap, without running any of the program's code."""

from __future__ import annotations

import operator
from collections import deque
from typing import Any

from snapdiff.inprocess.heap.bytecode import Value, whole
from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.dicts import Dicts
from snapdiff.inprocess.heap.limits.rules import Limit
from snapdiff.inprocess.heap.referents import Referents
from snapdiff.inprocess.interpreter import classes

_CONTAINERS: dict[int, Any] = {id(base): base for base in (list, dict, deque, set)}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv}
_deque_limit = classes.getter(deque, "maxlen")


class Scope(dict[str, Any]):
    """The variables that some code can see."""


def length_of(obj: object) -> int | None:
    """Return the length of a built-in container or of an instance of a subclass, and None for anything else."""
    for base in classes.mro(type(obj)):
        if id(base) in _CONTAINERS:
            return int(_CONTAINERS[id(base)].__len__(obj))
    return None


def has_maxlen(obj: object) -> bool:
    return classes.derives(type(obj), deque) and _deque_limit(obj) is not None


class Evaluator:
    """Reads the attributes of objects, and the limits that are made from them, during one heap walk."""

    def __init__(self, context: Context, dicts: Dicts) -> None:
        self._context, self._dicts = context, dicts
        self._referents: dict[int, Referents] = {}

    def referents(self, cls: type) -> Referents:
        if id(cls) not in self._referents:
            self._referents[id(cls)] = Referents(self._context, self._dicts, cls)
        return self._referents[id(cls)]

    def close(self) -> None:
        self._referents.clear()

    def capacity(self, obj: object, length: int, limits: list[Limit]) -> int:
        """Return the largest limit, or 0 if the container has outgrown it or has parted from what measures it."""
        capacities = [0]
        for limit in limits:
            entries, gauge = whole(self.value_of(limit.entries, obj)), self.value_of(limit.measured, obj)
            measured = gauge if limit.is_counted else length_of(gauge)
            # Another thread may be between two appends.
            if entries and type(measured) is int and abs(measured - length) <= 1:
                capacities.append(entries)
        return max(capacities) if length <= max(capacities) else 0

    def fields(self, obj: object) -> dict[str, Any]:
        """Return the attributes that an instance stores, without going through its class."""
        recorder = self._context.recorder
        fields: dict[str, Any] = {}
        for label, value in self.referents(type(obj)).labelled(obj):
            if label == recorder.own_dict:
                fields |= {key: held for key, held in list(dict.items(value)) if type(key) is str}
            elif label in recorder.attribute_names:
                fields[recorder.attribute_names[label]] = value
        return fields

    def value_of(self, value: Value, obj: object) -> Any:
        """Return what a symbolic value is for the instance `obj`, or None if that is not known."""
        match value:
            case ("self",):
                return obj
            case ("const", number):
                return number
            case ("attr", holder, name) if (held := self.value_of(holder, obj)) is not None:
                if type(held) is Scope:
                    return held.get(name)
                fields = self.fields(held) if classes.flags(type(held)) & classes.HAS_GC else {}
                return fields[name] if name in fields else classes.member(type(held), name)
            case ("item", holder, ("text", key)) if classes.derives(type(held := self.value_of(holder, obj)), dict):
                # A lookup could run the `__eq__` of one of the program's keys.
                return next((one for name, one in list(dict.items(held)) if type(name) is str and name == key), None)
            case ("call", ("global", "len"), container):
                return length_of(self.value_of(container, obj))
            case ("neg", operand):
                return self.value_of(("op", "-", ("const", 0), operand), obj)
            case ("op", symbol, left, right) if symbol in _ARITHMETIC:
                first, second = whole(self.value_of(left, obj)), whole(self.value_of(right, obj))
                if first is not None and second is not None and (second or symbol != "//"):
                    return _ARITHMETIC[symbol](first, second)
        return None
