"""Validates a pickle before Python unpickles it.

The unpickler allocates whatever a length or a memo index asks for, and hashing a tuple recurses through all that it
holds, without a limit. So lengths are checked, and the stack is followed to learn how deep and how large tuples get.
"""

from __future__ import annotations

import functools
import pickletools

import numpy as np

from snapdiff.graph.jit import lean_kernel
from snapdiff.model.arrays import Ints
from snapdiff.readers.common.limits import TUPLE_DEPTH, TUPLE_ITEMS, OverLimit
from snapdiff.readers.common.reader import CutOff, require

_WHOLE, _CUT_OFF, _MALFORMED, _TOO_NESTED = range(4)
_NO_OPCODE, _LINE, _COUNTED, _FIXED = range(4)
_OTHER, _TUPLE, _MARK, _PUT, _MEMOIZE, _GET, _STOP, _FRAME = range(8)
_ROLES = {"MARK": _MARK, "MEMOIZE": _MEMOIZE, "STOP": _STOP, "FRAME": _FRAME, "FROZENSET": _TUPLE}
_ROLES |= dict.fromkeys(("TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"), _TUPLE)
_ROLES |= {prefix + name: role for prefix in ("", "BIN", "LONG_BIN") for name, role in (("PUT", _PUT), ("GET", _GET))}
# An entry of the stack is its items times _DEPTHS, plus its depth; or _A_MARK.
_DEPTHS, _A_MARK = 128, -1


def check_pickle(data: Ints) -> None:
    """Raise an error if a pickle is cut off, is malformed, or has tuples over the limits."""
    # Only the pages that are used get any memory.
    outcome = _check(data, _opcode_table(), *(np.zeros(len(data) + 2, np.int32) for _ in range(2)))
    if outcome == _CUT_OFF:
        raise CutOff("its pickle has no end")
    if outcome == _TOO_NESTED:
        raise OverLimit(
            f"has tuples nested over {TUPLE_DEPTH} deep or with over {TUPLE_ITEMS:,} items, which is the limit. "
            "Save the snapshot itself, with nothing else in it."
        )
    require(outcome == _WHOLE, "its pickle is malformed")


@functools.cache
def _opcode_table() -> Ints:
    """Return a row for each opcode: how its argument ends, its size, its role, and what it pops and pushes."""
    counted = {-2: 1, -3: 4, -4: 4, -5: 8}
    table = np.zeros((256, 6), np.int64)
    for opcode in pickletools.opcodes:
        size, lines = opcode.arg.n if opcode.arg else 0, 2 if opcode.name in ("GLOBAL", "INST") else 1
        argument = (_FIXED, size) if size >= 0 else (_LINE, lines) if size == -1 else (_COUNTED, counted[size])
        to_mark = pickletools.markobject in opcode.stack_before
        taken = len(opcode.stack_before) - 2 * to_mark
        table[ord(opcode.code)] = *argument, _ROLES.get(opcode.name, _OTHER), to_mark, taken, len(opcode.stack_after)
    return table


@lean_kernel
def _check(data: Ints, table: Ints, stack: Ints, memo: Ints) -> int:
    at = top = memoized = 0
    while at < len(data):
        opcode, number = data[at], 0
        form, size, role = table[opcode, 0], table[opcode, 1], table[opcode, 2]
        at += 1
        if role == _STOP or form == _NO_OPCODE:
            return _WHOLE if role == _STOP else _MALFORMED
        if form == _LINE:
            while size and at < len(data):
                size -= data[at] == 10
                number = min(10 * number + data[at] - 48, 1 << 40) if 48 <= data[at] <= 57 else number
                at += 1
        elif at + size <= len(data):
            for place in range(size):
                number |= data[at + place] * (1 << (8 * place))
        at += size
        if form == _COUNTED:
            at += number if 0 <= number <= len(data) else len(data)

        if role == _FRAME and not 0 <= number <= len(data) - at:
            return _CUT_OFF
        if role in (_PUT, _MEMOIZE, _GET):
            number = memoized if role == _MEMOIZE else number
            if number > len(data) or (role != _GET and not top):
                return _MALFORMED
            if role == _GET:
                stack[top] = memo[number]
                top += 1
            else:
                memoized += not memo[number]
                memo[number] = stack[top - 1]
            continue
        bottom = top
        if table[opcode, 3]:
            while bottom and stack[bottom - 1] != _A_MARK:
                bottom -= 1
            bottom -= 1
        bottom -= table[opcode, 4]
        if bottom < 0:
            return _MALFORMED
        # Any other operation may hand its first operand on as it is.
        result = _A_MARK if role == _MARK else max(stack[bottom], _DEPTHS) if bottom < top else _DEPTHS
        if role == _TUPLE:
            items = depth = 1
            for place in range(bottom, top):
                if stack[place] != _A_MARK:
                    items, depth = items + stack[place] // _DEPTHS, max(depth, stack[place] % _DEPTHS + 1)
            if items > TUPLE_ITEMS or depth > TUPLE_DEPTH:
                return _TOO_NESTED
            result = items * _DEPTHS + depth
        top = bottom + table[opcode, 5]
        for place in range(bottom, top):
            stack[place] = result
    return _CUT_OFF
