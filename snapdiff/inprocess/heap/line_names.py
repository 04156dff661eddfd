"""Lists the globals and attributes that some lines of the user's code use.

A stack has no frame for a compiled function, so this is how a report learns what such a line calls.
"""

from __future__ import annotations

import contextlib
import marshal
import opcode
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from types import CodeType

from snapdiff.storage.schema import Frame

_MOST_NAMES = 16
# The low bit of some arguments is a flag.
_FLAG_BITS = {
    opcode.opmap[name]: int(sys.version_info >= since)
    for name, since in {"LOAD_GLOBAL": (3, 11), "LOAD_ATTR": (3, 12), "LOAD_NAME": (4,), "LOAD_METHOD": (4,)}.items()
    if name in opcode.opmap
}


def _names(code: CodeType, start: int, end: int) -> Iterator[str]:
    instructions, argument = code.co_code[start:end], 0
    for operation, byte in zip(instructions[::2], instructions[1::2], strict=True):
        argument = argument << 8 | byte
        if operation in _FLAG_BITS:
            yield code.co_names[argument >> _FLAG_BITS[operation]]
        if operation != opcode.EXTENDED_ARG:
            argument = 0


def loaded_names(code: CodeType) -> set[str]:
    """Return the globals and attributes that some code reads."""
    return set(_names(code, 0, len(code.co_code)))


def line_names(codes: Iterable[tuple[str, CodeType]], frames: Iterable[Frame]) -> list[tuple[str, int, list[str]]]:
    """Return the file, the line and the names of each of these frames. Each code object comes after its file."""
    wanted: defaultdict[str, set[int]] = defaultdict(set)
    for frame in frames:
        wanted[frame.file].add(frame.line)
    found: defaultdict[tuple[str, int], dict[str, None]] = defaultdict(dict)
    for file, code in codes:
        if ranges := [(start, end, line) for start, end, line in code.co_lines() if line in wanted[file]]:
            with contextlib.suppress(ValueError, IndexError):
                copy = marshal.loads(marshal.dumps(code))  # reading co_code would leave a copy on the original
                for start, end, line in ranges:
                    found[file, line or 0].update(dict.fromkeys(_names(copy, start, end)))
    return [(*place, list(names)[:_MOST_NAMES]) for place, names in found.items() if names]
