"""Places are the symbolic values that lead to a container: a variable, an attribute, a key, or ("each", table).

A key is a constant text, as in `state["history"]`. The last form stands for any of the containers within a dict or a
list, as in `history[user].append(message)`.
"""

from __future__ import annotations

from collections.abc import Container
from copy import copy
from types import CodeType

from snapdiff.inprocess.heap.bytecode import ASSIGN, NOTHING, SELF, UNKNOWN, Effect, Method, Value
from snapdiff.inprocess.heap.limits.effects import is_add

_GO_THROUGH = ("__iter__", "values", "items", "enumerate", "zip")


def _lookup(value: Value) -> tuple[Value, Value] | None:
    """Return the table and the key in `table[key]`, `table.get(key)` and `table.setdefault(key)`."""
    match value:
        case ("item", table, key) | ("call", ("attr", table, "get" | "setdefault"), key, *_) if key[0] != "slice":
            return table, key
    return None


def is_entry(value: Value) -> bool:
    """Return whether a value is looked up under a key that varies."""
    return bool((found := _lookup(value)) and found[1][0] not in ("const", "text", "neg"))


def place_of(value: Value) -> Value:
    return ("each", found[0]) if (found := _lookup(value)) else value


def any_entry_for(value: Value) -> Value:
    """Return ("each", table) for a lookup under a key that varies, and any other value as it is."""
    return place_of(value) if is_entry(value) else value


def is_variable(place: Value) -> bool:
    """Return whether a place in a scope is a plain variable, or each of the containers in one."""
    return is_variable(place[1]) if place[0] == "each" else place[:2] == ("attr", SELF)


def variable_of(place: Value) -> str:
    """Return the variable of a scope from which attributes and keys lead to a place, or "" if there is none."""
    match place:
        case ("attr", ("self",), name):
            return str(name)
        case ("attr", holder, _) | ("item", holder, ("text", _)) | ("each", holder):
            return variable_of(holder)
    return ""


def attribute_of(place: Value) -> str:
    """Return the last name on the way to a container that is not SELF."""
    return attribute_of(place[1]) if place[0] in ("each", "item") else str(place[2])


def names_and_keys(code: CodeType) -> set[str]:
    """Return the attributes and the keys that `code` may use."""
    return {*code.co_names, *(value for value in code.co_consts if type(value) is str)}


def may_mention(code: CodeType, place: Value) -> bool:
    if place[0] == "each":
        return may_mention(code, place[1])
    return attribute_of(place) in code.co_names or (place[0] == "item" and place[2][1] in names_and_keys(code))


def may_be(value: Value, place: Value) -> bool:
    """Return whether a value ends in the same attribute or key as a place, or in any key of a table of that name."""
    if place[0] == "item" and (found := _lookup(value)):
        return found[1] == place[2] or (is_entry(value) and found[0][-1] == place[1][-1])
    return value[::2] == place[::2]


def seen_from(flow: Method, place: Value) -> Method:
    """Return `flow` in the terms of a place. What is stored under its key is assigned to it."""
    if place[0] == "item":
        seen = copy(flow)
        seen.effects = [as_assignment(one) if (one.target, one.argument) == place[1:] else one for one in flow.effects]
        return seen
    return _seen_from_each(flow, place) if place[0] == "each" else flow


def _seen_from_each(flow: Method, place: Value) -> Method:
    """Return `flow` with ("each", table) for each lookup in that table.

    Code that uses several keys or a constant one, or goes through the table, may trim one container and fill another.
    Then only its adds are kept.
    """
    effects = [as_assignment(effect) if effect.target == place[1] else effect for effect in flow.effects]
    if any(effect.target == place[1] and effect.name in _GO_THROUGH for effect in effects):
        effects += _adds_to_loop_variables(flow, ("item", place[1], NOTHING))
    own = [effect for effect in effects if place_of(effect.target) == place]
    seen, lookups = copy(flow), {_lookup(effect.target) for effect in own}
    if len(lookups) == 1 and is_entry(own[0].target):
        seen.branches = [one._replace(condition=_renamed(one.condition, lookups)) for one in flow.branches]
    else:
        seen.branches, effects = [], [effect for effect in own if is_add(effect, is_mapping=True)]
    seen.effects = [
        one._replace(target=_renamed(one.target, lookups), argument=_renamed(one.argument, lookups)) for one in effects
    ]
    return seen


def _adds_to_loop_variables(flow: Method, target: Value) -> list[Effect]:
    """Return the adds to variables of unknown origin, as adds to `target`."""
    unknown = {effect.target for effect in flow.effects if (effect.name, effect.argument) == (ASSIGN, UNKNOWN)}
    adds = (effect for effect in flow.effects if is_add(effect, is_mapping=True))
    return [Effect(add.at, target, "append") for add in adds if add.target in unknown]


def _renamed(value: Value, lookups: Container[object]) -> Value:
    if _lookup(value) in lookups:
        return place_of(value)
    return tuple(_renamed(part, lookups) if type(part) is tuple else part for part in value)


def as_assignment(effect: Effect) -> Effect:
    """Return `table[key] = value` as an effect on that entry, and any other effect as it is."""
    if effect.name != "__setitem__":
        return effect
    return Effect(effect.at, ("item", effect.target, effect.argument), ASSIGN, effect.second or UNKNOWN)
