"""Finds the limits that the methods of a class enforce on the containers of its instances.

A method enforces a limit in one of three ways:

- It compares the container's length with the limit, and evicts an entry or adds none when the container is full.
- It writes at a position that wraps round at the limit.
- It cuts the container down to the limit with a slice.

A limit counts only if it stays fixed, and every method that adds to the container enforces one on every path through
the add. Each method is judged with its helpers written out in the place of their calls. In doubt there is no limit.
The names that the author chose play no part.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from functools import cached_property, partial
from types import CodeType, FunctionType
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.bytecode import (
    ASSIGN,
    EMPTY,
    NOTHING,
    SELF,
    SUPER,
    UNKNOWN,
    Effect,
    Method,
    Value,
    capped,
    may_measure_or_wrap,
    may_store_or_join,
)
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import Layout

# These are the methods of the built-in containers, and the functions of heapq and bisect.
_ADDS_MANY = frozenset(("extend", "extendleft", "update"))
_ADDS = _ADDS_MANY | {"append", "appendleft", "insert", "add", "setdefault", "heappush", "insort"}
_EVICTS = frozenset(("pop", "popleft", "popitem", "remove", "discard", "clear", "__delitem__", "heappop"))
_CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__")
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}
_DEEPEST_GETTER = 3
_DEEPEST_CALL = 10
_MOST_STEPS = 200_000  # for one class, counted in instructions and in nodes of symbolic values

_Edge = tuple[int, int]


class _TooMuchWork(Exception):
    pass


class Limit(NamedTuple):
    """The most entries of a container, as a symbolic value."""

    entries: Value
    measured: Value  # the container whose length is tested: another one, if the two are kept in parallel


class _Body(NamedTuple):
    """A method as one class sees it, with its getters and size methods written out."""

    method: Method
    calls: list[tuple[int, FunctionType]]


class _Search(NamedTuple):
    """The search for the limits on one container."""

    rules: _Rules
    users: set[FunctionType]
    helpers: set[FunctionType]
    flows: dict[FunctionType, Method | None]
    limits: list[Limit]


class ClassLimits:
    """Reads the methods of one class, as far as is needed for the containers that it is asked about."""

    def __init__(self, cls: type, layout: Layout, read: Callable[[CodeType], Method | None]) -> None:
        self._cls, self._layout, self._read = cls, layout, read
        self._bodies: dict[int, _Body] = {}
        self._limits: dict[tuple[Value, bool], list[Limit]] = {}
        self._steps = 0

    def of(self, container: Value, is_mapping: bool) -> list[Limit]:
        """Return the limits on `container`, which is SELF or one of its attributes."""
        if (container, is_mapping) not in self._limits:
            try:
                self._limits[container, is_mapping] = self._find(container, is_mapping)
            except _TooMuchWork:
                self._limits[container, is_mapping] = []
        return self._limits[container, is_mapping]

    def has_any(self, is_container: bool) -> bool:
        """Return whether the class limits any container, whatever its instances hold."""
        names = {name for _, _, code in self._methods if may_measure_or_wrap(code) for name in code.co_names}
        containers = [SELF] * is_container + [("attr", SELF, name) for name in sorted(names - self._functions.keys())]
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

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise _TooMuchWork

    def _find(self, container: Value, is_mapping: bool) -> list[Limit]:
        users = [
            (name, function)
            for name, function, code in self._methods
            if container == SELF or container[2] in code.co_names
        ]
        if not any(may_measure_or_wrap(function.__code__) for _, function in users):
            return []
        rules = _Rules(self._spend, self._is_fixed, container, is_mapping)
        adders = [self._body(function).method for _, function in users if _may_add(function.__code__)]
        is_read = all(method.successors for method in adders)
        if not (is_read and any(map(rules.adds_in, adders))):
            return []
        # A helper that adds entries is judged with its callers, which may test the limit for it.
        names = {name for name, _ in users}
        users += [
            (name, function)
            for name, function, code in self._methods
            if (name, function) not in users and not names.isdisjoint(code.co_names)
        ]
        return self._judge([function for _, function in users], rules)

    def _judge(self, users: list[FunctionType], rules: _Rules) -> list[Limit]:
        """Return the limits that `users` enforce, or none if one of them can add entries freely."""
        helpers = {callee for user in users for _, callee in self._body(user).calls}
        search = _Search(rules, set(users), helpers, {}, [])
        for user in users:
            self._write_out(user, search, ())
        is_free = any(flow and rules.adds_in(flow) for user, flow in search.flows.items() if user not in helpers)
        return [] if is_free else list(dict.fromkeys(search.limits))

    def _write_out(self, function: FunctionType, search: _Search, callers: tuple[FunctionType, ...]) -> Method | None:
        """Return a method with its helpers written out, or None if its callers need not look into it."""
        if function in callers:
            search.helpers.discard(function)  # a recursive method has to keep the limit by itself
            return None
        if len(callers) > _DEEPEST_CALL:
            raise _TooMuchWork
        if function not in search.flows:
            body, flow = self._body(function), Method()
            self._spend(len(body.method.successors))
            flow.insert(body.method)
            for at, callee in body.calls:
                if callee in search.users and (helper := self._write_out(callee, search, (*callers, function))):
                    self._spend(len(helper.successors))
                    flow.insert(helper, at)
            limits = search.rules.enforced_by(flow)
            search.limits.extend(limits or ())
            search.flows[function] = flow if limits is None and (flow.effects or flow.raises) else None
        return search.flows[function]

    def _is_fixed(self, value: Value) -> bool:
        """Return whether a limit stays as it was set. A length does not, nor does a cursor or a counter."""
        match value:
            case ("call" | "local" | "unknown", *_):
                return False
            case ("attr", ("self",), name):
                return not any(
                    (effect.target, effect.name) == (value, ASSIGN) and _is_computed(effect.argument)
                    for _, function, code in self._methods
                    if name in code.co_names
                    for effect in self._body(function).method.effects
                )
        return all(self._is_fixed(part) for part in value if type(part) is tuple)

    def _body(self, function: FunctionType) -> _Body:
        if id(function) not in self._bodies:
            body, expand = _Body(Method(), []), partial(self._expand, function=function)
            body.method.insert(self._read(function.__code__) or Method())
            effects, body.method.effects = body.method.effects, []
            body.method.branches = [one._replace(condition=expand(one.condition)) for one in body.method.branches]
            for at, target, name, argument, second in effects:
                if callee := self._callee(function, target, name):
                    body.calls.append((at, callee))
                else:
                    target = SELF if target == SUPER else expand(target)
                    body.method.effects.append(Effect(at, target, name, expand(argument), second))
            self._bodies[id(function)] = body
        self._spend(1)
        return self._bodies[id(function)]

    def _callee(self, caller: FunctionType, target: Value, name: str) -> FunctionType | None:
        """Return the method of this class that `target.name()` runs, if there is one."""
        functions = self._functions.get(name, []) if target in (SELF, SUPER) else []
        if target == SUPER and caller in functions:
            functions = functions[functions.index(caller) + 1 :]
        return functions[0] if functions else None

    def _expand(self, value: Value, function: FunctionType, depth: int = 0) -> Value:
        """Replace global integers by their values, and properties and size methods by what they return."""
        self._spend(1)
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
            method = self._read(getter.__code__) if depth < _DEEPEST_GETTER else None
            return (
                self._expand(method.results[0], getter, depth + 1) if method and len(method.results) == 1 else UNKNOWN
            )
        return capped(tuple(self._expand(part, function, depth) if type(part) is tuple else part for part in value))


class _Rules:
    """Decides what a method, with its helpers written out, does to one container."""

    def __init__(
        self, spend: Callable[[int], None], is_fixed: Callable[[Value], bool], container: Value, is_mapping: bool
    ) -> None:
        self._spend, self._is_fixed = spend, is_fixed
        self._container, self._is_mapping = container, is_mapping

    def adds(self, effect: Effect) -> bool:
        if effect.target != self._container:
            return False
        match effect.name, effect.argument:
            case "=", ("op", "+" | "|", *operands) | ("item", ("op", "+", *operands), _):
                return self._container in operands
        return effect.name in _ADDS or (self._is_mapping and effect.name == "__setitem__")

    def adds_in(self, flow: Method) -> list[Effect]:
        return list(filter(self.adds, flow.effects))

    def enforced_by(self, flow: Method) -> list[Limit] | None:
        """Return the limits under which a method adds, [] if it only replaces entries, and None if it does neither."""
        if not self.adds_in(flow):
            return None
        evictions = [effect for effect in flow.effects if _evicts(effect, self._container)]
        if any(self._fills_another(one) and self._is_given_entries(one) for one in flow.effects):
            evictions = []
        found = [*self._tested(flow, evictions), *self._wrapped(flow), *self._sliced(flow, evictions)]
        limits = [limit for limit in found if self._is_fixed(limit.entries)]
        return limits if limits or self._covers(flow, list(filter(_surely_removes, evictions)), set()) else None

    def _reach(
        self, flow: Method, starts: list[int] | None, barriers: Container[int] = (), cuts: Container[_Edge] = ()
    ) -> set[int]:
        """Return the places after `starts`. None stands for the method's start, from which handlers count too."""
        self._spend(len(flow.successors))
        return flow.reachable([0] if starts is None else starts, barriers, cuts, with_handlers=starts is None)

    def _covers(self, flow: Method, evictions: list[Effect], safe: set[_Edge]) -> bool:
        """Return whether every path through an add takes a safe edge, or evicts as much as it adds."""
        adds, every = self.adds_in(flow), {effect.at for effect in evictions}
        for add in adds:
            cuts, after = safe | self._key_is_present(flow, add), flow.successors[add.at]
            adds_many = (
                add.name in (*_ADDS_MANY, ASSIGN)
                or add.at in self._reach(flow, after, every, cuts)
                or not self._reach(flow, after).isdisjoint(other.at for other in adds if other is not add)
            )
            barriers = {effect.at for effect in evictions if _evicts_many(effect)} if adds_many else every
            ends = self._reach(flow, after, barriers, cuts) & (flow.returns | flow.raises)
            if ends and add.at in self._reach(flow, None, barriers, cuts):
                return False
        return True

    def _key_is_present(self, flow: Method, add: Effect) -> set[_Edge]:
        """Return the edges on which `add` only replaces an entry of a dict or a set."""
        if add.name not in ("__setitem__", "setdefault", "add") or add.argument == UNKNOWN:
            return set()
        lookups = [("call", ("attr", self._container, name), add.argument) for name in ("get", "pop")]
        signs = [("op", "in", add.argument, self._container), *lookups, *((*one, NOTHING) for one in lookups)]
        return _edges_where(flow, signs, is_set=True)

    def _fills_another(self, effect: Effect) -> bool:
        """Return whether an effect puts something other than a count into another container of the same object."""
        if effect.target == self._container or not _mentions(effect.target, SELF):
            return False
        if effect.name == "__setitem__":
            return effect.second is not None and effect.second[0] not in ("op", "const")
        is_joined = effect.name == ASSIGN and effect.argument[:3] == ("op", "+", effect.target)
        return effect.name in _ADDS or (is_joined and self._is_given_entries(effect))

    def _is_given_entries(self, effect: Effect) -> bool:
        given = (effect.second or UNKNOWN) if effect.name == "__setitem__" else effect.argument
        return _mentions(given, self._container)

    def _tested(self, flow: Method, evictions: list[Effect]) -> Iterator[Limit]:
        for limit, tests in _length_tests(flow).items():
            places = {at for at, _, _ in tests}
            when_full = self._reach(flow, [if_full for _, if_full, _ in tests], places)
            with_room = self._reach(flow, [if_room for _, _, if_room in tests], places)
            only_when_full = [one for one in flow.effects if one.at in when_full and one.at not in with_room]
            safe = {(at, if_room) for at, _, if_room in tests} | _edges_where(flow, [limit.entries], is_set=False)
            if all(any(_evicts(effect, one) for effect in only_when_full) for one in (self._container, limit.measured)):
                counted = [one for one in evictions if _surely_removes(one) or (_is_cut(one) and one in only_when_full)]
                if self._covers(flow, [] if any(map(self._fills_another, only_when_full)) else counted, safe):
                    yield limit
            elif any(add.at in with_room and add.at not in when_full for add in self.adds_in(flow)):
                # A list that is only appended to beside a limited one goes on growing as that one is emptied.
                is_overwritten = any(
                    (effect.target, effect.name) == (self._container, "__setitem__") and effect.at in when_full
                    for effect in flow.effects
                )
                if (limit.measured == self._container or is_overwritten) and self._covers(flow, [], safe):
                    yield limit

    def _wrapped(self, flow: Method) -> Iterator[Limit]:
        writes = [effect for effect in flow.effects if (effect.target, effect.name) == (self._container, "__setitem__")]
        if not writes:
            return
        rooms = {(at, if_room) for tests in _length_tests(flow).values() for at, _, if_room in tests}
        when_full = self._reach(flow, None, cuts=rooms)
        if any(add.at in when_full for add in self.adds_in(flow) if add not in writes):
            return
        moduli = set()
        for write in writes:
            moves = [one for one in flow.effects if (one.target, one.name) == (write.argument, ASSIGN)]
            match moves[-1].argument if moves else write.argument:
                case ("op", "%", _, modulus) as position:
                    wraps = {move.at for move in moves if move.argument == position} or {write.at}
                    skips_wrap = self._reach(flow, [write.at], wraps) & flow.returns
                    if skips_wrap and write.at in self._reach(flow, None, wraps):
                        return
                    moduli.add(modulus)
                case _:
                    return
        yield from (Limit(modulus, self._container) for modulus in moduli)

    def _sliced(self, flow: Method, evictions: list[Effect]) -> Iterator[Limit]:
        for entries in dict.fromkeys(filter(None, map(_kept_by, evictions))):
            cuts = [effect for effect in evictions if _kept_by(effect) == entries]
            if self._covers(flow, cuts, _edges_where(flow, [entries], is_set=False)):
                yield Limit(entries, self._container)


