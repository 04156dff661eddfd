"""Writes the allocation stacks of a snapshot, and numbers their frames."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.site_totals import frame_of
from snapdiff.inprocess.interpreter.origins import HOSTS, Origins
from snapdiff.inprocess.native.exports import RawFrame
from snapdiff.package_layout import is_library_support_code
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Frame, Origin

Place = tuple[str, int]  # a file and a line
Traceback = tuple[RawFrame, ...]  # innermost first

_FIXTURES_FILE = os.path.join("_pytest", "fixtures.py")


class _IsHost(dict[RawFrame, bool]):
    """Says whether a frame is of a tool that runs the program."""

    def __init__(self, origins: Origins) -> None:
        self._origins = origins

    def __missing__(self, frame: RawFrame) -> bool:
        self[frame] = bool(frame[1]) and self._origins.of_file(frame[0]).tool in HOSTS
        return self[frame]


class _FrameNumbers(dict[RawFrame, int]):
    """Gives the frames at one place the same number, and keeps the first name of a function there."""

    def __init__(self) -> None:
        self.places: Table[Place] = Table()
        self.functions: dict[Place, str] = {}

    def __missing__(self, frame: RawFrame) -> int:
        if frame[2]:
            self.functions.setdefault(frame[:2], frame[2])
        self[frame] = self.places[frame[:2]]
        return self[frame]


class StackTable:
    """Numbers stacks from 1 on, in the order in which they are added. Number 0 is the unknown stack.

    The stacks of a large program have millions of frames, so Python code runs only for each distinct one.
    """

    def __init__(self, context: Context) -> None:
        self._origins, self._writer = context.origins, context.recorder.writer
        self._numbers, self._is_host = _FrameNumbers(), _IsHost(context.origins)
        self._count = 0
        self._writer.extend("stack_depth", (0,))

    def add(self, traceback: Traceback) -> int:
        """Write a stack, and return its number."""
        # A wrapper that the capture asked a library for stands for the program's memory, not snapdiff's.
        innermost = next((frame[0] for frame in traceback if frame[1]), "")
        frames = () if is_library_support_code(innermost) else self._without_host(traceback)
        self._writer.extend("stack_depth", (len(frames),))
        self._writer.extend("stack_frame", map(self._numbers.__getitem__, frames))
        self._count += 1
        return self._count

    def _without_host(self, traceback: Traceback) -> Traceback:
        """Return the traceback without the frames of a tool, such as pytest, that merely runs the program.

        Then only the tool's own allocations carry its frames.
        """
        if not any(map(self._is_host.__getitem__, traceback)):
            return traceback
        in_program = False
        for depth, frame in enumerate(traceback):
            filename, line, _ = frame
            if in_program and self._is_host[frame]:
                # The one frame that tells a fixture's allocations from a test's is kept.
                return traceback[: depth + str.endswith(filename, _FIXTURES_FILE)]
            if line and (self._origins.of_file(filename).origin < Origin.RUNTIME or filename == "<string>"):
                in_program = True
        return traceback

    def places(self) -> Iterable[Place]:
        return self._numbers.places.keys()

    def frames(self, functions: Mapping[Place, str] | None = None) -> list[Frame]:
        """Return the table of frames, given the function at each place if the stacks did not name it."""
        functions = functions or self._numbers.functions
        return [frame_of(self._origins, *place, functions.get(place, "")) for place in self.places()]
