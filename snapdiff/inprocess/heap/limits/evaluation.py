"""Finds what a symbolic value is in the live heap, without running any of the program's code."""

from __future__ import annotations

import operator
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.bytecode import NOTHING, UNKNOWN, Value, as_number, read_method
from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.dicts import Dicts
from snapdiff.inprocess.heap.limits.conditions import Limit
from snapdiff.inprocess.heap.limits.rows import RowCounter, width_of
from snapdiff.inprocess.heap.limits.settings import Globals, as_setting
from snapdiff.inprocess.heap.recorder import Recorder
from snapdiff.inprocess.heap.referents import Referents
from snapdiff.inprocess.interpreter import classes
from snapdiff.storage.schema import Inference, Note

_CONTAINERS: dict[int, Any] = {id(base): base for base in (list, dict, deque, set)}
_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
}
_MISSING = object()
_MOST_RECENT = 256
MOST_KEYS = 1000  # a larger dict is data, whose keys the code does not spell out
_FIRST = operator.itemgetter(0)
_LARGEST = 1 << 60
_deque_limit = classes.getter(deque, "maxlen")


class Scope(dict[str, Any]):
    """The variables that some code can see."""


class Bounds(NamedTuple):
    """The capacity of some containers."""

    lengths: dict[int, int]  # by address
    capacity: int
    source: Inference | None
    width: int

    def record(self, recorder: Recorder) -> None:
        for address, length in self.lengths.items():
            recorder.bound(address, self.capacity, length, self.source)
            if self.width > 1:
                recorder.note(address, Note.ROW_WIDTH, self.width)


def length_of(obj: object) -> int | None:
    """Return the length of a built-in container or of an instance of a subclass, and None for anything else."""
    for base in classes.mro(type(obj)):
        if id(base) in _CONTAINERS:
            return int(_CONTAINERS[id(base)].__len__(obj))
    return None


def is_called_by_name(value: object) -> bool:
    is_function = callable(value) and not classes.derives(type(value), type)
    return is_function or any(value is sys.modules.get(name) for name in ("heapq", "bisect"))


def has_maxlen(obj: object) -> bool:
    return classes.derives(type(obj), deque) and _deque_limit(obj) is not None


def _entry(table: Any, key: str) -> Any:
    """Return what a table of settings has under a key. A lookup could run the `__eq__` of one of the program's keys."""
    if dict.__len__(table) > MOST_KEYS:
        return None
    return next((one for name, one in list(dict.items(table)) if type(name) is str and name == key), _MISSING)


def _has_indexes_below(table: Any, length: int) -> bool:
    return all(type(key) is int and key < length for key in list(islice(reversed(dict.keys(table)), MOST_KEYS)))


def _lengths_of(containers: list[Any]) -> tuple[dict[int, int], int]:
    """Return the lengths by address, and the largest."""
    lengths = {id(one): length for one in containers if not has_maxlen(one) and (length := length_of(one))}
    return lengths, max(lengths.values(), default=0)


def entries_of(obj: Any, most: int | None = None) -> list[Any]:
    """Return the values of a dict or the items of a list, and nothing for anything else."""
    if classes.derives(type(obj), dict):
        return list(islice(dict.values(obj), most))
    return list(islice(list.__iter__(obj), most)) if classes.derives(type(obj), list) else []