def _edges_where(flow: Method, values: list[Value], is_set: bool) -> set[_Edge]:
    """Return the edges on which one of `values` is known to be set, or else to be None, false or not positive."""
    edges = set()
    for at, condition, if_set, if_unset in flow.branches:
        match condition:
            case ("op", "is not", value, ("const", None)) | ("op", ">" | "!=", value, ("const", 0)):
                condition = value
            case ("op", "is", value, ("const", None)) | ("op", "<=" | "==", value, ("const", 0)):
                condition, if_set, if_unset = value, if_unset, if_set
            case ("op", "not in", key, container):
                condition, if_set, if_unset = ("op", "in", key, container), if_unset, if_set
        if condition in values:
            edges.add((at, if_set if is_set else if_unset))
    return edges


def _mentions(value: Value, part: Value) -> bool:
    """Return whether `value` is made from `part`, and not only from its length."""
    if value[:2] == ("call", ("global", "len")):
        return False
    return value == part or any(_mentions(one, part) for one in value if type(one) is tuple)


def _is_computed(value: Value) -> bool:
    """Return whether a value comes from arithmetic or a length, and so is not simply a new setting."""
    is_here = value[0] == "op" or value == ("global", "len")
    return is_here or any(_is_computed(part) for part in value if type(part) is tuple)


