"""Records the capacity of each container in a variable that the user's functions keep within a limit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable
from gc import get_referents
from types import CellType, CodeType, FunctionType
from typing import Any

from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.limits.evaluation import Evaluator, Scope, has_maxlen, length_of
from snapdiff.inprocess.heap.limits.rules import may_add, may_limit
from snapdiff.inprocess.heap.limits.scope_limits import ScopeLimits, Use, global_variables
from snapdiff.inprocess.interpreter import classes
from snapdiff.storage.schema import Inference, Note

# Further closures and calls of one function are passed over, unless it has been seen to limit something.
_MANY_CALLS = 100


def _variables(held: Iterable[tuple[str | None, Any]]) -> dict[str, Any]:
    """Return the values that have a name, each taken out of its cell if it is in one."""
    named = ((name, get_referents(one) if type(one) is CellType else [one]) for name, one in held if name)
    return {name: value for name, values in named for value in values}


class VariableCapacities:
    """Finds the bounded containers among the user's variables, during one heap walk."""

    def __init__(self, context: Context, evaluator: Evaluator) -> None:
        self._context, self._evaluator = context, evaluator
        self._scope_limits = ScopeLimits()
        self._in_variables: dict[int, tuple[int, int]] = {}  # the capacity and the length, by address
        self._limited: dict[int, set[int]] = {}  # the addresses of those that some code limits, by that of the code
        self._times_seen: Counter[int] = Counter()  # by the address of the code
        self._other_uses: list[tuple[int, CodeType, Scope, Use]] = []

    def record_call(self, code: CodeType, scope: dict[str, Any], held: Iterable[tuple[str | None, Any]]) -> None:
        """Note the limits that a running or suspended call of the user's enforces. `scope` has its globals."""
        if self._is_worth_a_look(code):
            variables = _variables(held)
            if may_limit(code) or not variables:  # or else it says no more than its function does
                self._note_uses(code, Scope(global_variables(code, scope) | variables), is_shared=False)

    def finish(self) -> None:
        """Record the limits that were noted, except on containers to which other code adds freely."""
        for address, code, scope, use in self._other_uses:
            if id(code) in self._limited and self._scope_limits.only_adds(code, use):
                self._context.recorder.note(address, Note.IS_NEVER_TRIMMED, 1)
            is_in_doubt = address in self._in_variables and address not in self._limited.get(id(code), ())
            if is_in_doubt and self._scope_limits.of(code, scope, use) != []:
                del self._in_variables[address]
        for address, (capacity, length) in self._in_variables.items():
            self._context.recorder.bound(address, capacity, length, Inference.CODE)

    def record_functions(self, batch: list[FunctionType]) -> bool:
        for function in batch:
            code, cells = function.__code__, function.__closure__
            if self._context.origins.is_users_file(code.co_filename) and self._is_worth_a_look(code):
                captured = _variables(zip(code.co_freevars, cells, strict=True) if cells else ())
                self._note_uses(code, Scope(global_variables(code, function.__globals__) | captured), is_shared=True)
        return True

    def _is_worth_a_look(self, code: CodeType) -> bool:
        self._times_seen[id(code)] += 1
        return id(code) in self._limited or (self._times_seen[id(code)] <= _MANY_CALLS and may_add(code))

    def _note_uses(self, code: CodeType, scope: Scope, is_shared: bool) -> None:
        is_worth_reading = may_limit(code)
        for name, value in scope.items():
            if (length := length_of(value)) and not has_maxlen(value):
                use = Use(name, classes.derives(type(value), dict), is_shared)
                limits = is_worth_reading and self._scope_limits.of(code, scope, use)
                if limits and (capacity := self._evaluator.capacity(scope, length, limits)):
                    self._in_variables[id(value)] = max(self._in_variables.get(id(value), (0, 0)), (capacity, length))
                    self._limited.setdefault(id(code), set()).add(id(value))
                elif limits != []:
                    self._other_uses.append((id(value), code, scope, use))

    def close(self) -> None:
        """Drop the code and the variables that were read."""
        self._other_uses.clear()
        self._scope_limits = ScopeLimits()
