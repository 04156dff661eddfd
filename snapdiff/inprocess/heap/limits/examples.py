"""Keeps a few instances of each of the user's classes, to try code on whose variables are not known."""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property
from types import CodeType, FunctionType
from typing import Any

from snapdiff.inprocess.heap.limits.evaluation import Evaluator
from snapdiff.inprocess.interpreter import classes

EXAMPLES = 100  # of the calls, closures or instances that share some code


class Examples:
    """Is filled during a heap walk, and asked once that has ended."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._of_class: defaultdict[int, list[Any]] = defaultdict(list)

    def add(self, batch: list[Any]) -> None:
        instances = self._of_class[id(type(batch[0]))]
        instances += batch[: EXAMPLES - len(instances)]

    def with_method(self, code: CodeType) -> list[Any]:
        return self._by_method.get(id(code), [])

    @cached_property
    def by_container(self) -> dict[str, list[Any]]:
        """The instances that have a container in an attribute, by the name of that."""
        found = defaultdict(list)
        for instances in self._of_class.values():
            for obj in instances:
                for name, value in self._evaluator.fields(obj).items():
                    if self._evaluator.entries_in(value):
                        found[name].append(obj)
        return dict(found)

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
        for name in ("by_container", "_by_method"):
            vars(self).pop(name, None)