def _may_add(code: CodeType) -> bool:
    return not _ADDS.isdisjoint(code.co_names) or "__setitem__" in code.co_names or may_store_or_join(code)


def _evicts(effect: Effect, container: Value) -> bool:
    return effect.target == container and (effect.name in _EVICTS or _is_cut(effect) or _empties(effect))


def _empties(effect: Effect) -> bool:
    return effect.name == "clear" or (effect.name == ASSIGN and effect.argument == EMPTY)


def _is_cut(effect: Effect) -> bool:
    match effect.name, effect.argument:
        case ("=", ("item", _, ("slice", _, _))) | ("__delitem__", ("slice", _, _)):
            return True
    return False


def _kept_by(effect: Effect) -> Value | None:
    """Return n for `items[-n:]` and `items[:n]`, and for `del items[:-n]` and `del items[n:]`."""
    match effect.name, effect.argument:
        case ("=", ("item", _, ("slice", start, stop))) | ("__delitem__", ("slice", stop, start)):
            if start == NOTHING:
                return tuple(stop)
            if stop == NOTHING:
                return tuple(start[1]) if start[0] == "neg" else ("neg", start)
    return None


def _evicts_many(eviction: Effect) -> bool:
    match _kept_by(eviction):
        case ("const", int(kept)):
            return kept >= 0
        case ("neg", ("const", int(dropped))):
            return dropped < 0
    return _is_cut(eviction) or _empties(eviction)


