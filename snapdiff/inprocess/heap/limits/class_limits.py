"""Finds the limits that the methods of a class enforce on the containers of its instances.

Every method that adds to a container must enforce one. Each is judged with its helpers written out in the place of
their calls.
"""

from __future__ import annotations

from collections import UserDict, UserList
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import CodeType, FunctionType
from typing import NamedTuple

from snapdiff.inprocess.heap.bytecode import (
    ASSIGN,
    SELF,
    SUPER,
    UNKNOWN,
    Effect,
    Method,
    Value,
    as_number,
    capped,
    parameters_of,
    parts_of,
)
from snapdiff.inprocess.heap.limits.conditions import Limit
from snapdiff.inprocess.heap.limits.effects import evicts, is_add, length, may_add, may_limit, only_add
from snapdiff.inprocess.heap.limits.evaluation import has_maxlen, is_called_by_name
from snapdiff.inprocess.heap.limits.places import attribute_of, seen_from
from snapdiff.inprocess.heap.limits.rules import Rules, TooMuchWork
from snapdiff.inprocess.heap.limits.settings import Globals
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import Layout

_CONSTRUCTORS = ("__init__", "__post_init__", "__setstate__")
# Like the methods of list and dict, these count only where the class calls them.
_INHERITED = {id(member) for base in (*UserList.__mro__, *UserDict.__mro__) for member in vars(base).values()}
_DEEPEST_GETTER = 3
_DEEPEST_CALL = 10
_MOST_STEPS = 200_000  # for one class, counted in instructions and in nodes of symbolic values


class _Body(NamedTuple):
    """A method as one class sees it, with its getters and size methods written out."""

    method: Method
    calls: list[tuple[int, FunctionType]]


class _Search(NamedTuple):
    """The search for the limits on one container."""

    rules: Rules
    users: set[FunctionType]
    helpers: set[FunctionType]
    flows: dict[FunctionType, Method | None]
    limits: list[Limit]


