"""Keeps a few of the instances, closures and calls of each piece of the user's code, which show what it can see."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

from snapdiff.inprocess.heap.bytecode import parameters_of
from snapdiff.inprocess.heap.limits.evaluation import Evaluator, Scope
from snapdiff.inprocess.heap.limits.scope_limits import global_variables
from snapdiff.inprocess.interpreter import classes

EXAMPLES = 100  # of the calls, closures or instances that share some code


class Examples:
    """Is filled during a heap walk, and asked once that has ended."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._of_class: defaultdict[int, list[Any]] = defaultdict(list)
        self._views: defaultdict[int, list[tuple[dict[str, Any], dict[str, Any]]]] = defaultdict(list)  # by code
        self._running: set[int] = set()

    def add_code(self, code: CodeType, scope: dict[str, Any], variables: dict[str, Any], is_running: bool) -> None:
        """Note a function or a call, with its globals and its other variables."""
        if len(views := self._views[id(code)]) < EXAMPLES:
            views.append((scope, variables))
        if is_running:
            self._running.add(id(code))

    def add_instances(self, batch: list[Any]) -> None:
        instances = self._of_class[id(type(batch[0]))]
        instances += batch[: EXAMPLES - len(instances)]

    def scopes(self, code: CodeType) -> Iterator[Scope]:
        """Yield the variables of each closure and call of some code, and of a method on each instance."""
        views = [Scope(global_variables(code, scope) | variables) for scope, variables in self._views.get(id(code), ())]
        yield from views
        if views and (instances := self.with_method(code)):
            first = parameters_of(code)[:1]
            yield from (Scope(views[0] | dict.fromkeys(first, obj)) for obj in instances)

    def is_running(self, code: CodeType) -> bool:
        return id(code) in self._running

    def is_global(self, code: CodeType) -> bool:
        functions = (dict.get(scope, code.co_name) for scope, _ in self._views.get(id(code), ())[:1])
        return any(type(function) is FunctionType and function.__code__ is code for function in functions)

    def with_method(self, code: CodeType) -> list[Any]:
        return self._by_method.get(id(code), [])

    @cached_property
    def by_container(self) -> dict[str, list[Any]]:
        """The instances with entries in an attribute, by its name, if no other class has a container of that name."""
        found, owners = defaultdict(list), defaultdict(set)
        for cls, instances in self._of_class.items():
            for obj in instances:
                for name, value in self._evaluator.fields(obj).items():
                    if (entries := self._evaluator.entries_in(value)) is not None:
                        owners[name].add(cls)
                    if entries:
                        found[name].append(obj)
        return {name: some for name, some in found.items() if len(owners[name]) == 1}

    @cached_property
    def _by_method(self) -> dict[int, list[Any]]:
        found: defaultdict[int, list[Any]] = defaultdict(list)
        for instances in self._of_class.values():
            for base in filter(classes.is_written_in_python, classes.mro(type(instances[0]))):
                for member in list(classes.namespace(base).values()):
                    if type(member) is FunctionType and member.__code__.co_argcount:
                        known = found[id(member.__code__)]
                        known += instances[: EXAMPLES - len(known)]
        return found

    def close(self) -> None:
        self._of_class.clear()
        self._views.clear()
        for name in ("by_container", "_by_method"):
            vars(self).pop(name, None)
