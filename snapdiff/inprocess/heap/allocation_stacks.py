"""Looks up where each object was allocated."""

from __future__ import annotations

import _tracemalloc
import ctypes
import os
import sys
from array import array
from collections import defaultdict
from collections.abc import Iterable
from io import BytesIO, StringIO
from types import CodeType
from typing import Any

from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.frames_and_code import function_name
from snapdiff.inprocess.heap.type_handlers import header_bytes
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.c_api import python_function
from snapdiff.inprocess.interpreter.origins import HOSTS
from snapdiff.package_layout import is_library_support_code
from snapdiff.storage.interning import Table
from snapdiff.storage.schema import Frame, Origin

Traceback = tuple[tuple[str, int], ...]

_of_object: Any = _tracemalloc._get_object_traceback
_of_block = python_function("_PyTraceMalloc_GetTraceback", ctypes.py_object, ctypes.c_uint, ctypes.c_size_t)
# The word that points to a container's storage. Its stack is the line that made the container grow.
_STORAGE_WORD = {id(list): 3, id(array): 3, id(bytearray): 4, id(dict): 4, id(set): 5, id(BytesIO): 2, id(StringIO): 2}
_GROWN_BYTES = 1024
_FIXTURES_FILE = os.path.join("_pytest", "fixtures.py")


class AllocationStacks:
    """Asks tracemalloc for the allocation stack of each object, and writes each distinct stack once."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._frames: Table[tuple[str, int]] = Table()
        # By hash, since keeping the tracebacks themselves would take kilobytes for each.
        self._numbers = {hash(None): 0}
        context.recorder.writer.extend("stack_depth", (0,))

    def of_batch(self, batch: list[Any], sizes: array[int]) -> list[int]:
        """Return the stack number of each object in a batch of one type, or 0 where the stack is unknown."""
        cls = type(batch[0])
        tracebacks: Iterable[Traceback | None] = map(_of_object, batch)
        if _of_block and sys.version_info[:2] == (3, 11) and classes.flags(cls) & classes.MANAGED_DICT:
            # Python 3.11 forgets the header that such instances have, and so finds no block.
            header = header_bytes(cls)
            tracebacks = (_of_block(0, id(obj) - header) for obj in batch)
        numbers = [self._number(traceback) if traceback else 0 for traceback in tracebacks]
        word = next(filter(None, map(_STORAGE_WORD.get, map(id, classes.mro(cls)))), None)
        if _of_block and word and max(sizes) > _GROWN_BYTES:
            for position, size in enumerate(sizes):
                if size > _GROWN_BYTES and (
                    grown := _of_block(0, self._context.layout.word(id(batch[position]), word))
                ):
                    numbers[position] = self._number(grown)
        return numbers

    def _number(self, traceback: Traceback) -> int:
        key = hash(traceback)
        if key not in self._numbers:
            self._numbers[key] = len(self._numbers)
            # A wrapper that the capture asked a library for stands for the program's memory, not snapdiff's.
            frames = () if is_library_support_code(traceback[0][0]) else self._without_host(traceback)
            writer = self._context.recorder.writer
            writer.extend("stack_depth", (len(frames),))
            writer.extend("stack_frame", map(self._frames.__getitem__, frames))
        return self._numbers[key]

    def _without_host(self, traceback: Traceback) -> Traceback:
        """Return the traceback without the frames of a tool, such as pytest, that merely runs the program.

        Then only the tool's own allocations carry its frames.
        """
        in_program = False
        for depth, (filename, _) in enumerate(traceback):
            source = self._context.origins.of_file(filename)
            if in_program and source.tool in HOSTS:
                # The one frame that tells a fixture's allocations from a test's is kept.
                return traceback[: depth + str.endswith(filename, _FIXTURES_FILE)]
            in_program = in_program or source.origin < Origin.RUNTIME or filename == "<string>"
        return traceback

    def frames(self, codes: Iterable[CodeType]) -> list[Frame]:
        """Return the table of frames.

        tracemalloc keeps no function names, so they come from `codes`, the code objects on the heap.
        """
        lines: defaultdict[str, set[int]] = defaultdict(set)
        for filename, line in self._frames:
            lines[filename].add(line)
        functions = {}
        for code in sorted(codes, key=lambda code: code.co_firstlineno):
            filename, name = str.__str__(code.co_filename), function_name(code)
            if filename in lines and not filename.startswith("<") and not name.endswith(">"):
                own_lines = lines[filename].intersection(line for _, _, line in code.co_lines())
                functions.update({(filename, line): name for line in own_lines if line != code.co_firstlineno})
        frames = []
        for filename, line in self._frames:
            source = self._context.origins.of_file(filename)
            frames.append(
                Frame(source.path, line, functions.get((filename, line), ""), int(source.origin), source.tool)
            )
        return frames
