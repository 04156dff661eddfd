"""Finds the limits that the methods of a class enforce on the containers of its instances.

A method enforces a limit in one of three ways:

- It compares the container's length with the limit, and evicts an entry or adds none when the container is full.
- It writes at a position that wraps round at the limit.
- It cuts the container down to the limit with a slice.

A limit counts only if it stays fixed, and every method that adds to the container enforces one.
The names that the author chose play no part.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.bytecode import (
    ASSIGN,
    EMPTY,
    NOTHING,
    SELF,
    SUPER,
    UNKNOWN,
    Branch,
    Effect,
    Method,
    Value,
    may_measure_or_wrap,
    may_store_or_join,
)
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import Layout

# These are the methods of the built-in containers, and the functions of heapq and bisect.
_ADDS = frozenset(
    ("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault", "heappush", "insort")
)
_EVICTS = frozenset(("pop", "popleft", "popitem", "remove", "discard", "clear", "__delitem__", "heappop"))
_CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_DEEPEST_CALL = 3


class Limit(NamedTuple):
    """The most entries of a container, as a symbolic value."""

    entries: Value
    measured: Value  # the container whose length is tested: another one, if the two are kept in parallel


class _Body(NamedTuple):
    """A method as one class sees it, with its getters and size methods written out."""

    method: Method
    branches: list[Branch]
    effects: list[Effect]
    calls: list[tuple[int, FunctionType]]


class ClassLimits:
    """Reads the methods of one class, as far as is needed for the containers that it is asked about."""

    def __init__(self, cls: type, layout: Layout, read: Callable[[CodeType], Method | None]) -> None:
        self._cls, self._layout, self._read = cls, layout, read
        self._bodies: dict[int, _Body] = {}
        self._limits: dict[tuple[Value, bool], list[Limit]] = {}

    def of(self, container: Value, is_mapping: bool) -> list[Limit]:
        """Return the limits on `container`, which is SELF or one of its attributes."""
        if (container, is_mapping) not in self._limits:
            self._limits[container, is_mapping] = self._find(container, is_mapping)
        return self._limits[container, is_mapping]

    def has_any(self, is_container: bool) -> bool:
        """Return whether the class limits any container, whatever its instances hold."""
        names = {name for _, _, code in self._methods if may_measure_or_wrap(code) for name in code.co_names}
        containers = [SELF] * is_container + [("attr", SELF, name) for name in names - self._functions.keys()]
        return any(self.of(container, is_mapping) for container in containers for is_mapping in (False, True))

    def member(self, name: str) -> Any:
        """Return the class's attribute `name` as it is stored, or None."""
        return next((scope[name] for scope in map(classes.namespace, classes.mro(self._cls)) if name in scope), None)

    @cached_property
    def _functions(self) -> dict[str, list[FunctionType]]:
        """The methods by name. One that is overridden follows its override, if that may call it."""
        found: dict[str, list[FunctionType]] = {}
        for base in filter(classes.is_written_in_python, classes.mro(self._cls)):
            for name, member in list(classes.namespace(base).items()):
                if type(member) is FunctionType and type(name) is str:
                    overrides = found.setdefault(name, [])
                    if not overrides or name in overrides[-1].__code__.co_names:
                        overrides.append(self._unwrapped(member))
        return found

    @cached_property
    def _methods(self) -> list[tuple[str, FunctionType, CodeType]]:
        """The methods that can run again and again, with their names and code."""
        return [
            (name, function, function.__code__)
            for name, functions in self._functions.items()
            for function in functions
            if name not in _CONSTRUCTORS
        ]

    def _unwrapped(self, function: FunctionType) -> FunctionType:
        # Reading __dict__ would give a dict to a function that has none.
        wrapped = dict.get(function.__dict__, "__wrapped__") if self._layout.dict_address(function) else None
        return wrapped if type(wrapped) is FunctionType else function

    def _find(self, container: Value, is_mapping: bool) -> list[Limit]:
        users = [
            (name, function)
            for name, function, code in self._methods
            if container == SELF or container[2] in code.co_names
        ]
        if not any(may_measure_or_wrap(function.__code__) for _, function in users):
            return []
        rules = _Rules(self._body, self._is_fixed, container, is_mapping)
        adders = (function for _, function in users if _may_add(function.__code__))
        if not any(rules.adds(effect) for function in adders for effect in self._body(function).effects):
            return []
        # A helper that adds entries is judged with its callers, which may test the limit for it.
        names = {name for name, _ in users}
        users += [
            (name, function)
            for name, function, code in self._methods
            if (name, function) not in users and not names.isdisjoint(code.co_names)
        ]
        called = {id(callee) for _, user in users for _, callee in self._body(user).calls if callee is not user}
        limits = []
        for _, function in users:
            if id(function) not in called and rules.adds_freely(function):
                return []
            if any(map(rules.adds, rules.effects(function))):
                limits += rules.enforced_by(function)
        return limits

    def _is_fixed(self, value: Value) -> bool:
        """Return whether a limit stays as it was set. A length does not, nor does a cursor or a counter."""
        match value:
            case ("call", *_):
                return False
            case ("attr", ("self",), name):
                return not any(
                    (effect.target, effect.name) == (value, ASSIGN) and _is_computed(effect.argument)
                    for _, function, code in self._methods
                    if name in code.co_names
                    for effect in self._body(function).effects
                )
        return all(self._is_fixed(part) for part in value if type(part) is tuple)

    def _body(self, function: FunctionType) -> _Body:
        if id(function) not in self._bodies:
            method = self._read(function.__code__) or Method()
            body = self._bodies[id(function)] = _Body(method, [], [], [])
            for branch in method.branches:
                body.branches.append(branch._replace(condition=self._expand(branch.condition, function)))
            for at, target, name, argument in method.effects:
                if callee := self._callee(function, target, name):
                    body.calls.append((at, callee))
                else:
                    target = SELF if target == SUPER else self._expand(target, function)
                    body.effects.append(Effect(at, target, name, self._expand(argument, function)))
        return self._bodies[id(function)]

    def _callee(self, caller: FunctionType, target: Value, name: str) -> FunctionType | None:
        """Return the method of this class that `target.name()` runs, if there is one."""
        functions = self._functions.get(name, []) if target in (SELF, SUPER) else []
        if target == SUPER and caller in functions:
            functions = functions[functions.index(caller) + 1 :]
        return functions[0] if functions else None

    def _expand(self, value: Value, function: FunctionType, depth: int = 0) -> Value:
        """Replace global integers by their values, and properties and size methods by what they return."""
        getter = None
        match value:
            case ("global", name) if type(number := dict.get(function.__globals__, name)) is int:
                return "const", number
            case ("call", ("global", "len"), ("self",)):
                getter = self.member("__len__")
            case ("call", ("attr", ("self",), name)):
                getter = self.member(name)
            case ("attr", ("self",), name) if type(member := self.member(name)) is property:
                getter = member.fget
        if type(getter) is FunctionType:
            method = self._read(getter.__code__) if depth < _DEEPEST_CALL else None
            return (
                self._expand(method.results[0], getter, depth + 1) if method and len(method.results) == 1 else UNKNOWN
            )
        return tuple(self._expand(part, function, depth) if type(part) is tuple else part for part in value)


