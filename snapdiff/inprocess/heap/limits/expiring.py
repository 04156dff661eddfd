"""Marks the containers whose entries the user's code lets expire, with the name of the function that drops them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from inspect import CO_NESTED
from types import CodeType, FunctionType
from typing import Any

from snapdiff.inprocess.heap.bytecode import Value, parameters_of
from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.frames_and_code import function_name
from snapdiff.inprocess.heap.limits.evaluation import Evaluator, Scope, entries_of, length_of
from snapdiff.inprocess.heap.limits.examples import EXAMPLES, Examples
from snapdiff.inprocess.heap.limits.expiry import expiries_in, is_a_clock, may_expire, may_sweep, names_in
from snapdiff.inprocess.heap.limits.scope_limits import global_variables
from snapdiff.inprocess.heap.line_names import loaded_names
from snapdiff.inprocess.interpreter import classes
from snapdiff.storage.schema import Note


class ExpiringContainers:
    """Gathers the user's code with what it can see. It is read last, once all the user's functions are known.

    Only examples are marked. A few marks speak for all the containers at their path.
    """

    def __init__(self, context: Context, evaluator: Evaluator, examples: Examples) -> None:
        self._context, self._evaluator, self._examples = context, evaluator, examples
        self._views: defaultdict[int, list[tuple[dict[str, Any], dict[str, Any]]]] = defaultdict(list)  # by code
        self._running: set[int] = set()

    def add_code(self, code: CodeType, scope: dict[str, Any], variables: dict[str, Any], is_running: bool) -> None:
        """Note a function or a call, with its globals and its other variables."""
        if len(views := self._views[id(code)]) < EXAMPLES:
            views.append((scope, variables))
        if is_running:
            self._running.add(id(code))

    def finish(self) -> None:
        codes, recorder = [code for _, code in self._context.users_code], self._context.recorder
        sweeps = [code for code in codes if id(code) in self._views and may_sweep(code) and self._sees_data(code)]
        used = set().union(*map(names_in, sweeps))
        called = (code for code in codes if code.co_name in used and is_a_clock(code))
        clocks = {"." * (not self._is_global(code)) + code.co_name for code in called}
        found = [(code, one) for code in sweeps if may_expire(code, clocks) for one in expiries_in(code, clocks)]
        # A function that sweeps, and that nothing calls, is a common cause of a leak.
        names = {code.co_name for code, expiry in found if not expiry.is_filled_here}
        loaded = set().union(*(loaded_names(code) for code in codes if not names.isdisjoint(code.co_names)))
        marks: dict[int, str] = {}
        for code, expiry in found:
            if (
                expiry.is_filled_here
                or code.co_name in loaded
                or id(code) in self._running
                or code.co_flags & CO_NESTED
            ):
                name = "" if code.co_name == "<module>" else function_name(code)
                marks |= dict.fromkeys(map(id, self._containers(code, expiry.place)), name)
        for address, name in marks.items():
            recorder.note(address, Note.EXPIRED_BY, recorder.names[name])

    def close(self) -> None:
        self._views.clear()

    def _sees_data(self, code: CodeType) -> bool:
        """Return whether `code` has an instance, variables, or a global that may lead to a container."""
        scope, variables = self._views[id(code)][-1]
        values = global_variables(code, scope).values()
        has_globals = any(length_of(value) or classes.is_written_in_python(type(value)) for value in values)
        return has_globals or bool(variables) or bool(self._examples.with_method(code)) or id(code) in self._running

    def _is_global(self, code: CodeType) -> bool:
        functions = (dict.get(scope, code.co_name) for scope, _ in self._views.get(id(code), ())[:1])
        return any(type(function) is FunctionType and function.__code__ is code for function in functions)

    def _containers(self, code: CodeType, place: Value) -> Iterator[object]:
        views = self._views[id(code)]
        instances = self._examples.with_method(code)
        first = parameters_of(code)[:1] if instances else ()
        bound = [(views[0][0], dict.fromkeys(first, obj)) for obj in instances]
        for scope, variables in views + bound:
            visible = Scope(global_variables(code, scope) | variables)
            if place[0] == "each":
                yield from filter(length_of, entries_of(self._evaluator.value_of(place[1], visible), EXAMPLES))
            elif length_of(container := self._evaluator.value_of(place, visible)):
                yield container
