"""Passes the instances, functions and calls that a heap walk meets to those that look for limits in them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable
from functools import partial
from gc import get_referents
from types import CellType, CodeType, FunctionType
from typing import Any

from snapdiff.inprocess.heap.attempts import attempt
from snapdiff.inprocess.heap.bytecode import parameters_of
from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.limits.attributes import AttributeCapacities
from snapdiff.inprocess.heap.limits.effects import may_limit
from snapdiff.inprocess.heap.limits.evaluation import Evaluator
from snapdiff.inprocess.heap.limits.examples import Examples
from snapdiff.inprocess.heap.limits.paths import Paths
from snapdiff.inprocess.heap.limits.scope_limits import ScopeLimits
from snapdiff.inprocess.heap.limits.sweeps import Sweeps
from snapdiff.inprocess.heap.limits.variables import VariableCapacities
from snapdiff.inprocess.interpreter import classes
from snapdiff.storage.schema import Origin

# Further closures and calls of one function are passed over, unless it has been seen to limit something.
_MANY_CALLS = 100


def _variables(held: Iterable[tuple[str | None, Any]]) -> dict[str, Any]:
    """Return the values that have a name, each taken out of its cell if it is in one."""
    named = ((name, get_referents(one) if type(one) is CellType else [one]) for name, one in held if name)
    return {name: value for name, values in named for value in values}


def _own_class(function: FunctionType) -> dict[str, Any]:
    """Return the class of a class method, by the name of its first parameter."""
    owner, _, name = function.__qualname__.partition(".")
    cls: Any = dict.get(function.__globals__, owner)
    member = classes.member(cls, name) if classes.derives(type(cls), type) else None
    is_of_class = type(member) is classmethod and member.__func__ is function
    return dict.fromkeys(parameters_of(function.__code__)[:1] if is_of_class else (), cls)


class LimitFinder:
    """Records the capacities of containers, and which have entries that expire, during one heap walk."""

    def __init__(self, context: Context, evaluator: Evaluator) -> None:
        self._context, self._evaluator = context, evaluator
        self._attributes = AttributeCapacities(context, evaluator)
        self._examples, self._scope_limits, self._paths = Examples(evaluator), ScopeLimits(), Paths(evaluator)
        self._variables = VariableCapacities(
            context, evaluator, self._attributes, self._examples, self._scope_limits, self._paths
        )
        self._times_seen: Counter[int] = Counter()  # by the address of the code

    def recorder_for(self, cls: type) -> Callable[[list[Any]], bool] | None:
        """Return the function that records the bounds in a batch of `cls`, or None if the class can have none.

        The function returns whether further instances may have any.
        """
        if cls is FunctionType:
            return self._record_functions
        if not classes.is_written_in_python(cls) or classes.derives(cls, type):
            return None
        is_users = self._context.origins.of_module(classes.module_name(cls)).origin == Origin.USER
        return partial(self._record_instances, is_users=is_users)

    def record_call(self, code: CodeType, scope: dict[str, Any], held: Iterable[tuple[str | None, Any]]) -> None:
        """Look into a running or suspended call of the user's. `scope` has its globals."""
        if self._is_worth_a_look(code):
            self._record_code(code, scope, _variables(held), is_running=True)

    def finish(self) -> None:
        """Record what is known only once every object has been seen."""
        attempt(VariableCapacities.finish, self._variables)
        sweeps = Sweeps(
            self._context, self._evaluator, self._examples, self._attributes, self._scope_limits, self._paths
        )
        attempt(Sweeps.mark_expiring, sweeps)
        attempt(Sweeps.mark_trimmed, sweeps)

    def close(self) -> None:
        """Drop the classes, the code and the variables that were read."""
        for part in (
            self._evaluator,
            self._attributes,
            self._examples,
            self._scope_limits,
            self._paths,
            self._variables,
        ):
            part.close()

    def _record_instances(self, batch: list[Any], is_users: bool) -> bool:
        if is_users:
            self._examples.add_instances(batch)
        return self._attributes.record(batch, is_users)

    def _record_functions(self, batch: list[FunctionType]) -> bool:
        for function in batch:
            code, cells = function.__code__, function.__closure__
            if self._context.origins.is_users_file(code.co_filename) and self._is_worth_a_look(code):
                captured = _variables(zip(code.co_freevars, cells, strict=True) if cells else ())
                captured |= _own_class(function) if may_limit(code) else {}
                self._record_code(code, function.__globals__, captured, is_running=False)
        return True

    def _is_worth_a_look(self, code: CodeType) -> bool:
        self._times_seen[id(code)] += 1
        return self._times_seen[id(code)] <= _MANY_CALLS or self._variables.has_limits_in(code)

    def _record_code(self, code: CodeType, scope: dict[str, Any], variables: dict[str, Any], is_running: bool) -> None:
        self._examples.add_code(code, scope, variables, is_running)
        self._variables.add_code(code, scope, variables, is_running)