class _Rules:
    """Decides what the methods of a class do to one container."""

    def __init__(
        self,
        body_of: Callable[[FunctionType], _Body],
        is_fixed: Callable[[Value], bool],
        container: Value,
        is_mapping: bool,
    ) -> None:
        self._body_of, self._is_fixed = body_of, is_fixed
        self._container, self._is_mapping = container, is_mapping

    def effects(self, function: FunctionType, depth: int = 0) -> list[Effect]:
        """Return a method's effects, with those of the methods that it calls in the place of each call."""
        body = self._body_of(function)
        calls = body.calls if depth < _DEEPEST_CALL else []
        return body.effects + [one._replace(at=at) for at, callee in calls for one in self.effects(callee, depth + 1)]

    def adds(self, effect: Effect) -> bool:
        if effect.target != self._container:
            return False
        match effect.name, effect.argument:
            case "=", ("op", "+" | "|", *operands) | ("item", ("op", "+", *operands), _):
                return self._container in operands
        return effect.name in _ADDS or (self._is_mapping and effect.name == "__setitem__")

    def adds_freely(self, function: FunctionType, depth: int = 0) -> bool:
        """Return whether a method adds entries under no limit. One that also removes an entry only moves it."""
        body = self._body_of(function)
        adds = any(map(self.adds, body.effects)) and not any(_evicts(one, self._container) for one in body.effects)
        adds = adds or (depth < _DEEPEST_CALL and any(self.adds_freely(callee, depth + 1) for _, callee in body.calls))
        return adds and not self.enforced_by(function)

    def enforced_by(self, function: FunctionType, depth: int = 0) -> list[Limit]:
        """Return the limits that a method enforces, itself or by calling one that makes room."""
        body, effects = self._body_of(function), self.effects(function)
        found = [*self._tested(body, effects), *self._wrapped(body, effects), *self._sliced(body)]
        limits = [limit for limit in found if self._is_fixed(limit.entries)]
        for _, callee in body.calls if depth < _DEEPEST_CALL else ():
            if any(_evicts(effect, self._container) for effect in self.effects(callee)):
                limits += self.enforced_by(callee, depth + 1)
        return limits

    def _tested(self, body: _Body, effects: list[Effect]) -> Iterator[Limit]:
        added = {effect.at for effect in effects if self.adds(effect)}
        for branch in body.branches:
            if (test := _length_test(branch)) is None:
                continue
            limit, if_full, if_room = test
            # The compiler repeats the test of a loop at its end.
            tests = [other.at for other in body.branches if other.condition == branch.condition]
            when_full, with_room = (body.method.reachable(start, tests) for start in (if_full, if_room))
            only_when_full = [effect for effect in effects if effect.at in when_full and effect.at not in with_room]
            if all(any(_evicts(effect, one) for effect in only_when_full) for one in (self._container, limit.measured)):
                yield limit
            elif added and added <= with_room - when_full:
                # A list that is only appended to beside a limited one goes on growing as that one is emptied.
                is_overwritten = any(
                    (effect.target, effect.name) == (self._container, "__setitem__") and effect.at in when_full
                    for effect in effects
                )
                if limit.measured == self._container or is_overwritten:
                    yield limit

    def _wrapped(self, body: _Body, effects: list[Effect]) -> Iterator[Limit]:
        assigned = {effect.target: effect.argument for effect in effects if effect.name == ASSIGN}
        writes = [effect for effect in effects if (effect.target, effect.name) == (self._container, "__setitem__")]
        appends = [effect.at for effect in effects if self.adds(effect) and effect not in writes]
        moduli = set()
        for write in writes:
            match assigned.get(write.argument, write.argument):
                case ("op", "%", _, modulus) if write.at in body.method.reachable(0, appends):
                    moduli.add(modulus)
                case _:
                    return
        yield from (Limit(modulus, self._container) for modulus in moduli)

    def _sliced(self, body: _Body) -> Iterator[Limit]:
        for effect in body.effects:
            if effect.target != self._container:
                continue
            match effect.name, effect.argument:
                case ("=", ("item", _, ("slice", start, stop))) | ("__delitem__", ("slice", stop, start)):
                    # `items[-n:]` and `items[:n]` keep n entries. So do `del items[:-n]` and `del items[n:]`.
                    if NOTHING in (start, stop):
                        yield Limit(stop if start == NOTHING else ("neg", start), self._container)


