"""Finds the containers from which some code drops entries by their age, as in a time window or a session store.

Such a container grows until its first entries expire. The code shows neither when that is nor that it misses none, so
this gives no capacity. It does one of three things:

- It compares the first entry with something, and evicts: `while ticks[0].at < cutoff: ticks.popleft()`.
- It goes through the entries, tests each against a clock, and evicts some or keeps the rest.
- It empties the container whenever some time has passed, and starts that timer again.
"""

from __future__ import annotations

import dis
from collections import defaultdict
from collections.abc import Callable, Container, Iterator
from types import CodeType
from typing import NamedTuple

from snapdiff.inprocess.heap.bytecode import (
    ASSIGN,
    SELF,
    UNKNOWN,
    Effect,
    Method,
    ScopeReader,
    State,
    Value,
    may_delete,
    may_loop,
    parts_of,
    read_scope,
)
from snapdiff.inprocess.heap.limits.effects import GO_THROUGH, empties, evicts, is_add, source_of
from snapdiff.inprocess.heap.limits.places import as_assignment, place_of

# These are functions of time, datetime, asyncio's loop and pygame.
_CLOCKS = frozenset(("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter", "now", "utcnow", "get_ticks"))
_TAKE_FIRST = frozenset(("pop", "popleft", "popitem", "heappop"))
_MOST_LOOKS = 100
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
    """Also lists the looks at containers. `clocks` has the user's functions and `.methods` that tell the time."""

    def __init__(self, code: CodeType, clocks: Container[str]) -> None:
        super().__init__(set(code.co_names).difference(GO_THROUGH, ("heapq", "heappop")))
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
            self.looks.append(_Look(source_of(stack[-1]), at, at, read_scope(self._comprehension, reader)))
            self._comprehension = None
        elif instruction.opname == "GET_ITER" and stack[-1] != UNKNOWN:
            self._iterated = stack[-1]
        super()._step(instruction, growth)
        match stack[-1:]:
            case [("item", entries, ("const", 0)) | ("call", ("global", "iter"), entries)]:
                self.looks.append(_Look(source_of(entries), at))

    def _jump(self, instruction: dis.Instruction, following: int) -> State:
        if instruction.opname == "FOR_ITER":
            self.looks.append(_Look(source_of(self._iterated), instruction.offset, instruction.argval))
            self._iterated = UNKNOWN
        return super()._jump(instruction, following)

    def _is_followed(self, name: str, value: Value) -> bool:
        return value[0] == "attr" or place_of(value) != value or _tells_time(value, self._clocks)


def _tells_time(value: Value, clocks: Container[str]) -> bool:
    """Return whether a value is made from a reading of a clock. The user's own may be a property."""
    is_read = any(part[0] == "call" and part[1][-1] in _CLOCKS for part in parts_of(value))
    return is_read or _uses_any(value, clocks)


def _uses_any(value: Value, functions: Container[str]) -> bool:
    return any(part[0] == "attr" and "." * (part[1] != SELF) + part[2] in functions for part in parts_of(value))


def names_in(code: CodeType) -> set[str]:
    """Return the globals and attributes that `code` and its comprehensions mention."""
    return set(code.co_names).union(*(inner.co_names for inner in code.co_consts if type(inner) is CodeType))


def is_a_clock(code: CodeType) -> bool:
    """Return whether a function's result comes from a clock, as with `return time.time() > self.expires`."""
    return not _CLOCKS.isdisjoint(code.co_names) and any(_tells_time(one, ()) for one in _flow_of(code, ()).results)


def may_sweep(code: CodeType) -> bool:
    """Return whether `code` may take the first entry of a container, or go through one."""
    return may_loop(code) or may_delete(code) or not _TAKE_FIRST.isdisjoint(code.co_names)


def may_expire(code: CodeType, clocks: set[str]) -> bool:
    return _reads_a_clock(code, clocks) or may_delete(code) or not names_in(code).isdisjoint(_TAKE_FIRST)


def _reads_a_clock(code: CodeType, clocks: Container[str]) -> bool:
    return any(name in _CLOCKS or name in clocks or f".{name}" in clocks for name in names_in(code))


