"""Says what the branches of a method tell about a container: that it is full, has room or is empty."""

from __future__ import annotations

from collections.abc import Container
from typing import NamedTuple

from snapdiff.inprocess.heap.bytecode import LOOP, Effect, Method, Value
from snapdiff.inprocess.heap.limits.effects import ONE, ZERO, added_by, copied_from, length, source_of, unclamped

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<=", "==": "==", "!=": "!="}

Edge = tuple[int, int]
Test = tuple[int, int, int]  # the place of a branch, and where it goes when the container is full and when it is not


class Limit(NamedTuple):
    """The most entries of a container, as a symbolic value."""

    entries: Value
    measured: Value  # the container whose length is tested: another one, if the two are kept in parallel
    is_counted: bool = False  # `measured` is a number that counts the entries
    is_weighed: bool = False  # or that adds up their sizes, and then `entries` is the most of that sum
    is_by_index: bool = False  # it holds only if the keys are indexes below `entries`
    way: int = 0  # limits with one number hold together. Others may each hold for only some of the adds.


def length_tests(flow: Method) -> dict[Limit, list[Test]]:
    """Return the branches that compare a length with each limit."""
    tests: dict[Limit, list[Test]] = {}
    totals = {one.target: amount != ONE for one in flow.effects if (amount := added_by(one))}  # whether of sizes
    for at, condition, if_true, if_false in flow.branches:
        match _as_comparison(condition):
            case ("op", "==" | "!=" as symbol, ("op", "%", _, period) as remainder, ("const", 0)):
                ways = (if_true, if_false) if symbol == "==" else (if_false, if_true)
                tests.setdefault(Limit(period, remainder, is_counted=True), []).append((at, *ways))
            case ("op", symbol, left, right) if symbol in _MIRRORED:
                for relation, size, entries in ((symbol, left, right), (_MIRRORED[symbol], right, left)):
                    if found := _measured_by(size, totals):
                        ways = (if_true, if_false) if relation in (">", ">=", "==") else (if_false, if_true)
                        measured, is_counted = found
                        limit = Limit(entries, measured, is_counted, is_counted and totals[measured])
                        tests.setdefault(limit, []).append((at, *ways))
    return tests


def _as_comparison(condition: Value) -> Value:
    """Return `a > b` for `a - b > 0` and for `max(0, a - b)`, and `a % b != 0` for `a % b`."""
    if condition[:2] == ("op", "%"):
        return "op", "!=", condition, ZERO
    match ("op", ">", condition, ZERO) if unclamped(condition) != condition else condition:
        case ("op", ">" | ">=" | "<" | "<=" as symbol, difference, ("const", 0)):
            match unclamped(difference):
                case ("op", "-", left, right):
                    return "op", symbol, left, right
    return condition


def measured_in(flow: Method) -> set[Value]:
    """Return the containers and the counters that are compared with something."""
    return {limit.measured for limit in length_tests(flow)}


def _measured_by(value: Value, totals: Container[Value]) -> tuple[Value, bool] | None:
    """Return the container in `len(container)` or one of the totals, also with more added, and which it is."""
    match value:
        case ("call", ("global", "len"), ("self",) | ("attr" | "each", *_) | ("item", _, ("text", _)) as container):
            return tuple(container), False
        case ("op", "+", left, right):
            return _measured_by(left, totals) or _measured_by(right, totals)
    return (value, True) if value in totals else None


def edges_where(flow: Method, values: list[Value], is_set: bool) -> set[Edge]:
    """Return the edges on which one of `values` is known to be set, or else to be None, false or not positive."""
    edges = set()
    for at, condition, if_set, if_unset in flow.branches:
        match condition:
            case ("op", "is not", value, ("const", None)) | ("op", ">" | "!=", value, ("const", 0)):
                condition = value
            case ("op", "is", value, ("const", None)) | ("op", "<=" | "==", value, ("const", 0)):
                condition, if_set, if_unset = value, if_unset, if_set
            case ("op", "not in", key, container):
                condition, if_set, if_unset = ("op", "in", key, container), if_unset, if_set
        if condition in values:
            edges.add((at, if_set if is_set else if_unset))
    return edges


def edges_where_empty(flow: Method, container: Value) -> set[Edge]:
    """Return the edges on which a container has no length, or no first or least entry."""
    tested = (part for branch in flow.branches for part in (branch.condition, *branch.condition[2:3]))
    picks = [value for value in tested if _picks_from(value, container)]
    loops = (one.at for one in flow.effects if one.name == LOOP and copied_from(one.target) == container)
    # A loop that always ends in its first round is passed by only for want of an entry.
    passed = {(at, flow.successors[at][1]) for at in loops if at not in flow.reachable(flow.successors[at][:1])}
    return passed | edges_where(flow, [container, length(container), *picks], is_set=False)


def _picks_from(value: Value, container: Value) -> bool:
    match value:
        case ("call", ("global", "next" | "min" | "max"), entries, *_):
            return source_of(entries) == container
    return False


def edges_where_already_evicted(flow: Method, container: Value, effects: list[Effect]) -> set[Edge]:
    """Return the edges on which a key that one of `effects` takes from an order of use is not in the container."""
    orders = {one.target for one in effects if one.name in ("pop", "popleft")}
    keys: list[Value] = [("call", ("attr", order, "popleft")) for order in orders]
    keys += [("call", ("attr", order, "pop"), ZERO) for order in orders]
    return edges_where(flow, [("op", "in", key, container) for key in keys], is_set=False)
