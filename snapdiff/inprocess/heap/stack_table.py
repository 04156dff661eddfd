"""Writes the allocation stacks of a snapshot, and numbers their frames."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping

from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.site_totals import frame_of
from snapdiff.inprocess.interpreter.origins import HOSTS
from snapdiff.package_layout import is_library_support_code
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Frame, Origin

Place = tuple[str, int]  # a file and a line
Traceback = tuple[Place, ...]  # innermost first

_FIXTURES_FILE = os.path.join("_pytest", "fixtures.py")


class StackTable:
    """Numbers stacks from 1 on, in the order in which they are added. Number 0 is the unknown stack."""

    def __init__(self, context: Context) -> None:
        self._origins, self._writer = context.origins, context.recorder.writer
        self._places: Table[Place] = Table()
        self._count = 0
        self._writer.extend("stack_depth", (0,))

    def add(self, traceback: Traceback) -> int:
        """Write a stack, and return its number."""
        # A wrapper that the capture asked a library for stands for the program's memory, not snapdiff's.
        innermost = next((filename for filename, line in traceback if line), "")
        frames = () if is_library_support_code(innermost) else self._without_host(traceback)
        self._writer.extend("stack_depth", (len(frames),))
        self._writer.extend("stack_frame", map(self._places.__getitem__, frames))
        self._count += 1
        return self._count

    def _without_host(self, traceback: Traceback) -> Traceback:
        """Return the traceback without the frames of a tool, such as pytest, that merely runs the program.

        Then only the tool's own allocations carry its frames.
        """
        in_program = False
        for depth, (filename, line) in enumerate(traceback):
            if not line:
                continue
            source = self._origins.of_file(filename)
            if in_program and source.tool in HOSTS:
                # The one frame that tells a fixture's allocations from a test's is kept.
                return traceback[: depth + str.endswith(filename, _FIXTURES_FILE)]
            in_program = in_program or source.origin < Origin.RUNTIME or filename == "<string>"
        return traceback

    def places(self) -> Iterable[Place]:
        return self._places.keys()

    def frames(self, functions: Mapping[Place, str]) -> list[Frame]:
        """Return the table of frames, given the function at each place."""
        return [frame_of(self._origins, *place, functions.get(place, "")) for place in self._places]
