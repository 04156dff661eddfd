"""Tells the C library how to describe the instances of one type."""

from __future__ import annotations

from collections import deque
from enum import IntEnum
from itertools import chain
from typing import NamedTuple

from snapdiff.inprocess.heap.referents import Style
from snapdiff.inprocess.heap.type_handlers import TypeHandler
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import Layout
from snapdiff.inprocess.native.library import words


class Kind(IntEnum):
    """How to list an instance's references. `Kind` in native/walk.h has the same values."""

    NO_REFERENCES = 0
    ALL_ALIKE = 1
    SET = 2
    NAMED = 3
    DICT = 4
    IN_PYTHON = 5


class Plan(NamedTuple):
    """The fixed part of `Plan` in native/walk.h."""

    kind: Kind
    type_number: int
    fixed_bytes: int
    size_of: int  # the address of a `__sizeof__` whose result is added, or 0
    header_bytes: int
    storage_word: int
    has_blocks: bool  # it is a deque
    least_inspected_bytes: int  # an instance of this size is shown to Python
    unnamed_label: int = 0
    has_entries: bool = False  # it is a dict
    dict_offset: int = 0
    has_managed_dict: bool = False
    member_count: int = 0
    inline_count: int = 0
    field_count: int = 0


_KINDS = {Style.DICT: Kind.DICT, Style.ALL_ALIKE: Kind.ALL_ALIKE, Style.SET: Kind.SET, Style.NAMED: Kind.NAMED}


def plan_for(cls: type, handler: TypeHandler, layout: Layout) -> bytes:
    """Return the plan for a type, as a C struct."""
    size_of = layout.method_address(handler.size_of) if handler.size_of else 0
    plan = Plan(
        Kind.NO_REFERENCES,
        handler.type_number,
        handler.fixed_bytes,
        size_of,
        handler.header_bytes,
        handler.storage_word,
        classes.derives(cls, deque),
        handler.least_inspected_bytes,
    )
    referents, in_python = handler.referents, words(*plan._replace(kind=Kind.IN_PYTHON))
    if handler.needs_python or (handler.size_of and not size_of):
        return in_python
    if referents is None:
        return words(*plan)
    members = referents.member_offsets()
    has_managed_dict = classes.has_managed_dict(cls)
    if members is None or (classes.dict_offset(cls) < 0 and not has_managed_dict):
        return in_python
    plan = plan._replace(
        kind=_KINDS[referents.style],
        unnamed_label=referents.unnamed,
        has_entries=classes.derives(cls, dict),
        dict_offset=classes.dict_offset(cls),
        has_managed_dict=has_managed_dict,
        member_count=len(members),
        inline_count=len(referents.inline),
        field_count=len(referents.fields),
    )
    return words(*plan, *chain.from_iterable(members), *referents.inline, *referents.fields)
