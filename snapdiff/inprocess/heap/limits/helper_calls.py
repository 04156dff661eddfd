"""Reads the user's plain functions as a caller sees them, with its arguments in the place of their parameters."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import FunctionType
from typing import Any

from snapdiff.inprocess.heap.bytecode import (
    ASSIGN,
    SELF,
    Call,
    Effect,
    Method,
    ScopeReader,
    Value,
    constant,
    parameters_of,
    read_scope,
)
from snapdiff.inprocess.heap.limits.evaluation import is_called_by_name


class _HelperReader(ScopeReader):
    """Keeps the helper's own variables apart from the caller's. Assigning to a parameter changes nothing outside."""

    def __init__(self, parameters: dict[str, Value], aliases: dict[str, str]) -> None:
        super().__init__(aliases)
        self._state.variables.update(parameters)
        self._aliases = aliases

    def _variable(self, name: str) -> Value:
        return self._state.variables.get(name, ("local", name))

    def _assign(self, at: int, name: str, value: Value) -> None:
        self._state.variables[name] = value

    def _global(self, name: str) -> Value:
        return "attr", SELF, self._aliases[name]

    def _assign_global(self, at: int, name: str, value: Value) -> None:
        self._method.effects.append(Effect(at, ("attr", SELF, self._aliases.get(name, "")), ASSIGN, value))


def _globals_of(helper: FunctionType, variables: Mapping[str, Any]) -> Iterator[tuple[str, str, Any]]:
    """Yield the name of each global, its name among the caller's variables, and its value."""
    for name in helper.__code__.co_names:
        if (value := dict.get(helper.__globals__, name)) is not None and not is_called_by_name(value):
            yield name, name if variables.get(name) is value else f"{helper.__qualname__}.{name}", value


def with_globals(variables: Mapping[str, Any], helpers: Mapping[str, FunctionType]) -> dict[str, Any]:
    """Return a caller's variables, and those that only its helpers see."""
    further = {alias: value for helper in helpers.values() for _, alias, value in _globals_of(helper, variables)}
    return {**variables, **further}


def read_call(call: Call, helper: FunctionType, variables: Mapping[str, Any]) -> Method | None:
    names = parameters_of(code := helper.__code__)
    defaults = [*zip(names[::-1], (helper.__defaults__ or ())[::-1], strict=False)]
    parameters = {name: constant(value) for name, value in (*defaults, *dict.items(helper.__kwdefaults__ or {}))}
    parameters |= dict(zip(names, call.arguments, strict=False)) | call.keywords
    aliases = {name: alias for name, alias, _ in _globals_of(helper, variables)}
    return read_scope(code, _HelperReader(parameters, aliases))
