"""Finds the containers that some code may reach from its variables, as in `app.state.log` or `state["history"]`."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.bytecode import SELF, Value
from snapdiff.inprocess.heap.limits.evaluation import MOST_KEYS, Evaluator, Scope, length_of
from snapdiff.inprocess.heap.limits.places import names_and_keys
from snapdiff.inprocess.interpreter import classes

_NAMESPACES = (ModuleType, SimpleNamespace)
_MOST_STEPS = 3


class Reached(NamedTuple):
    place: Value
    container: object
    is_mapping: bool
    owner: object  # the object or the class that has it in an attribute of its own, or None


class _Step(NamedTuple):
    held: object
    is_key: bool = False
    is_own: bool = False


def wraps_containers(obj: object) -> bool:
    """Return whether an object has a length that Python code works out, as a replay buffer has."""
    return length_of(obj) is None and type(classes.member(type(obj), "__len__")) is FunctionType


class Paths:
    """Follows the attributes and the keys that some code mentions, during one heap walk."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._steps: dict[int, tuple[object, dict[str, _Step]]] = {}  # the object is kept, as its id is the key

    def containers(self, code: CodeType, variables: Mapping[str, Any]) -> Iterator[Reached]:
        for place, obj, owner in self._objects(code, variables):
            yield from (Reached(*found, owner) for found in self._evaluator.places_in(place, obj, is_users=True))

    def at(self, place: Value, visible: Scope) -> Iterator[Reached]:
        """Yield the container at a place, if there is one."""
        path = place[1] if place[0] == "each" else place
        holder, obj = self._evaluator.value_of(path[1], visible), self._evaluator.value_of(path, visible)
        step = self._steps_from(holder).get(path[2]) if path[0] == "attr" else None
        found = (one for one in self._evaluator.places_in(path, obj, is_users=True) if one[0] == place)
        yield from (Reached(*one, holder if step and step.is_own else None) for one in found)

    def may_reach_a_container(self, code: CodeType, scopes: Iterable[Scope]) -> bool:
        found = (obj for visible in scopes for _, obj, _ in self._objects(code, visible))
        return any(length_of(obj) or wraps_containers(obj) for obj in found)

    def close(self) -> None:
        self._steps.clear()

    def _objects(self, code: CodeType, variables: Mapping[str, Any]) -> Iterator[tuple[Value, object, object]]:
        """Yield each place with the object there and its owner, the nearest first."""
        names = names_and_keys(code)
        found: list[tuple[Value, object, object]] = [
            (("attr", SELF, name), obj, None) for name, obj in variables.items()
        ]
        for _ in range(_MOST_STEPS):
            yield from found
            found = [one for place, obj, _ in found for one in self._next_from(place, obj, names)]
        yield from found

    def _next_from(self, place: Value, obj: object, names: set[str]) -> Iterator[tuple[Value, object, object]]:
        steps = self._steps_from(obj)
        for name in sorted(steps.keys() & names):
            held, is_key, is_own = steps[name]
            yield ("item", place, ("text", name)) if is_key else ("attr", place, name), held, obj if is_own else None

    def _steps_from(self, obj: Any) -> dict[str, _Step]:
        cls = type(obj)
        is_dict, is_class = classes.derives(cls, dict), classes.derives(cls, type)
        if not (is_dict or is_class or classes.is_written_in_python(cls) or any(cls is one for one in _NAMESPACES)):
            return {}
        if id(obj) not in self._steps:
            steps: dict[str, _Step] = {}
            if is_dict and dict.__len__(obj) <= MOST_KEYS:
                steps = {key: _Step(held, is_key=True) for key, held in list(dict.items(obj)) if type(key) is str}
            elif length_of(obj) is None:
                steps = {} if is_class else dict(self._shared_by(cls))
                steps |= {name: _Step(held, is_own=True) for name, held in self._evaluator.fields(obj).items()}
            self._steps[id(obj)] = obj, steps
        return self._steps[id(obj)][1]

    def _shared_by(self, cls: type) -> Iterator[tuple[str, _Step]]:
        """Yield the containers that the instances of a class have in common."""
        for base in filter(classes.is_written_in_python, classes.mro(cls)[::-1]):
            yield from (
                (name, _Step(step.held)) for name, step in self._steps_from(base).items() if length_of(step.held)
            )
