"""Finds the limits that the user's functions and loops enforce on containers in plain variables.

A script keeps its replay memory in a global or a local variable, and trims it in its main loop. One round of that loop
is judged as a method would be. A container has a limit only if no other function of the user's adds to it freely.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from types import CodeType
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.bytecode import ASSIGN, SELF, Method, Value, read_scope
from snapdiff.inprocess.heap.limit_rules import Limit, Rules, TooMuchWork
from snapdiff.inprocess.interpreter import classes

_MOST_STEPS = 500_000  # for one variable of one function


class Use(NamedTuple):
    """A variable of some code, whose value is a container."""

    name: str
    is_mapping: bool
    is_shared: bool  # it outlasts a call, as a global or a captured variable does


def global_variables(code: CodeType, scope: dict[str, Any]) -> dict[str, Any]:
    """Return the globals that `code` may mention."""
    return {name: value for name in code.co_names if (value := dict.get(scope, name)) is not None}


class ScopeLimits:
    """Reads the code of functions and scripts, as far as is needed for the variables that it is asked about."""

    def __init__(self) -> None:
        self._flows: dict[int, tuple[CodeType, Method | None]] = {}
        self._limits: dict[tuple[int, Use], list[Limit] | None] = {}
        self._steps = 0

    def of(self, code: CodeType, variables: Mapping[str, Any], use: Use) -> list[Limit] | None:
        """Return the limits under which `code` adds to a container, [] if it adds nothing, and else None."""
        if id(code) not in self._flows:
            # What is called by name must stay a global, so that `len(x)` and `heapq.heappush(x, y)` are recognised.
            data = {name for name, value in variables.items() if not _is_called_by_name(value)}
            self._flows[id(code)] = code, read_scope(code, data)
        if (id(code), use) not in self._limits:
            flow, self._steps = self._flows[id(code)][1], 0
            try:
                self._limits[id(code), use] = self._find(flow, use) if flow else None
            except TooMuchWork:
                self._limits[id(code), use] = None
        return self._limits[id(code), use]

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > _MOST_STEPS:
            raise TooMuchWork

    def _rules(self, flow: Method, use: Use) -> Rules:
        assigned = {effect.target for effect in flow.effects if effect.name == ASSIGN}
        assigned |= {("item", one.target, one.argument) for one in flow.effects if one.name == "__setitem__"}
        return Rules(self._spend, lambda limit: _is_fixed(limit, assigned), ("attr", SELF, use.name), use.is_mapping)

    def _find(self, flow: Method, use: Use) -> list[Limit] | None:
        if not (adds := self._rules(flow, use).adds_in(flow)):
            return []
        answers = [self._rules(form, use).enforced_by(form) for form in _forms(flow, [add.at for add in adds], use)]
        return next(filter(None, answers), None if None in answers else [])


def _forms(flow: Method, adds: list[int], use: Use) -> Iterator[Method]:
    """Yield what may run again and again: a whole call, and the last loop that adds. An earlier loop only fills."""
    if turn := next(filter(None, map(flow.round_of_loop, reversed(adds))), None):
        yield turn
    if use.is_shared:
        yield flow


def _is_called_by_name(value: object) -> bool:
    is_function = callable(value) and not classes.derives(type(value), type)
    return is_function or any(value is sys.modules.get(name) for name in ("heapq", "bisect"))


def _is_fixed(value: Value, assigned: set[Value]) -> bool:
    if value[0] in ("call", "unknown", "global") or value in assigned:
        return False
    return all(_is_fixed(part, assigned) for part in value if type(part) is tuple)
