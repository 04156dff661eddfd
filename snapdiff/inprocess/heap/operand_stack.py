"""Works out the height of a running frame's stack of operands, above which lie the addresses of earlier ones."""

from __future__ import annotations

import dis
from itertools import takewhile
from types import CodeType

from snapdiff.inprocess.heap.bytecode import ENDS, JUMPS, LONGEST_SCOPE_BYTES, safe_copy


def waiting_operands(code: CodeType, at: int) -> int:
    """Return how many values lay on the stack when the instruction at `at` began, or 0 if it is too far to read."""
    if at > LONGEST_SCOPE_BYTES:
        return 0
    listing = dis.Bytecode(safe_copy(code))
    heights = {one.target: one.depth + one.lasti + 1 for one in getattr(listing, "exception_entries", ())}
    height = waiting = taken_early = 0
    for one in takewhile(lambda one: one.offset <= at, listing):
        height = heights.get(one.offset, height)
        if one.opcode in JUMPS:
            heights[one.argval] = height + dis.stack_effect(one.opcode, one.arg, jump=True)
        after = max(height + dis.stack_effect(one.opcode, one.arg, jump=False), 0)  # a generator starts with one more
        waiting = height + taken_early
        taken_early = height - after if one.opname == "PRECALL" else 0  # on 3.11 it is said to take the arguments
        height = after * (one.opname not in ENDS)
    return waiting
