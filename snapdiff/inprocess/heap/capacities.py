"""Records the capacity of each container that its owner's code, or a function of the user's, keeps within a limit."""

from __future__ import annotations

import operator
from collections import Counter, deque
from collections.abc import Callable, Iterable
from functools import partial
from gc import get_referents
from types import CellType, CodeType, FunctionType
from typing import Any

from snapdiff.inprocess.heap.bytecode import SELF, Method, Value, read_method, whole
from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.dicts import Dicts
from snapdiff.inprocess.heap.enforced_limits import ClassLimits
from snapdiff.inprocess.heap.limit_rules import Limit, may_add, may_limit
from snapdiff.inprocess.heap.referents import Referents
from snapdiff.inprocess.heap.scope_limits import ScopeLimits, Use, global_variables
from snapdiff.inprocess.interpreter import classes
from snapdiff.storage.schema import Inference, Note, Origin

_CONTAINERS: dict[int, Any] = {id(base): base for base in (list, dict, deque, set)}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul, "//": operator.floordiv}
# Beyond this many instances, it is cheaper to read all the methods of a class than to look into each instance. Further
# closures and calls of one function are passed over, unless it has been seen to limit something.
_MANY_INSTANCES = 100
_deque_limit = classes.getter(deque, "maxlen")


def _own(name: str) -> Value:
    return "attr", SELF, name


# A cache of cachetools limits the sum of its entries' weights.
_CACHETOOLS_ENTRIES: Value = (
    "op",
    "//",
    ("op", "*", _own("_Cache__maxsize"), ("call", ("global", "len"), _own("_Cache__data"))),
    _own("_Cache__currsize"),
)
_CACHETOOLS_TABLES = (
    *("_Cache__data", "_Cache__size", "_FIFOCache__order", "_LFUCache__links", "_LRUCache__order"),
    *("_RRCache__index", "_RRCache__keys", "_TTLCache__links"),
)
# An event loop sweeps out its cancelled timers once it has over 100 timers, and half of them are cancelled. This is 0,
# and so no limit, while most are live.
_TWICE_CANCELLED: Value = ("op", "*", ("const", 2), _own("_timer_cancelled_count"))
_CANCELLED_TIMERS: Value = (
    "op",
    "*",
    ("const", 101),
    ("op", "//", _TWICE_CANCELLED, ("call", ("global", "len"), _own("_scheduled"))),
)
# The limits of library classes whose code is too indirect to read, by class and container.
_KNOWN_LIMITS = {
    "queue.Queue": {"queue": _own("maxsize")},
    "asyncio.queues.Queue": {"_queue": _own("_maxsize")},
    "asyncio.base_events.BaseEventLoop": {"_scheduled": _CANCELLED_TIMERS},
    "cachetools.Cache": dict.fromkeys(_CACHETOOLS_TABLES, _CACHETOOLS_ENTRIES),
    "django.core.cache.backends.locmem.LocMemCache": dict.fromkeys(("_cache", "_expire_info"), _own("_max_entries")),
}


def _length(obj: object) -> int | None:
    """Return the length of a built-in container or of an instance of a subclass, and None for anything else."""
    for base in classes.mro(type(obj)):
        if id(base) in _CONTAINERS:
            return int(_CONTAINERS[id(base)].__len__(obj))
    return None


def _has_maxlen(obj: object) -> bool:
    return classes.derives(type(obj), deque) and _deque_limit(obj) is not None


def _variables(held: Iterable[tuple[str | None, Any]]) -> dict[str, Any]:
    """Return the values that have a name, each taken out of its cell if it is in one."""
    named = ((name, get_referents(one) if type(one) is CellType else [one]) for name, one in held if name)
    return {name: value for name, values in named for value in values}


class _Owner:
    """What is known so far of one class."""

    def __init__(self, referents: Referents, limits: ClassLimits, known: dict[Value, list[Limit]]) -> None:
        self.referents, self.limits, self.known = referents, limits, known
        self.instances = 0
        self.has_limits: bool | None = True if known else None


class _Scope(dict[str, Any]):
    """The variables that some code can see."""


