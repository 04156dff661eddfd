"""Finds the containers from which some code drops entries by their age, as in a time window or a session store.

Such a container grows until its first entries expire. The code shows neither when that is nor that it misses none, so
this gives no capacity. It does one of two things:

- It compares the first entry with something, and evicts: `while ticks[0].at < cutoff: ticks.popleft()`.
- It goes through the entries, tests each against a clock, and evicts some or keeps the rest.
"""

from __future__ import annotations

import dis
from collections.abc import Container, Iterator
from types import CodeType
from typing import NamedTuple

from snapdiff.inprocess.heap.bytecode import ASSIGN, UNKNOWN, Method, ScopeReader, State, Value, may_delete, read_scope
from snapdiff.inprocess.heap.limits.places import as_assignment, place_of
from snapdiff.inprocess.heap.limits.rules import evicts, is_add

# These are functions of time, datetime, asyncio's loop and pygame.
CLOCKS = frozenset(("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "now", "utcnow", "get_ticks"))
_TAKE_FIRST = frozenset(("pop", "popleft", "heappop"))
_GO_THROUGH = ("iter", "list", "tuple", "sorted", "enumerate", "reversed")
_ORDERS = ("<", "<=", ">", ">=")


class Expiry(NamedTuple):
    place: Value
    is_filled_here: bool  # the same code adds to it, and so surely runs


class _Look(NamedTuple):
    """The stretch of code in which the entries of a container are looked at."""

    entries: Value
    start: int
    end: int | None = None  # None for a look at the first entry, which lasts until that is evicted
    inner: Method | None = None  # a comprehension that has code of its own


class _LookReader(ScopeReader):
    """Also lists the looks at containers. `clocks` has the names of the user's own functions that tell the time."""

    def __init__(self, code: CodeType, clocks: Container[str]) -> None:
        super().__init__(set(code.co_names).difference(_GO_THROUGH, ("heapq", "heappop")))
        self.looks: list[_Look] = []
        self._clocks, self._iterated = clocks, UNKNOWN
        self._comprehension: CodeType | None = None

    def _step(self, instruction: dis.Instruction, growth: int) -> None:
        at, stack = instruction.offset, self._state.stack
        # From 3.15, a generator expression is given the container itself.
        starts_generator = (instruction.opname, instruction.arg, stack[-2:-1]) == ("CALL", 0, [UNKNOWN])
        if type(instruction.argval) is CodeType and instruction.argval.co_name.endswith(("comp>", "expr>")):
            self._comprehension = instruction.argval
        elif self._comprehension and (instruction.opname == "GET_ITER" or starts_generator):
            reader = _LookReader(self._comprehension, self._clocks)
            reader._state.variables.update(self._state.variables)
            self.looks.append(_Look(stack[-1], at, at, read_scope(self._comprehension, reader)))
            self._comprehension = None
        elif instruction.opname == "GET_ITER" and stack[-1] != UNKNOWN:
            self._iterated = stack[-1]
        super()._step(instruction, growth)
        match stack[-1:]:
            case [("item", entries, ("const", 0)) | ("call", ("global", "iter"), entries)]:
                self.looks.append(_Look(entries, at))

    def _jump(self, instruction: dis.Instruction, following: int) -> State:
        if instruction.opname == "FOR_ITER":
            self.looks.append(_Look(self._iterated, instruction.offset, instruction.argval))
            self._iterated = UNKNOWN
        return super()._jump(instruction, following)

    def _is_followed(self, value: Value) -> bool:
        return value[0] == "attr" or place_of(value) != value or _tells_time(value, self._clocks)


def _parts(value: Value) -> Iterator[Value]:
    yield value
    for part in value:
        yield from _parts(part) if type(part) is tuple else ()


def _tells_time(value: Value, clocks: Container[str]) -> bool:
    """Return whether a value is made from a reading of a clock. The user's own may be a property."""
    return any(
        (part[0] == "attr" and part[2] in clocks) or (part[0] == "call" and part[1][-1] in CLOCKS)
        for part in _parts(value)
    )


def names_in(code: CodeType) -> set[str]:
    """Return the globals and attributes that `code` and its comprehensions mention."""
    return set(code.co_names).union(*(inner.co_names for inner in code.co_consts if type(inner) is CodeType))


def is_a_clock(code: CodeType) -> bool:
    """Return whether a function's result comes from a clock, as with `return time.time() > self.expires`."""
    flow = None if CLOCKS.isdisjoint(code.co_names) else read_scope(code, _LookReader(code, ()))
    return bool(flow and any(_tells_time(result, ()) for result in flow.results))


def may_expire(code: CodeType, clocks: set[str]) -> bool:
    """Return whether `code` is worth reading for `expiries_in`."""
    names = names_in(code)
    return bool(names & CLOCKS or names & clocks or names & _TAKE_FIRST or may_delete(code))


def expiries_in(code: CodeType, clocks: Container[str]) -> list[Expiry]:
    reader = _LookReader(code, clocks)
    flow = read_scope(code, reader) or Method()
    effects = [*flow.effects, *map(as_assignment, flow.effects)]
    found = {}
    for look in reader.looks:
        entries = _unwrapped(look.entries)
        own = [effect for effect in effects if effect.target == entries]
        removals = [one.at for one in own if one.at > look.start and (evicts(one, entries) or one.name == ASSIGN)]
        end = look.end or min(removals, default=0)
        branches = look.inner.branches if look.inner else [one for one in flow.branches if look.start < one.at < end]
        if removals and any(_tests_age(branch.condition, entries, clocks) for branch in branches):
            found[place_of(entries)] = any(one.name != ASSIGN and is_add(one, is_mapping=True) for one in own)
    return [Expiry(*entry) for entry in found.items()]


def _tests_age(condition: Value, entries: Value, clocks: Container[str]) -> bool:
    if condition[0] == "op" and condition[1] in _ORDERS:
        return _tells_time(condition, clocks) or ("item", entries, ("const", 0)) in _parts(condition)
    return any(part[0] == "attr" and part[2] in clocks for part in _parts(condition))


def _unwrapped(iterated: Value) -> Value:
    """Return the container in `list(table.items())`, `items[:]` and the like."""
    match iterated:
        case ("call", ("global", name), inner, *_) if name in _GO_THROUGH:
            return _unwrapped(inner)
        case ("call", ("attr", inner, "items" | "keys" | "values" | "copy")) | ("item", inner, ("slice", _, _)):
            return _unwrapped(inner)
    return iterated
