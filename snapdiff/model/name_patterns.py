"""Patterns in a user's own names that suggest a role, such as a queue or a list of callbacks.

A name is no evidence: it only chooses among wordings that the graph shows to be true. A redacted name ends in the
letters of the roles that the real name had, so that it gets the same finding and gives away no more than that.
"""

from __future__ import annotations

import re

TOKEN = r"x_[0-9a-f]{12}"
CLONE_MARKS = ("(Instance)", "(Clone)", " Instance")  # what Unity appends to the name of a copy
UNKNOWN_COLLECTION = "a Map or Set"  # begins the root of entries whose collection the file does not show
NO_HOLDER = "no holder"  # begins the root of engine objects that nothing refers to


class Role:
    def __init__(self, letter: str, words: str, ending: str = "") -> None:
        self.letter = letter
        self._search = re.compile(rf"(?:{words}|{TOKEN}_[A-Z]*{letter}[A-Z]*){ending}").search

    def fits(self, name: str) -> bool:
        return bool(self._search(name))


ASSET = Role("A", r"(Material|Texture|Mesh|Geometry|Shader|Surface|Image|Font)(2D|3D|File)?", r"\Z")
THREE_ASSET = Role("T", r"Material|Texture|Geometry", r"\Z")
CALLBACKS = Role("C", r"(?i:listener|subscri|observer|callback|handler|hook|receiver|slot|watcher)")
EVENTS = Role("E", r"(?i:listener|subscri|observer|callback|handler|_events)")
QUEUE = Role("Q", r"(?i:queue)")
ENDS_IN_QUEUE = Role("Q", r"(?i:queue)", r"\Z")
ROLES = (ASSET, THREE_ASSET, CALLBACKS, EVENTS, QUEUE)