def _surely_removes(eviction: Effect) -> bool:
    """A slice may remove nothing. So may `discard`, and `pop` with a default, unless the object chose the key."""
    if eviction.name == "discard" or (eviction.name == "pop" and eviction.second is not None):
        return eviction.argument[0] == "call" and _mentions(eviction.argument, SELF)
    return not _is_cut(eviction)


def _length_tests(flow: Method) -> dict[Limit, list[tuple[int, int, int]]]:
    """Return the branches that compare a length with each limit: their places, and where they go when full and not."""
    tests: dict[Limit, list[tuple[int, int, int]]] = {}
    for at, condition, if_true, if_false in flow.branches:
        match condition:
            case ("op", symbol, left, right) if symbol in _MIRRORED:
                for relation, length, entries in ((symbol, left, right), (_MIRRORED[symbol], right, left)):
                    if measured := _measured_by(length):
                        ways = (if_true, if_false) if relation in (">", ">=", "==") else (if_false, if_true)
                        tests.setdefault(Limit(entries, measured), []).append((at, *ways))
    return tests


def _measured_by(value: Value) -> Value | None:
    """Return the container in `len(container)`, or in `len(container) + more`."""
    match value:
        case ("call", ("global", "len"), ("self",) | ("attr", ("self",), _) as container):
            return tuple(container)
        case ("op", "+", left, right):
            return _measured_by(left) or _measured_by(right)
    return None