class Evaluator:
    """Reads the attributes of objects, and the limits that are made from them, during one heap walk."""

    def __init__(self, context: Context, dicts: Dicts) -> None:
        self._context, self._dicts = context, dicts
        self._referents: dict[int, Referents] = {}
        self.rows_of = RowCounter().rows_of
        self._tables: dict[int, tuple[object, tuple[dict[int, int], int]]] = {}
        self._recent: dict[int, tuple[object, dict[str, Any]]] = {}  # the object is kept, as its id is the key
        self._getters: dict[int, tuple[CodeType, Value]] = {}
        self._open_getters: set[int] = set()  # one may lead back to itself

    def referents(self, cls: type) -> Referents:
        if id(cls) not in self._referents:
            self._referents[id(cls)] = Referents(self._context, self._dicts, cls)
        return self._referents[id(cls)]

    def close(self) -> None:
        for table in (self._referents, self._tables, self._recent, self._getters):
            table.clear()

    def places_in(self, place: Value, obj: object, is_users: bool) -> Iterator[tuple[Value, object, bool]]:
        """Yield the places that `obj` has containers at, each with `obj` and whether those are mappings.

        Arrays, texts and the containers within a table are looked into only for the user's code.
        """
        if is_users and self.rows_of(obj):
            yield place, obj, False
        elif length_of(obj) and not has_maxlen(obj):
            yield place, obj, classes.derives(type(obj), dict)
            for first in entries_of(obj, 1) if is_users else ():
                if length_of(first) is not None and not has_maxlen(first):
                    yield ("each", place), obj, classes.derives(type(first), dict)

    def bounds(self, obj: object, place: Value, container: object, limits: list[Limit]) -> Bounds | None:
        """Return the bound of a container, or of each within it, under the limits that `obj` sets.

        There is none if it has outgrown that, or if some of the adds have only limits that are switched off.
        """
        if self._has_unlimited_way(obj, limits):
            return None
        is_each = place[0] == "each"
        lengths, longest = self._lengths_in(container) if is_each else _lengths_of([container])
        if rows := self.rows_of(container):
            lengths, longest = {id(container): rows}, rows
        tightest: dict[int, tuple[int, Limit]] = {}
        for limit in limits:
            capacity = self._capacity(obj, place, longest, limit)
            if 0 < longest <= capacity and (not limit.is_by_index or _has_indexes_below(container, capacity)):
                tightest[limit.way] = min(tightest.get(limit.way, (capacity, limit)), (capacity, limit), key=_FIRST)
        if not tightest:
            return None
        capacity, limit = max(tightest.values(), key=_FIRST)
        source = Inference.WEIGHTS if limit.is_weighed else Inference.ROWS if rows else Inference.CODE
        return Bounds(lengths, capacity, source, width_of(container) if rows else 1)

    def _has_unlimited_way(self, obj: object, limits: list[Limit]) -> bool:
        """Return whether one of several ways to add has no positive limit. A sole one simply yields no capacity."""
        if len(ways := {limit.way for limit in limits}) < 2:
            return False
        return ways != {limit.way for limit in limits if (as_number(self.value_of(limit.entries, obj)) or 0) > 0}

    def _lengths_in(self, table: object) -> tuple[dict[int, int], int]:
        """Many instances or closures may share one table, so it is measured once."""
        if id(table) not in self._tables:
            self._tables[id(table)] = table, _lengths_of(entries_of(table))
        return self._tables[id(table)][1]

    def _capacity(self, obj: object, place: Value, length: int, limit: Limit) -> int:
        """Return the most entries under a limit, or 0 if the container has parted from what measures it."""
        most = self.value_of(limit.entries, obj)
        if limit.measured == place:
            return int(as_number(most) or 0)
        gauge = self.value_of(limit.measured, obj)
        if limit.is_weighed:
            are_numbers = all(type(number) in (int, float) and 0 < number < _LARGEST for number in (most, gauge))
            return int(most * length / gauge) if are_numbers and place[0] != "each" else 0
        if limit.measured[:2] == ("op", "%") and gauge == 0:  # it is about to be emptied
            gauge = most
        measured = gauge if limit.is_counted else self.entries_in(gauge)
        # Another thread may be between two appends.
        return int(as_number(most) or 0) if type(measured) is int and abs(measured - length) <= 1 else 0

    def entries_in(self, obj: object) -> int | None:
        return self.rows_of(obj) or length_of(obj)

    def fields(self, obj: Any) -> dict[str, Any]:
        """Return the attributes that an instance or a class stores, without going through its own class."""
        if id(obj) not in self._recent:  # each limit asks again for its object, and for the settings
            if len(self._recent) >= _MOST_RECENT:
                self._recent.clear()
            self._recent[id(obj)] = obj, self._read_fields(obj)
        return self._recent[id(obj)][1]

    def _read_fields(self, obj: Any) -> dict[str, Any]:
        if classes.derives(type(obj), type):
            return {name: held for name, held in list(classes.namespace(obj).items()) if type(name) is str}
        recorder = self._context.recorder
        fields: dict[str, Any] = {}
        if not classes.flags(type(obj)) & classes.HAS_GC:
            return fields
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
            case ("module", variables):
                return variables
            case ("attr" | "item", *_):
                return self._look_up(value, obj, NOTHING)
            case ("default", lookup, default):
                return self._look_up(lookup, obj, default)
            case ("call", ("global", "len"), container):
                return self.entries_in(self.value_of(container, obj))
            case ("call", ("global", "bool"), operand):
                return int(self.value_of(operand, obj) is not None)
            case ("neg", operand):
                return self.value_of(("op", "-", ("const", 0), operand), obj)
            case ("op", symbol, left, right) if symbol in _ARITHMETIC:
                first, second = as_number(self.value_of(left, obj)), as_number(self.value_of(right, obj))
                if first is not None and second is not None:
                    with suppress(ArithmeticError):
                        return _ARITHMETIC[symbol](first, second)
        return None

    def _look_up(self, lookup: Value, obj: object, default: Value) -> Any:
        """Return an attribute, or an item under a text. The default counts only if that is surely missing."""
        held, found = self.value_of(lookup[1], obj), None
        match lookup:
            case ("attr", _, name) if held is not None:
                found = self._attribute(held, name)
            case ("item", _, ("text", key)):
                found = _entry(held, key) if classes.derives(type(held), dict) else self._wrapped(held, key)
        return self.value_of(default, obj) if found is _MISSING else found

    def _attribute(self, held: Any, name: str) -> Any:
        if type(held) is Scope:
            return held.get(name)
        if type(held) is Globals:
            return dict.get(held.variables, name)
        is_class = classes.derives(type(held), type)
        if not is_class and name in (fields := self.fields(held)):
            return fields[name]
        for base in classes.mro(held if is_class else type(held)):
            if name in (members := classes.namespace(base)):
                return self._result_of(member.fget, held) if type(member := members[name]) is property else member
        return self._wrapped(held, name) if classes.member(type(held), "__getattr__") is not None else _MISSING

    def _result_of(self, getter: Any, held: object) -> Any:
        """Return what a property would give, if it has one result that is made from attributes."""
        if type(getter) is not FunctionType or id(code := getter.__code__) in self._open_getters:
            return None
        if id(code) not in self._getters:
            results = method.results if (method := read_method(code)) else []
            self._getters[id(code)] = code, as_setting(results[0]) if len(results) == 1 else UNKNOWN
        self._open_getters.add(id(code))
        try:
            return self.value_of(self._getters[id(code)][1], held)
        finally:
            self._open_getters.remove(id(code))

    def _wrapped(self, held: object, name: str) -> Any:
        """Return a setting of an object such as Hydra's or W&B's config, which is a dict of them or has one."""
        tables: list[Any] = [one for one in (held, *self.fields(held).values()) if classes.derives(type(one), dict)]
        entries = [_entry(table, name) for table in tables if dict.__len__(table) <= MOST_KEYS]
        distinct = {id(entry): entry for entry in entries if entry is not _MISSING}
        found = distinct.popitem()[1] if len(distinct) == 1 else None  # only its code knows which table comes first
        return self.fields(found).get("_val") if classes.module_name(type(found)) == "omegaconf.nodes" else found