def _is_computed(value: Value) -> bool:
    """Return whether a value comes from arithmetic or a length, and so is not simply a new setting."""
    is_here = value[0] == "op" or value == ("global", "len")
    return is_here or any(_is_computed(part) for part in value if type(part) is tuple)


def _may_add(code: CodeType) -> bool:
    return not _ADDS.isdisjoint(code.co_names) or "__setitem__" in code.co_names or may_store_or_join(code)


def _evicts(effect: Effect, container: Value) -> bool:
    if effect.target != container:
        return False
    match effect.name, effect.argument:
        case "=", ("item", _, ("slice", _, _)):
            return True
    return effect.name in _EVICTS or (effect.name == ASSIGN and effect.argument == EMPTY)


def _length_test(branch: Branch) -> tuple[Limit, int, int] | None:
    """Return the limit with which a branch compares a length, and where it goes when full and when there is room."""
    match branch.condition:
        case ("op", symbol, left, right) if symbol in _MIRRORED:
            for relation, length, entries in ((symbol, left, right), (_MIRRORED[symbol], right, left)):
                if measured := _measured_by(length):
                    ways = branch.if_true, branch.if_false
                    if_full, if_room = ways if relation in (">", ">=", "==") else ways[::-1]
                    return Limit(entries, measured), if_full, if_room
    return None


def _measured_by(value: Value) -> Value | None:
    """Return the container in `len(container)`, or in `len(container) + more`."""
    match value:
        case ("call", ("global", "len"), ("self",) | ("attr", ("self",), _) as container):
            return tuple(container)
        case ("op", "+", left, right):
            return _measured_by(left) or _measured_by(right)
    return None