def expiries_in(code: CodeType, clocks: Container[str]) -> list[Expiry]:
    reader = _LookReader(code, clocks)
    flow = read_scope(code, reader) or Method()
    effects: defaultdict[Value, list[Effect]] = defaultdict(list)
    for effect in (*flow.effects, *map(as_assignment, flow.effects)):
        effects[effect.target].append(effect)
    found = {}
    for look in reader.looks[:_MOST_LOOKS]:
        own = effects[look.entries]
        removals = {one.at for one in own if one.at > look.start and (evicts(one, one.target) or one.name == ASSIGN)}
        if removals and _expires(flow, look, removals, reader.looks, clocks):
            for place in (look.entries, *_emptied_along(flow, look, min(removals))):
                adds = (one for one in effects[place] if one.name != ASSIGN and is_add(one, is_mapping=True))
                found[place_of(place)] = any(adds)
    return [Expiry(*entry) for entry in found.items()]


def flushes_in(
    code: CodeType, clocks: Container[str], callee_of: Callable[[Effect], CodeType | None]
) -> Iterator[tuple[CodeType, Expiry]]:
    """Yield the places that are emptied on a timer in `code`, each with that code or the function that it calls."""
    flow = _flow_of(code, clocks) if _reads_a_clock(code, clocks) else Method()
    for at, condition, *ways in flow.branches:
        if condition[0] != "op" or condition[1] not in _ORDERS or not _tells_time(condition, clocks):
            continue
        for way, other in (ways, ways[::-1]):
            if at in flow.reachable([other]) and at not in flow.reachable([way]):  # the end of the loop, and of the run
                continue
            only = flow.reachable([way], {at}) - flow.reachable([other], {at})
            effects = [(code, one) for one in flow.effects if one.at in only]
            called = [*filter(None, (callee_of(one) for _, one in effects[:_MOST_LOOKS] if one.name != ASSIGN))]
            effects += [(callee, one) for callee in called for one in _flow_of(callee, clocks).effects]
            assigned = (one for _, one in effects if one.name == ASSIGN)
            if any(_tells_time(one.argument, clocks) or one.target in parts_of(condition) for one in assigned):
                filled = {one.target for one in flow.effects if one.name != ASSIGN and is_add(one, is_mapping=True)}
                yield from ((by, Expiry(one.target, one.target in filled)) for by, one in effects if empties(one))


def _flow_of(code: CodeType, clocks: Container[str]) -> Method:
    return read_scope(code, _LookReader(code, clocks)) or Method()


def _emptied_along(flow: Method, look: _Look, removal: int) -> list[Value]:
    """Return the containers that lose an entry under the same test, as a table does beside its queue of deadlines."""
    tests = (one for one in flow.branches if look.start < one.at < removal < max(one.if_true, one.if_false))
    test = max(tests, default=None)
    within = [one for one in flow.effects if test and test.at < one.at < max(test.if_true, test.if_false)]
    return [one.target for one in within if one.name != ASSIGN and evicts(one, one.target)]


def _expires(flow: Method, look: _Look, removals: set[int], looks: list[_Look], clocks: Container[str]) -> bool:
    """Return whether a test of the entries' age decides on one of the removals."""
    first = min(removals)
    end = look.end or first
    branches = look.inner.branches if look.inner else [one for one in flow.branches if look.start < one.at < end]
    is_repeated = first in flow.reachable(flow.successors[first])
    tests = [one for one in branches if _tests_age(one.condition, look.entries if is_repeated else None, clocks)]
    if first > end:  # the entries are chosen first, and then removed, unless something else chooses in between
        return bool(tests) and not any(one.entries == look.entries and end < one.start < first for one in looks)
    ways = ([flow.reachable([way], {look.start}) & removals for way in test[2:]] for test in tests)
    return any(one != other for one, other in ways)


def _tests_age(condition: Value, window: Value | None, clocks: Container[str]) -> bool:
    """Without a clock, only the first entry of a `window` can be tested, against a cutoff that is no constant."""
    if condition[0] == "op" and condition[1] in _ORDERS:
        is_moving = all(side[0] != "const" for side in condition[2:]) or condition[2][:2] == ("op", "-")
        return _tells_time(condition, clocks) or (is_moving and ("item", window, ("const", 0)) in parts_of(condition))
    return _uses_any(condition, clocks)
