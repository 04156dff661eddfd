"""The stacks of a CUDA snapshot, which mix Python with C++ and are shared between many events."""

from __future__ import annotations

import re
from typing import Any

from snapdiff.model.stacks import site_of
from snapdiff.readers.common.limits import NAME_LENGTH
from snapdiff.readers.common.python_frames import place_of
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Frame, Origin

Stack = tuple[Frame, ...]

UNKNOWN = 0
_OPERATOR = re.compile(r"\w+Backward\d*|at::(?:native|_ops)::\w+").search
# Below these, a stack repeats for every layer or parameter, and not for every step.
_INNER_LOOPS = ("torch/nn/", "torch/optim/", "torch/autograd/")


class StackTable:
    """Numbers the distinct stacks of a CUDA snapshot."""

    def __init__(self) -> None:
        self._numbers: Table[Stack] = Table({(Frame("no stack was recorded", 0, "unknown", Origin.RUNTIME),): UNKNOWN})
        self._stacks = list(self._numbers)
        # By address, which holds while the pickle's objects are alive.
        self._of_list: dict[int, int] = {}
        self._of_frame: dict[int, tuple[Frame, bool] | None] = {}

    def __getitem__(self, number: int) -> Stack:
        """Return a stack's frames, innermost first."""
        return self._stacks[number]

    def number(self, frames: Any) -> int:
        """Return the number of the stack for a list of frames from the pickle."""
        if not frames:
            return UNKNOWN
        if id(frames) not in self._of_list:
            known = list(filter(None, map(self._frame, frames)))
            python = tuple(frame for frame, is_python in known if is_python)
            # The backward pass runs on a thread of its own, with no Python frame.
            operators = sorted((frame for frame, _ in known), key=lambda frame: "Backward" not in frame.function)
            stack = python or tuple(operators[:1]) or (Frame("C++", 0, "unknown", Origin.RUNTIME),)
            self._of_list[id(frames)] = self._numbers[stack]
            if len(self._numbers) > len(self._stacks):
                self._stacks.append(stack)
        return self._of_list[id(frames)]

    def site(self, number: int) -> Frame:
        return site_of(self[number])

    def place_in_loop(self, number: int) -> Stack:
        """Return the frames outside any call of a model or an optimizer. Empty if there is no Python frame."""
        outer: list[Frame] = []
        for frame in reversed(self[number]):
            if not frame.line or frame.file.startswith(_INNER_LOOPS) or frame.function == "forward":
                break
            outer.append(frame)
        return tuple(outer)

    def _frame(self, frame: Any) -> tuple[Frame, bool] | None:
        if id(frame) not in self._of_frame:
            filename, name = str.__str__(frame["filename"])[-NAME_LENGTH:], str.__str__(frame["name"])[:NAME_LENGTH]
            found = None
            if filename.endswith(".py") or filename.startswith("<"):
                path, origin = place_of(filename)
                origin = Origin.RUNTIME if path.startswith("torch/") else origin
                found = Frame(path, int(frame["line"]), "" if name == "<module>" else name, int(origin)), True
            elif operator := _OPERATOR(name):
                found = Frame("C++", 0, operator[0], Origin.RUNTIME), False
            self._of_frame[id(frame)] = found
        return self._of_frame[id(frame)]
