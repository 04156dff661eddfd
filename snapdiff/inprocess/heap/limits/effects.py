"""Says what one effect does to a container: whether it adds or evicts, and how much."""

from __future__ import annotations

from collections.abc import Container
from types import CodeType

from snapdiff.inprocess.heap.array_syntax import JOINS
from snapdiff.inprocess.heap.bytecode import (
    ASSIGN,
    EMPTY,
    LOOP,
    NOTHING,
    SELF,
    UNKNOWN,
    Effect,
    Value,
    may_assign_global,
    may_delete,
    may_measure_or_wrap,
    may_overwrite,
    may_slice,
    may_store_or_join,
    may_test_a_total,
    parts_of,
)

# These are the methods of the built-in containers, and the functions of heapq and bisect.
_ADDS_MANY = frozenset(("extend", "extendleft", "update"))
ADDS = _ADDS_MANY | {"append", "appendleft", "insert", "add", "setdefault", "heappush", "insort"}
_MAY_ADD = ADDS | JOINS | {"__setitem__"}
_EVICTS = frozenset(("pop", "popleft", "popitem", "remove", "discard", "clear", "__delitem__", "heappop"))
_MAY_EVICT = _EVICTS | {"kill"}
_READS = frozenset(("get", "keys", "values", "items", "copy", "__iter__", LOOP))
GO_THROUGH = ("iter", "list", "tuple", "sorted", "enumerate", "reversed")
_COLLECT = ("set", "dict", "deque", "OrderedDict")

ZERO: Value = ("const", 0)
ONE: Value = ("const", 1)


def may_limit(code: CodeType) -> bool:
    """Return whether `code` is worth reading for a limit. One that keeps a total must also add, evict or overwrite."""
    adds, replaces = not ADDS.isdisjoint(code.co_names), not _EVICTS.isdisjoint(code.co_names) or may_overwrite(code)
    return may_measure_or_wrap(code) or (adds and replaces) or ((adds or replaces) and may_test_a_total(code))


def may_trim(code: CodeType) -> bool:
    return not _MAY_EVICT.isdisjoint(code.co_names) or may_delete(code) or may_slice(code)


def may_add(code: CodeType) -> bool:
    return not _MAY_ADD.isdisjoint(code.co_names) or may_store_or_join(code)


def may_change(code: CodeType) -> bool:
    return not (ADDS | _EVICTS).isdisjoint(code.co_names) or may_overwrite(code) or may_assign_global(code)


def copied_from(value: Value) -> Value:
    """Return the container or the slice in `list(table.items())`, `set(keys[:n])` and the like."""
    match value:
        case ("call", (*_, "islice"), entries, count) | ("call", (*_, "nlargest" | "nsmallest"), count, entries, *_):
            return "item", entries, ("slice", NOTHING, count)
        case ("call", (*_, name), inner, *_) if name in GO_THROUGH or name in _COLLECT:
            return copied_from(inner)
        case ("call", ("attr", inner, "items" | "keys" | "values" | "copy")):
            return copied_from(inner)
        case ("item", inner, ("slice", ("const", None), ("const", None))):
            return copied_from(inner)
    return value


def source_of(value: Value) -> Value:
    """Return the container from which some or all of a value's entries are copied."""
    match copied := copied_from(value):
        case ("item", inner, ("slice", _, _)):
            return source_of(inner)
    return copied


def _operands(value: Value) -> list[Value]:
    return [*_operands(value[2]), *_operands(value[3])] if value[:2] in (("op", "+"), ("op", "|")) else [value]


def _joined(effect: Effect) -> list[Value]:
    """Return what stays of the container and then the other operands, in `items = items[1:] + new` and the like."""
    operands = _operands(source_of(effect.argument)) if effect.name == ASSIGN else []
    own = [place for place, operand in enumerate(operands) if source_of(operand) == effect.target]
    return [operands.pop(own[-1]), *operands] if own and len(operands) > 1 else []


def _is_slice_of(value: Value, container: Value) -> bool:
    return value[0] == "item" and source_of(value) == container


def joined_after_cut(effect: Effect) -> list[Value]:
    """Return the operands of unknown length in `items = first + items[-n:] + last`."""
    is_cut_whole = copied_from(effect.argument)[0] == "item"
    others = [] if is_cut_whole else _joined(effect)[1:]
    return [one for one in others if not _has_fixed_length(one)]


def _has_fixed_length(value: Value) -> bool:
    match value:
        case ("item", _, ("slice", start, stop)):
            return _is_negative(start) or (stop != NOTHING and not _is_negative(stop))
    return value[0] in ("single", "pair")


def may_come_from(value: Value, sources: set[Value]) -> bool:
    """Return whether `value` is made from one of the sources, or by code that was not read, as a comprehension is."""
    copied = copied_from(value)
    return copied == UNKNOWN or copied[:2] == ("call", UNKNOWN) or not sources.isdisjoint(parts_of(value))


def _is_negative(index: Value) -> bool:
    return bool(index[0] == "neg" or (index[0] == "const" and (index[1] or 0) < 0))


