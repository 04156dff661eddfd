"""Asks tracemalloc where each object was allocated."""

from __future__ import annotations

import _tracemalloc
import ctypes
import sys
from collections import defaultdict
from types import CodeType
from typing import Any

from snapdiff.inprocess.heap.context import Context
from snapdiff.inprocess.heap.frames_and_code import function_name
from snapdiff.inprocess.heap.stack_table import Place, StackTable
from snapdiff.inprocess.heap.type_handlers import TypeHandler
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.c_api import python_function
from snapdiff.storage.schema import Frame, Note

_of_object: Any = _tracemalloc._get_object_traceback
_of_block = python_function("_PyTraceMalloc_GetTraceback", ctypes.py_object, ctypes.c_uint, ctypes.c_size_t)
_SMALL_BYTES = 240  # up to this size, a dict has the table that it began with
_GROWN_BYTES = 1024  # below this size, a container's storage was most likely made along with it


class TracedStacks:
    """Writes the stack of each object, and each distinct stack once."""

    def __init__(self, context: Context) -> None:
        self._context, self._table = context, StackTable(context)
        # By hash, since keeping the tracebacks themselves would take kilobytes for each.
        self._numbers: dict[int, int] = {}
        self._codes: list[CodeType] = []

    def record(self, batch: list[Any], handler: TypeHandler) -> None:
        """Write the stack number of each object in a batch of one type, or 0 where the stack is unknown."""
        cls = type(batch[0])
        if cls is CodeType:
            self._codes += batch
        if _of_block and sys.version_info[:2] == (3, 11) and classes.flags(cls) & classes.MANAGED_DICT:
            # Python 3.11 forgets the header that such instances have, and so finds no block.
            numbers = [self._number(_of_block(0, id(obj) - handler.header_bytes)) for obj in batch]
        else:
            numbers = list(map(self._number, map(_of_object, batch)))
        if _of_block and handler.storage_word:
            for position, size in enumerate(handler.sizes(batch)):
                if size > _SMALL_BYTES:
                    address = id(batch[position])
                    number = self._number(_of_block(0, self._context.layout.word(address, handler.storage_word)))
                    if number and (size > _GROWN_BYTES or number != numbers[position]):
                        self._context.recorder.note(address, Note.STORAGE_STACK, number)
                    if number and size > _GROWN_BYTES:
                        numbers[position] = number
        self._context.recorder.writer.extend("object_stack", numbers)

    def _number(self, traceback: tuple[Place, ...] | None) -> int:
        if not traceback:
            return 0
        if (key := hash(traceback)) not in self._numbers:
            self._numbers[key] = self._table.add(tuple((*place, "") for place in traceback))
        return self._numbers[key]

    def frames(self) -> list[Frame]:
        """Return the table of frames. tracemalloc keeps no function names, so they come from the code on the heap."""
        lines: defaultdict[str, set[int]] = defaultdict(set)
        for filename, line in self._table.places():
            lines[filename].add(line)
        functions = {}
        for code in sorted(self._codes, key=lambda code: code.co_firstlineno):
            filename, name = str.__str__(code.co_filename), function_name(code)
            if filename in lines and not filename.startswith("<") and not name.endswith(">"):
                own_lines = lines[filename].intersection(line for _, _, line in code.co_lines())
                functions.update({(filename, line): name for line in own_lines if line != code.co_firstlineno})
        self._codes.clear()
        return self._table.frames(functions)
