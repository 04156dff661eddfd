"""Decides whether a piece of code keeps a container within a limit.

It does so in one of four ways:

- It compares the container's length with the limit, and evicts an entry or adds none when the container is full.
- It counts the entries or adds up their sizes, and evicts or overwrites one when that total has reached the limit.
- It writes at a position that wraps round at the limit.
- It cuts the container down to the limit with a slice, or with a loop that evicts as much.

A limit counts only if it stays fixed, and is enforced on every path through an add. In doubt there is no limit. The
names that the author chose play no part.
"""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator
from copy import copy
from itertools import compress

from snapdiff.inprocess.heap.bytecode import ASSIGN, LOOP, NOTHING, SELF, UNKNOWN, Effect, Method, Value, parts_of
from snapdiff.inprocess.heap.limits.conditions import (
    Edge,
    Limit,
    Test,
    edges_where,
    edges_where_already_evicted,
    edges_where_empty,
    length_tests,
)
from snapdiff.inprocess.heap.limits.effects import (
    ADDS,
    ONE,
    added_by,
    adds_many,
    empties,
    evicts,
    evicts_many,
    has_evicted_entries,
    is_add,
    is_cut,
    joined_after_cut,
    kept_by,
    may_come_from,
    mentions,
    surely_removes,
)
from snapdiff.inprocess.heap.limits.loops import cuts_by_loops
from snapdiff.inprocess.heap.limits.settings import as_setting


class TooMuchWork(Exception):
    pass


