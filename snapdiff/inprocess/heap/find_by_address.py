"""Finds the live objects that an earlier snapshot recorded, by their addresses.

An address is never dereferenced, since its object may be gone.
"""

from __future__ import annotations

import gc
import sys
from types import FrameType
from typing import Any

from snapdiff.inprocess.heap.roots import stack_of
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import Layout
from snapdiff.inprocess.system.threads import current_frames


def _held_by(obj: Any, layout: Layout) -> list[Any]:
    if type(obj) is FrameType:
        return [*gc.get_referents(obj), *(value for _, value in layout.running_variables(obj))]
    return [*gc.get_referents(obj), *(dict.keys(obj) if classes.derives(type(obj), dict) else ())]


def find_by_address(wanted: dict[int, str], holders: set[int]) -> list[Any]:
    """Return the live objects that have the addresses and type names in `wanted`.

    Objects that gc does not list are looked for inside the objects at the addresses in `holders`.
    """
    layout = Layout()
    frames = [frame for innermost in current_frames().values() for frame in stack_of(innermost)]
    waiting = [
        *gc.get_objects(),
        *sys.modules.values(),
        *(value for frame in frames for value in _held_by(frame, layout)),
    ]
    unseen, found = holders | wanted.keys(), {}
    while waiting:
        reached = {id(obj): obj for obj in waiting if id(obj) in unseen}
        unseen -= reached.keys()
        found.update({key: obj for key, obj in reached.items() if wanted.get(key) == classes.full_name(type(obj))})
        waiting = [held for obj in reached.values() if type(obj) is not FrameType for held in _held_by(obj, layout)]
    return [found[address] for address in wanted if address in found]
