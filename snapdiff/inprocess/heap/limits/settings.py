"""Finds the numbers that limits are made from, in the objects where programs keep their settings.

A limit is a symbolic value of `bytecode`, with two more forms:

    ("module", Globals)  ("default", attribute or item, value if that is missing)
"""

from __future__ import annotations

from typing import Any

from snapdiff.inprocess.heap.bytecode import NOTHING, SELF, Value


class Globals:
    """The global variables of a function, in a form that can be a part of a symbolic value."""

    def __init__(self, variables: dict[str, Any]) -> None:
        self.variables = variables


def as_setting(value: Value) -> Value:
    """Return a limit without the calls that only look a number up, or choose between two."""
    match tuple(as_setting(part) if type(part) is tuple else part for part in value):
        case ("call", ("attr", table, "get"), ("text", _) as key, *default):
            return "default", ("item", table, key), *(default or [NOTHING])
        case ("call", ("global", "getattr"), holder, ("text", name), *default):
            return "default", ("attr", holder, name), *(default or [NOTHING])
        case ("call", ("global", "min" | "max" as name), first, second):
            return "op", name, first, second
        case ("call", ("global", "type"), ("self",)):
            return "attr", SELF, "__class__"
        case plain:
            return plain