def is_add(effect: Effect, is_mapping: bool) -> bool:
    if joined := _joined(effect):  # slices of a container, as in `items[:1] + items[-n:]`, bring nothing new
        return not all(_is_slice_of(operand, effect.target) for operand in joined)
    return effect.name in ADDS or (is_mapping and effect.name == "__setitem__")


def adds_many(add: Effect) -> bool:
    added = _joined(add)[1:] or [add.argument]
    return [value[0] for value in added] != ["single"] and add.name in (*_ADDS_MANY, ASSIGN)


def only_add(effects: list[Effect], is_mapping: bool) -> bool:
    """Return whether the effects on one container add to it, and do nothing else but read it."""
    changes = [effect for effect in effects if effect.name not in _READS]
    return bool(changes) and all(effect.name != ASSIGN and is_add(effect, is_mapping) for effect in changes)


def may_make_room(effect: Effect) -> bool:
    return effect.name == "__setitem__" or evicts(effect, effect.target)


def evicts(effect: Effect, container: Value) -> bool:
    return effect.target == container and (effect.name in _EVICTS or is_cut(effect) or empties(effect))


def empties(effect: Effect) -> bool:
    return effect.name == "clear" or effect[2:4] in ((ASSIGN, EMPTY), ("__delitem__", ("slice", NOTHING, NOTHING)))


def is_cut(effect: Effect) -> bool:
    return _kept_slice(effect) is not None and kept_by(effect) != length(effect.target)


def _kept_slice(effect: Effect) -> tuple[Value, Value] | None:
    """Return the start and the stop of the slice that is assigned. Those of one that is deleted change places."""
    if effect.name == "__delitem__":
        return (effect.argument[2], effect.argument[1]) if effect.argument[0] == "slice" else None
    if effect.name != ASSIGN:
        return None
    for kept in (effect.argument, *_joined(effect)[:1]):
        match copied_from(kept):
            case ("item", _, ("slice", start, stop)):
                return start, stop
            case ("call", ("attr", _, "sample"), _, count):
                return NOTHING, count
    return None


def kept_by(effect: Effect) -> Value | None:
    """Return n for `items[-n:]`, `items[:n]` and `items[len(items) - n:]`, and where all the rest is deleted."""
    match _kept_slice(effect):
        case ("const", None), stop:
            return stop
        case ("neg", kept), ("const", None):
            return tuple(kept)
        case start, ("const", None):
            match unclamped(start):
                case ("op", "-", whole, kept) if whole == length(effect.target):
                    return tuple(kept)
            return "neg", start
    return None


def length(container: Value) -> Value:
    return "call", ("global", "len"), container


def unclamped(value: Value) -> Value:
    """Return x for `max(0, x)`, and any other value as it is."""
    match value:
        case ("call", ("global", "max"), ("const", 0), inner) | ("call", ("global", "max"), inner, ("const", 0)):
            return tuple(inner)
    return value


def evicts_many(eviction: Effect) -> bool:
    match kept_by(eviction):
        case ("const", int(kept)):
            return kept >= 0
        case ("neg", ("const", int(dropped))):
            return dropped < 0
    return is_cut(eviction) or empties(eviction)


def surely_removes(eviction: Effect) -> bool:
    """A slice may remove nothing. So may `discard`, and `pop` with a default, unless the object chose the key."""
    if eviction.name == "discard" or (eviction.name == "pop" and eviction.second is not None):
        return eviction.argument[0] == "call" and mentions(eviction.argument, SELF)
    return not is_cut(eviction)


def added_by(effect: Effect) -> Value | None:
    """Return the amount in `total += amount`."""
    is_sum = effect.name == ASSIGN and effect.argument[:3] == ("op", "+", effect.target)
    return effect.argument[3] if is_sum else None


def mentions(value: Value, part: Value) -> bool:
    """Return whether `value` is made from `part`, and not only from its length."""
    if value[:2] == ("call", ("global", "len")):
        return False
    return value == part or any(mentions(one, part) for one in value if type(one) is tuple)


def has_evicted_entries(value: Value, container: Value, keys: Container[Value]) -> bool:
    """Return whether `value` may hold what a container drops under these keys, in a slice, or all at once.

    What code keeps of the other entries needs no forecast, because the heap shows it while the container fills.
    """
    match value:
        case ("call", ("attr", owner, name), *_) | ("call", (*_, name), owner, *_) if (
            name in _EVICTS and owner == container
        ):
            return True
        case ("item", owner, ("slice", start, _)) if source_of(owner) == container:
            return not _is_negative(start)
        case ("item", owner, key) if source_of(owner) == container:
            return owner == container and (key == ZERO or key in keys)
    parts = [part for part in value if type(part) is tuple]
    if value[0] == "call" and copied_from(value) == value:  # a sum, a mean or a sample of the whole
        parts = [part for part in parts[1:] if copied_from(part) != container]
    return copied_from(value) == container or any(has_evicted_entries(part, container, keys) for part in parts)
