"""Finds the containers that some code may reach from its variables, as in `app.state.log` or `state["history"]`."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from types import CodeType, ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.bytecode import SELF, Value
from snapdiff.inprocess.heap.limits.evaluation import Evaluator, length_of
from snapdiff.inprocess.heap.limits.places import names_and_keys
from snapdiff.inprocess.interpreter import classes

_NAMESPACES = (ModuleType, SimpleNamespace)
_MOST_STEPS = 3
_MOST_KEYS = 256  # a larger dict is data, whose keys the code does not spell out


class Reached(NamedTuple):
    place: Value
    container: object
    is_mapping: bool
    owner: object  # the object or the class that has it in an attribute of its own, or None


class _Step(NamedTuple):
    held: object
    is_key: bool = False
    is_own: bool = False


class Paths:
    """Follows the attributes and the keys that some code mentions, during one heap walk."""

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self._steps: dict[int, tuple[object, dict[str, _Step]]] = {}  # the object is kept, as its id is the key

    def containers(self, code: CodeType, variables: Mapping[str, Any]) -> Iterator[Reached]:
        names = names_and_keys(code)
        for name, value in variables.items():
            yield from self._from(("attr", SELF, name), value, None, names, _MOST_STEPS)

    def close(self) -> None:
        self._steps.clear()

    def _from(self, place: Value, obj: object, owner: object, names: set[str], steps_left: int) -> Iterator[Reached]:
        yield from (Reached(*found, owner) for found in self._evaluator.places_in(place, obj, is_users=True))
        steps = self._steps_from(obj) if steps_left else {}
        for name in sorted(steps.keys() & names):
            held, is_key, is_own = steps[name]
            further = ("item", place, ("text", name)) if is_key else ("attr", place, name)
            yield from self._from(further, held, obj if is_own else None, names, steps_left - 1)

    def _steps_from(self, obj: Any) -> dict[str, _Step]:
        cls = type(obj)
        is_dict, is_class = classes.derives(cls, dict), classes.derives(cls, type)
        if not (is_dict or is_class or classes.is_written_in_python(cls) or any(cls is one for one in _NAMESPACES)):
            return {}
        if id(obj) not in self._steps:
            steps: dict[str, _Step] = {}
            if is_dict and dict.__len__(obj) <= _MOST_KEYS:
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