class Capacities:
    """Finds the bounded containers among the attributes of instances and the user's variables, during one heap walk."""

    def __init__(self, context: Context, dicts: Dicts) -> None:
        self._context, self._dicts = context, dicts
        self._methods: dict[int, tuple[CodeType, Method | None]] = {}
        self._owners: dict[int, _Owner] = {}
        self._scope_limits = ScopeLimits()
        self._in_variables: dict[int, tuple[int, int]] = {}  # the capacity and the length, by address
        self._limited: dict[int, set[int]] = {}  # the addresses of those that some code limits, by that of the code
        self._times_seen: Counter[int] = Counter()  # by the address of the code
        self._other_uses: list[tuple[int, CodeType, _Scope, Use]] = []

    def recorder_for(self, cls: type, referents: Referents) -> Callable[[list[Any]], bool] | None:
        """Return the function that records the bounds in a batch of `cls`, or None if the class can have none.

        The function returns whether further instances may have any.
        """
        if cls is FunctionType:
            return self._record_functions
        if not classes.is_written_in_python(cls) or classes.derives(cls, type):
            return None
        return partial(self._record, self._owner(cls, referents))

    def record_call(self, code: CodeType, scope: dict[str, Any], held: Iterable[tuple[str | None, Any]]) -> None:
        """Note the limits that a running or suspended call of the user's enforces. `scope` has its globals."""
        if self._is_worth_a_look(code):
            variables = _variables(held)
            if may_limit(code) or not variables:  # or else it says no more than its function does
                self._note_uses(code, _Scope(global_variables(code, scope) | variables), is_shared=False)

    def record_variables(self) -> None:
        """Record the limits that were noted, except on containers to which other code adds freely."""
        for address, code, scope, use in self._other_uses:
            if id(code) in self._limited and self._scope_limits.only_adds(code, use):
                self._context.recorder.note(address, Note.IS_NEVER_TRIMMED, 1)
            is_in_doubt = address in self._in_variables and address not in self._limited.get(id(code), ())
            if is_in_doubt and self._scope_limits.of(code, scope, use) != []:
                del self._in_variables[address]
        for address, (capacity, length) in self._in_variables.items():
            self._context.recorder.bound(address, capacity, length, Inference.CODE)

    def _record_functions(self, batch: list[FunctionType]) -> bool:
        for function in batch:
            code, cells = function.__code__, function.__closure__
            if self._context.origins.is_users_file(code.co_filename) and self._is_worth_a_look(code):
                captured = _variables(zip(code.co_freevars, cells, strict=True) if cells else ())
                self._note_uses(code, _Scope(global_variables(code, function.__globals__) | captured), is_shared=True)
        return True

    def _is_worth_a_look(self, code: CodeType) -> bool:
        self._times_seen[id(code)] += 1
        return id(code) in self._limited or (self._times_seen[id(code)] <= _MANY_INSTANCES and may_add(code))

    def _note_uses(self, code: CodeType, scope: _Scope, is_shared: bool) -> None:
        is_worth_reading = may_limit(code)
        for name, value in scope.items():
            if (length := _length(value)) and not _has_maxlen(value):
                use = Use(name, classes.derives(type(value), dict), is_shared)
                limits = is_worth_reading and self._scope_limits.of(code, scope, use)
                if limits and (capacity := self._capacity(scope, length, limits)):
                    self._in_variables[id(value)] = max(self._in_variables.get(id(value), (0, 0)), (capacity, length))
                    self._limited.setdefault(id(code), set()).add(id(value))
                elif limits != []:
                    self._other_uses.append((id(value), code, scope, use))

    def close(self) -> None:
        """Drop the classes, the code and the variables that were read."""
        self._other_uses.clear()
        self._scope_limits = ScopeLimits()
        self._methods.clear()
        self._owners.clear()

    def _owner(self, cls: type, referents: Referents | None = None) -> _Owner:
        if id(cls) not in self._owners:
            known: dict[Value, list[Limit]] = {}
            for base in classes.mro(cls):
                limits = _KNOWN_LIMITS.get(classes.full_name(base))
                if limits and self._context.origins.of_module(classes.module_name(base)).origin != Origin.USER:
                    known |= {_own(name): [Limit(entries, _own(name))] for name, entries in limits.items()}
            referents = referents or Referents(self._context, self._dicts, cls)
            self._owners[id(cls)] = _Owner(referents, ClassLimits(cls, self._context.layout, self._read), known)
        return self._owners[id(cls)]

    def _read(self, code: CodeType) -> Method | None:
        if id(code) not in self._methods:
            self._methods[id(code)] = code, read_method(code)
        return self._methods[id(code)][1]

    def _record(self, owner: _Owner, batch: list[Any]) -> bool:
        owner.instances += len(batch)
        if owner.has_limits is None and owner.instances > _MANY_INSTANCES:
            owner.has_limits = owner.limits.has_any(is_container=_length(batch[0]) is not None)
        if owner.has_limits is False:
            return False
        for obj in batch:
            fields, has_limit = self._fields(obj), False
            for place, value in ((SELF, obj), *((_own(name), value) for name, value in fields.items())):
                if length := _length(value):
                    limits = owner.known.get(place) or owner.limits.of(place, classes.derives(type(value), dict))
                    if limits and not _has_maxlen(value) and (capacity := self._capacity(obj, length, limits)):
                        source = None if place in owner.known else Inference.CODE
                        self._context.recorder.bound(id(value), capacity, length, source)
                        has_limit |= bool(source)
            for name, value in fields.items() if has_limit else ():
                if _length(value) and owner.limits.only_adds(name, classes.derives(type(value), dict)):
                    self._context.recorder.note(id(value), Note.IS_NEVER_TRIMMED, 1)
        return True

    def _capacity(self, obj: object, length: int, limits: list[Limit]) -> int:
        """Return the largest limit, or 0 if the container has outgrown it or has parted from what measures it."""
        capacities = [0]
        for limit in limits:
            entries, gauge = whole(self._evaluate(limit.entries, obj)), self._evaluate(limit.measured, obj)
            measured = gauge if limit.is_counted else _length(gauge)
            # Another thread may be between two appends.
            if entries and type(measured) is int and abs(measured - length) <= 1:
                capacities.append(entries)
        return max(capacities) if length <= max(capacities) else 0

    def _fields(self, obj: object) -> dict[str, Any]:
        """Return the attributes that an instance stores, without going through its class."""
        recorder = self._context.recorder
        fields: dict[str, Any] = {}
        for label, value in self._owner(type(obj)).referents.labelled(obj):
            if label == recorder.own_dict:
                fields |= {key: held for key, held in list(dict.items(value)) if type(key) is str}
            elif label in recorder.attribute_names:
                fields[recorder.attribute_names[label]] = value
        return fields

    def _evaluate(self, value: Value, obj: object) -> Any:
        """Return what a symbolic value is for the instance `obj`, or None if that is not known."""
        match value:
            case ("self",):
                return obj
            case ("const", number):
                return number
            case ("attr", holder, name) if (held := self._evaluate(holder, obj)) is not None:
                if type(held) is _Scope:
                    return held.get(name)
                fields = self._fields(held) if classes.flags(type(held)) & classes.HAS_GC else {}
                return fields[name] if name in fields else self._owner(type(held)).limits.member(name)
            case ("item", holder, ("text", key)) if classes.derives(type(held := self._evaluate(holder, obj)), dict):
                # A lookup could run the `__eq__` of one of the program's keys.
                return next((one for name, one in list(dict.items(held)) if type(name) is str and name == key), None)
            case ("call", ("global", "len"), container):
                return _length(self._evaluate(container, obj))
            case ("neg", operand):
                return self._evaluate(("op", "-", ("const", 0), operand), obj)
            case ("op", symbol, left, right) if symbol in _ARITHMETIC:
                first, second = whole(self._evaluate(left, obj)), whole(self._evaluate(right, obj))
                if first is not None and second is not None and (second or symbol != "//"):
                    return _ARITHMETIC[symbol](first, second)
        return None