class Rules:
    """Decides what a method, with its helpers written out, does to one container."""

    def __init__(
        self, spend: Callable[[int], None], is_fixed: Callable[[Value], bool], container: Value, is_mapping: bool
    ) -> None:
        self._spend, self._is_fixed = spend, is_fixed
        self.container, self._is_mapping = container, is_mapping

    def adds_in(self, flow: Method) -> list[Effect]:
        return [one for one in flow.effects if one.target == self.container and is_add(one, self._is_mapping)]

    def enforced_by(self, flow: Method) -> list[Limit] | None:
        """Return the limits under which a method adds, [] if it only replaces entries, and None if it does neither."""
        if not self.adds_in(flow):
            return None
        flow, evictions = self._with_evictions(flow)
        found = [*self._tested(flow, evictions), *self._wrapped(flow), *self._sliced(flow, evictions)]
        way = hash(tuple(found))
        found = [one._replace(entries=as_setting(one.entries), measured=as_setting(one.measured)) for one in found]
        limits = [limit._replace(way=way) for limit in found if self._is_fixed(limit.entries)]
        return limits if limits or self._covers(flow, list(filter(surely_removes, evictions)), set()) else None

    def trimmed_at(self, flow: Method) -> list[Value]:
        """Return the lengths at which a method evicts, on at least some of its paths."""
        flow, evictions = self._with_evictions(flow)
        lengths = [*filter(None, map(kept_by, evictions))]
        for limit, tests in length_tests(flow).items():
            if limit.measured == self.container:
                when_full, with_room = self._after(flow, tests)
                lengths += [limit.entries] * any(one.at in when_full and one.at not in with_room for one in evictions)
        return list(filter(self._is_fixed, map(as_setting, lengths)))

    def _with_evictions(self, flow: Method) -> tuple[Method, list[Effect]]:
        """Return a method with its loops of evictions as slices, and the effects by which entries go for good."""
        flow = copy(flow)
        flow.effects = [*flow.effects, *cuts_by_loops(flow, self.container, self._spend)]
        evictions = [one for one in flow.effects if evicts(one, self.container) and not self._may_rejoin(flow, one)]
        keys = {one.argument for one in evictions}
        are_kept = any(self._fills_another(one) and self._is_given_evicted(one, keys) for one in flow.effects)
        return flow, [] if are_kept else evictions

    def _after(self, flow: Method, tests: list[Test], cuts: Container[Edge] = ()) -> tuple[set[int], set[int]]:
        """Return the places after the tests of one limit when the container is full, and those when it has room."""
        places, when_full, with_room = map(list, zip(*tests, strict=True))
        return self._reach(flow, when_full, {*places}), self._reach(flow, with_room, {*places}, cuts)

    def _reach(
        self, flow: Method, starts: list[int] | None, barriers: Container[int] = (), cuts: Container[Edge] = ()
    ) -> set[int]:
        """Return the places after `starts`. None stands for the method's start, from which handlers count too."""
        self._spend(len(flow.successors))
        return flow.reachable([0] if starts is None else starts, barriers, cuts, with_handlers=starts is None)

    def _covers(self, flow: Method, evictions: list[Effect], safe: set[Edge]) -> bool:
        """Return whether every path through an add takes a safe edge, or evicts as much as it adds."""
        adds, every = self.adds_in(flow), {effect.at for effect in evictions}
        empty = edges_where_empty(flow, self.container)
        # Once `player` is another one, so is `player.trail`.
        owners = set(parts_of(self.container)) - {self.container}
        moves = {one.at for one in flow.effects if one.name == ASSIGN and one.target in owners}
        for add in adds:
            cuts, after = safe | empty | self._key_is_present(flow, add), flow.successors[add.at]
            later = self._reach(flow, after)
            repeats = add.at in self._reach(flow, after, every, cuts)
            is_many = adds_many(add) or repeats or not later.isdisjoint(one.at for one in adds if one is not add)
            barriers = {effect.at for effect in evictions if evicts_many(effect)} if is_many else every
            is_endless = later.isdisjoint(flow.returns)
            ends = self._reach(flow, after, barriers, cuts) & (
                flow.returns | flow.raises | moves | {*[add.at] * is_endless}
            )
            # That a container was empty before a loop says nothing about the loop's end.
            cuts = cuts - empty if repeats else cuts
            if ends and any(add.at in self._reach(flow, starts, barriers, cuts) for starts in (None, [*moves])):
                return False
        return True

    def _key_is_present(self, flow: Method, add: Effect) -> set[Edge]:
        """Return the edges on which `add` only replaces an entry of a dict or a set."""
        if add.name not in ("__setitem__", "setdefault", "add") or add.argument == UNKNOWN:
            return set()
        lookups = [("call", ("attr", self.container, name), add.argument) for name in ("get", "pop")]
        signs = [("op", "in", add.argument, self.container), *lookups, *((*one, NOTHING) for one in lookups)]
        return edges_where(flow, signs, is_set=True)

    def _may_rejoin(self, flow: Method, cut: Effect) -> bool:
        """Return whether what is cut off may come back, as in `items = pinned + items[-n:]`."""
        if not (operands := joined_after_cut(cut)):
            return False
        self._spend(len(flow.effects))
        sources = {self.container}
        rounds = {flow.successors[one.at][0] for one in flow.effects if one.name == LOOP and one.target != cut.target}
        for effect in flow.effects:
            if effect.at not in rounds and effect.name in (ASSIGN, *ADDS) and may_come_from(effect.argument, sources):
                sources.add(effect.target)
        return any(may_come_from(operand, sources) for operand in operands)

    def _fills_another(self, effect: Effect) -> bool:
        """Return whether an effect puts something other than a count into another container that lasts."""
        is_global = effect.target[0] == "attr" and effect.target[1][0] == "module"
        if effect.target == self.container or not (is_global or mentions(effect.target, SELF)):
            return False
        if effect.name == "__setitem__":
            is_one_slot = effect.argument[0] in ("text", "const")
            return effect.second is not None and effect.second[0] not in ("op", "const") and not is_one_slot
        is_joined = effect.name == ASSIGN and effect.argument[:3] == ("op", "+", effect.target)
        return effect.name in ADDS or (is_joined and self._is_given_evicted(effect, ()))

    def _is_given_evicted(self, effect: Effect, keys: Container[Value]) -> bool:
        given = (effect.second or UNKNOWN) if effect.name == "__setitem__" else effect.argument
        return has_evicted_entries(given, self.container, keys)

    def _keep_evicted(self, flow: Method, fills: list[Effect]) -> bool:
        """Return whether evicted entries go into a container from which the method drops nothing."""
        targets = {one.target for one in fills if self._is_given_evicted(one, ())}
        return not all(any(evicts(one, target) for one in flow.effects) for target in targets)

    def _tested(self, flow: Method, evictions: list[Effect]) -> Iterator[Limit]:
        all_tests = length_tests(flow)
        for limit, tests in all_tests.items():
            # As in `while len(items) > most or total > budget`, another limit may evict while this one has room.
            is_other = (other.is_weighed != limit.is_weighed for other in all_tests)
            others = {(at, if_full) for some in compress(all_tests.values(), is_other) for at, if_full, _ in some}
            when_full, with_room = self._after(flow, tests, others)
            only_when_full = [one for one in flow.effects if one.at in when_full and one.at not in with_room]
            if limit.is_counted and not self._stays_counted(flow, limit, only_when_full):
                continue
            safe = {(at, if_room) for at, _, if_room in tests} | edges_where(flow, [limit.entries], is_set=False)
            safe |= edges_where_already_evicted(flow, self.container, only_when_full)
            emptied = (self.container,) if limit.is_counted else (self.container, limit.measured)
            if all(any(evicts(effect, one) for effect in only_when_full) for one in emptied):
                counted = [one for one in evictions if surely_removes(one) or (is_cut(one) and one in only_when_full)]
                fills = [one for one in only_when_full if self._fills_another(one) and mentions(one.target, SELF)]
                if not self._keep_evicted(flow, fills) and self._covers(flow, [] if fills else counted, safe):
                    yield limit
            elif any(add.at in with_room and add.at not in when_full for add in self.adds_in(flow)):
                # A list that is only appended to beside a limited one goes on growing as that one is emptied.
                is_overwritten = any(
                    (effect.target, effect.name) == (self.container, "__setitem__") and effect.at in when_full
                    for effect in flow.effects
                )
                if (limit.measured == self.container or is_overwritten) and self._covers(flow, [], safe):
                    yield limit

    def _stays_counted(self, flow: Method, limit: Limit, only_when_full: list[Effect]) -> bool:
        """Return whether a full container goes on being seen as full, or else is emptied as its count starts again."""
        counter = limit.measured
        is_emptied = any(one.target == self.container and empties(one) for one in only_when_full)
        if counter[:2] == ("op", "%"):
            restarts = (one for one in flow.effects if one.name == ASSIGN and one.argument[0] == "const")
            return is_emptied and all(one in only_when_full for one in restarts if mentions(counter, one.target))
        changes = [one for one in flow.effects if (one.target, one.name) == (counter, ASSIGN) and not added_by(one)]
        if resets := [
            one for one in changes if not (one in only_when_full and self._takes_one_off(one, limit, only_when_full))
        ]:
            return is_emptied and all(one in only_when_full for one in resets)
        tests = (branch.condition for branch in flow.branches)
        return not any(test[:2] in (("op", "=="), ("op", "!=")) and counter in test for test in tests)

    def _takes_one_off(self, change: Effect, limit: Limit, only_when_full: list[Effect]) -> bool:
        """Return whether a total falls by the share of one entry. Any other amount off a sum may restart a timer."""
        if change.argument[:3] != ("op", "-", change.target):
            return False
        if not limit.is_weighed:
            return bool(change.argument[3] == ONE)
        evicted = {self.container, *(one.target for one in only_when_full if one[2:4] == (ASSIGN, UNKNOWN))}
        return not evicted.isdisjoint(parts_of(change.argument[3]))

    def _wrapped(self, flow: Method) -> Iterator[Limit]:
        writes = [effect for effect in flow.effects if (effect.target, effect.name) == (self.container, "__setitem__")]
        if not writes:
            return
        by_length = (tests for limit, tests in length_tests(flow).items() if not limit.is_counted)
        rooms = {(at, if_room) for tests in by_length for at, _, if_room in tests}
        when_full = self._reach(flow, None, cuts=rooms)
        if any(add.at in when_full for add in self.adds_in(flow) if add not in writes):
            return
        moduli = set()
        for write in writes:
            moves = [one for one in flow.effects if (one.target, one.name) == (write.argument, ASSIGN)]
            match moves[-1].argument if moves else write.argument:
                case ("op", "%" | "&" as symbol, number, modulus) as position if number[0] != "text":
                    wraps = {move.at for move in moves if move.argument == position} or {write.at}
                    skips_wrap = self._reach(flow, [write.at], wraps) & flow.returns
                    if skips_wrap and write.at in self._reach(flow, None, wraps):
                        return
                    moduli.add(modulus if symbol == "%" else ("op", "+", modulus, ONE))
                case ("const", 0) if modulus := self._restarts_at(flow, write, moves):
                    moduli.add(modulus)
                case _:
                    return
        yield from (Limit(modulus, self.container) for modulus in moduli)

    def _restarts_at(self, flow: Method, write: Effect, moves: list[Effect]) -> Value | None:
        """Return the limit in `at += 1; if at >= limit: at = 0`, if every path from that step tests it."""
        if [added_by(move) for move in moves[:-1]] != [ONE]:
            return None
        for limit, tests in length_tests(flow).items():
            rooms = {(at, if_room) for at, _, if_room in tests}
            if (
                limit.measured == write.argument
                and not self._reach(flow, [moves[0].at], {moves[-1].at}, rooms) & flow.returns
            ):
                return limit.entries
        return None

    def _sliced(self, flow: Method, evictions: list[Effect]) -> Iterator[Limit]:
        for entries in dict.fromkeys(filter(None, map(kept_by, evictions))):
            cuts = [effect for effect in evictions if kept_by(effect) == entries]
            if self._covers(flow, cuts, edges_where(flow, [entries], is_set=False)):
                yield Limit(entries, self.container)
