"""Reads a field of a torch object at a moment when no other thread is freeing what it holds.

torch lets go of the GIL halfway through freeing a gradient, a node or a saved tensor, while the field still points to
it. A read at that moment gives an object that is already gone, and the program crashes.
"""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from itertools import chain, count, starmap
from opcode import opmap
from operator import attrgetter, eq
from time import monotonic
from types import FrameType
from typing import Any

from snapdiff.inprocess.heap.roots import stack_of
from snapdiff.inprocess.interpreter.origins import loaded_module
from snapdiff.inprocess.system.pause import resume_other_threads
from snapdiff.inprocess.system.threads import is_only_thread, read_frames
from snapdiff.storage.original_os import get_ident, sleep

Position = tuple[FrameType, int]  # a frame, and the offset of its instruction
Reading = Callable[[Iterator[Any]], Iterator[Any]]  # made only of built-in iterators, so that it runs no bytecode

_TIMEOUT_S, _POLL_S = 2.0, 0.001  # the timeout is for each instance, over a whole capture
_ASSIGNMENTS = (bytes([opmap["STORE_ATTR"]]), bytes([opmap["DELETE_ATTR"]]))
_PREFIX = bytes([opmap["EXTENDED_ARG"]])
_offset_of = attrgetter("f_lasti")


def runs_backward(stack: list[Position]) -> bool:
    """Return whether a thread's stack is in a backward pass, which frees saved tensors."""
    autograd = loaded_module("torch.autograd")
    return any(frame.f_globals is autograd or "run_backward" in frame.f_code.co_names for frame, _ in stack)


def clears_field(stack: list[Position]) -> bool:
    """Return whether a thread's stack may be freeing a gradient or an autograd node.

    `tensor.grad = None`, as in zero_grad(), frees a gradient, and `tensor.detach_()` frees a node.
    """
    for frame, offset in stack:
        code = frame.f_code
        names_it = "grad" in code.co_names or "_grad" in code.co_names
        if names_it and code.co_code[offset::2].lstrip(_PREFIX).startswith(_ASSIGNMENTS):
            return True
    return any(
        "detach_" in code.co_names
        or ("setattr" in code.co_names and any(type(value) is str and value == "grad" for value in code.co_consts))
        for code in (frame.f_code for frame, _ in stack[-1:])
    )


class SafeReader:
    """Reads a field only while `is_busy` is false for the stack of every other thread."""

    def __init__(self, is_busy: Callable[[list[Position]], bool], alone: bool) -> None:
        # In a forked child the other threads stand still, perhaps halfway through freeing, and waiting cannot help.
        self._is_busy, self._alone, self._timeout_s = is_busy, alone and is_only_thread(), 0 if alone else _TIMEOUT_S
        # Where the other threads were when none of them was busy.
        self._frames: dict[int, FrameType] = {}
        self._offsets: list[int] = []

    def read(self, reading: Reading, subject: object) -> list[Any]:
        """Apply `reading` to `subject` at a safe moment. Return an empty list if other threads stay busy too long."""
        if self._alone:
            return list(reading(iter([subject])))
        for attempt in count():
            began_at = monotonic()
            with contextlib.suppress(KeyError):
                if not attempt or self._find_safe_moment():
                    # No bytecode runs within list(), so no thread can move between the check and the reading.
                    return list(reading(map({True: subject}.__getitem__, self._is_unchanged())))
            if attempt:
                if self._timeout_s <= 0:
                    break
                resume_other_threads()  # a busy one may be waiting for this walk
                sleep(_POLL_S)
                self._timeout_s -= monotonic() - began_at
        return []

    def _is_unchanged(self) -> Iterator[bool]:
        """Yield once, without running bytecode, whether the other threads are still where they were last seen."""
        now = map(dict.items, starmap(read_frames, [()]))
        differences = map(len, map(self._frames.items().__xor__, now))  # this thread is the one that may differ
        offsets = map(_offset_of, self._frames.values())
        return map(all, [chain(map(eq, differences, [1]), map(eq, offsets, self._offsets))])

    def _find_safe_moment(self) -> bool:
        """Return whether no other thread is busy, and if so remember where each one is."""
        frames = {thread: frame for thread, frame in read_frames().items() if thread != get_ident()}
        offsets = list(map(_offset_of, frames.values()))
        for frame, offset in zip(frames.values(), offsets, strict=True):
            if self._is_busy([*((caller, caller.f_lasti) for caller in stack_of(frame.f_back)), (frame, offset)]):
                return False
        self._frames, self._offsets = frames, offsets
        return True
