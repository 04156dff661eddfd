"""Reads the stacks that the sampler hands over."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Iterator
from struct import Struct

from snapdiff.inprocess.native.library import core
from snapdiff.storage.schema import PICKLED_CODE

RawFrame = tuple[str, int, str]  # file, line and function

_RECORD = Struct("=IHHHH")  # `FrameRecord` in stacks.h
# libffi makes the calls of ctypes and cffi, and is not their cause.
_CALLS_FOR_OTHERS = "/libffi"


def _text(data: bytes, width: int) -> str:
    if not width:
        return data.decode(sys.getfilesystemencoding(), "replace")
    return data.decode("latin-1") if width == 1 else "".join(map(chr, array("H" if width == 2 else "I", data)))


def _function_name(qualified: str) -> str:
    """Return the name of the function, or of the one around a lambda or a comprehension. A module's code has none."""
    while qualified.endswith(">"):
        qualified = qualified.rpartition(".")[0]
    return qualified


class _Frames(dict[int, RawFrame]):
    def __missing__(self, number: int) -> RawFrame:
        record: bytes = core.sampler_frame(number)
        line, file_bytes, _, file_width, function_width = _RECORD.unpack_from(record)
        names = record[_RECORD.size :]
        file, function = (
            _text(names[:file_bytes], file_width),
            _function_name(_text(names[file_bytes:], function_width)),
        )
        # Generated code has many functions at one line of one "file".
        self[number] = file, line, "" if file.startswith("<") and file != PICKLED_CODE else function
        return self[number]


def exported_stacks(data: bytes) -> Iterator[tuple[int, tuple[RawFrame, ...]]]:
    """Yield the amount and the frames of each stack, innermost first. A shared library is a frame with line 0."""
    values, frames, at = array("Q", data), _Frames(), 0
    while at < len(values):
        end = at + 2 + values[at + 1]
        stack = tuple(map(frames.__getitem__, values[at + 2 : end]))
        yield values[at], stack[not stack[0][1] and _CALLS_FOR_OTHERS in stack[0][0] :]
        at = end