class ClassLimits:
    """Reads the methods of one class, as far as is needed for the containers that it is asked about."""

    def __init__(self, cls: type, layout: Layout, read: Callable[[FunctionType], Method | None]) -> None:
        self._cls, self._layout, self._read = cls, layout, read
        self._bodies: dict[int, _Body] = {}
        self._limits: dict[tuple[Value, bool], list[Limit]] = {}
        self._only_added: dict[tuple[str, bool], bool] = {}
        self._added: dict[tuple[Value, bool], bool] = {}
        self._globals: dict[int, Globals] = {}
        self._steps = 0

    def of(self, container: Value, is_mapping: bool) -> list[Limit]:
        """Return the limits on `container`, which is SELF, one of its attributes, or each of those in one."""
        if (container, is_mapping) not in self._limits:
            try:
                self._limits[container, is_mapping] = self._find(container, is_mapping)
            except TooMuchWork:
                self._limits[container, is_mapping] = []
        return self._limits[container, is_mapping]

    def only_adds(self, name: str, is_mapping: bool) -> bool:
        """Return whether the methods add to the container in an attribute, and never remove from it."""
        if (name, is_mapping) not in self._only_added:
            try:
                effects = [effect for effect in self._effects_with(name) if effect.target == ("attr", SELF, name)]
            except TooMuchWork:
                effects = []
            self._only_added[name, is_mapping] = only_add(effects, is_mapping)
        return self._only_added[name, is_mapping]

    def adds_to(self, container: Value, is_mapping: bool) -> bool:
        """Return whether any method may add to a container other than SELF."""
        if (container, is_mapping) not in self._added:
            self._added[container, is_mapping] = self._may_add_to(container, is_mapping)
        return self._added[container, is_mapping]

    def evicts_from(self, name: str) -> bool:
        """Return whether any method takes entries out of the container in an attribute."""
        with suppress(TooMuchWork):
            return any(evicts(effect, ("attr", SELF, name)) for effect in self._effects_with(name))
        return False

    def _may_add_to(self, container: Value, is_mapping: bool) -> bool:
        users = (function for _, function, code in self._methods if attribute_of(container) in code.co_names)
        try:
            flows = [seen_from(self._body(function).method, container) for function in users]
        except TooMuchWork:
            return True
        effects = (effect for flow in flows for effect in flow.effects if effect.target == container)
        return not all(flow.successors for flow in flows) or any(is_add(effect, is_mapping) for effect in effects)

    def codes(self) -> Iterator[CodeType]:
        return (function.__code__ for functions in self._functions.values() for function in functions)

    def has_any(self, is_container: bool, with_each: bool) -> bool:
        """Return whether the class limits any container, whatever its instances hold."""
        names = {name for _, _, code in self._methods if may_limit(code) for name in code.co_names}
        containers = [SELF] * is_container + [("attr", SELF, name) for name in sorted(names - self._functions.keys())]
        containers += [("each", container) for container in containers if with_each and container != SELF]
        return any(self.of(container, is_mapping) for container in containers for is_mapping in (False, True))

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
            raise TooMuchWork

    def _find(self, container: Value, is_mapping: bool) -> list[Limit]:
        users = [
            (name, function)
            for name, function, code in self._methods
            if container == SELF or attribute_of(container) in code.co_names
        ]
        if is_mapping and (by_index := self._cached_by_index(container, users)):
            return by_index
        if not any(may_limit(function.__code__) for _, function in users):
            return []
        rules = Rules(self._spend, self._is_fixed, container, is_mapping)
        adders = [self._body(function).method for _, function in users if may_add(function.__code__)]
        is_read = all(method.successors for method in adders)
        if not (is_read and any(rules.adds_in(seen_from(method, container)) for method in adders)):
            return []
        # A helper that adds entries is judged with its callers, which may test the limit for it.
        names = {name for name, _ in users}
        users += [
            (name, function)
            for name, function, code in self._methods
            if (name, function) not in users and not names.isdisjoint(code.co_names)
        ]
        return self._judge([function for _, function in users], rules)

    def _cached_by_index(self, container: Value, users: list[tuple[str, FunctionType]]) -> list[Limit]:
        """Return the length of a sequence such as a dataset, if only `__getitem__` adds, and only under its index."""
        getter = next((function for name, function in users if name == "__getitem__"), None)
        if getter is None or container[0] != "attr":
            return []
        index, most = ("local", *parameters_of(getter.__code__)[1:]), self._expand(length(SELF), getter)
        flows = [(function, self._body(function).method) for _, function in users]
        adds = {
            (function, one.argument)
            for function, flow in flows
            for one in flow.effects
            if one.target == container and is_add(one, is_mapping=True)
        }
        is_read, is_own = all(flow.successors for _, flow in flows), {container, length(SELF)} & set(parts_of(most))
        return (
            [Limit(most, container, is_by_index=True)] if is_read and adds == {(getter, index)} and not is_own else []
        )

    def _judge(self, users: list[FunctionType], rules: Rules) -> list[Limit]:
        """Return the limits that `users` enforce, or none if one of them can add entries freely."""
        helpers = {callee for user in users for _, callee in self._body(user).calls}
        helpers |= {user for user in users if id(user) in _INHERITED}
        search = _Search(rules, set(users), helpers, {}, [])
        for user in users:
            self._write_out(user, search, ())
        unlimited = (flow for user, flow in search.flows.items() if flow and user not in helpers)
        is_free = any(rules.adds_in(seen_from(flow, rules.container)) for flow in unlimited)
        return [] if is_free else list(dict.fromkeys(search.limits))

    def _write_out(self, function: FunctionType, search: _Search, callers: tuple[FunctionType, ...]) -> Method | None:
        """Return a method with its helpers written out, or None if its callers need not look into it."""
        if function in callers:
            search.helpers.discard(function)  # a recursive method has to keep the limit by itself
            return None
        if len(callers) > _DEEPEST_CALL:
            raise TooMuchWork
        if function not in search.flows:
            body, flow = self._body(function), Method()
            self._spend(len(body.method.successors))
            flow.insert(body.method)
            for at, callee in body.calls:
                if callee in search.users and (helper := self._write_out(callee, search, (*callers, function))):
                    self._spend(len(helper.successors))
                    flow.insert(helper, at)
            limits = search.rules.enforced_by(seen_from(flow, search.rules.container))
            search.limits.extend(limits or ())
            search.flows[function] = flow if limits is None and (flow.effects or flow.raises) else None
        return search.flows[function]

    def _is_fixed(self, value: Value) -> bool:
        """Return whether a limit stays as it was set. A length does not, nor does a cursor or a counter."""
        match value:
            case ("call" | "local" | "unknown", *_):
                return False
            case ("item", ("attr", _, name) as holder, key) if any(
                (effect.target, effect.name, effect.argument) == (holder, "__setitem__", key)
                for effect in self._effects_with(name)
            ):
                return False
            case ("attr", _, name) if any(
                (effect.target, effect.name) == (value, ASSIGN) and _is_computed(effect.argument)
                for effect in self._effects_with(name)
            ):
                return False
        return all(self._is_fixed(part) for part in value if type(part) is tuple)

    def _effects_with(self, name: str) -> Iterator[Effect]:
        """Yield the effects of the methods that mention a name."""
        for _, function, code in self._methods:
            if name in code.co_names:
                yield from self._body(function).method.effects

    def _body(self, function: FunctionType) -> _Body:
        if id(function) not in self._bodies:
            body, expand = _Body(Method(), []), partial(self._expand, function=function)
            body.method.insert(self._read(function) or Method())
            effects, body.method.effects = body.method.effects, []
            body.method.branches = [one._replace(condition=expand(one.condition)) for one in body.method.branches]
            for at, target, name, argument, second in effects:
                if callee := self._callee(function, target, name):
                    body.calls.append((at, callee))
                else:
                    target = SELF if target == SUPER else expand(target)
                    body.method.effects.append(Effect(at, target, name, expand(argument), second and expand(second)))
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
        """Say which module each global is of, and replace properties and size methods by what they return."""
        self._spend(1)
        getter = None
        match value:
            case ("global", name) if (held := dict.get(scope := function.__globals__, name)) is not None:
                if (number := as_number(held)) is not None:
                    return "const", number
                module = "module", self._globals.setdefault(id(scope), Globals(scope))
                return value if is_called_by_name(held) or has_maxlen(held) else ("attr", module, name)
            case ("call", ("global", "len"), ("self",)):
                getter = classes.member(self._cls, "__len__")
            case ("call", ("attr", ("self",), name)):
                getter = classes.member(self._cls, name)
            case ("attr", ("self",), name) if type(member := classes.member(self._cls, name)) is property:
                getter = member.fget
        if type(getter) is FunctionType:
            method = self._read(getter) if depth < _DEEPEST_GETTER else None
            return (
                self._expand(method.results[0], getter, depth + 1) if method and len(method.results) == 1 else UNKNOWN
            )
        return capped(tuple(self._expand(part, function, depth) if type(part) is tuple else part for part in value))


def _is_computed(value: Value) -> bool:
    """Return whether a value comes from arithmetic or a length, and so is not simply a new setting."""
    is_here = value[0] == "op" or value == ("global", "len")
    return is_here or any(_is_computed(part) for part in value if type(part) is tuple)
