"""Finds the objects of an earlier snapshot again. An address is never followed blindly, as its object may be gone."""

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


def find_again(wanted: dict[int, str], holders: set[int]) -> list[Any]:
    """The living objects with these addresses and types. Those that gc does not list are sought in `holders`."""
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
