"""Reads CPython's own structs, for the names that Python code cannot learn without changing the object.

Reading `obj.__dict__` or `frame.f_locals` allocates, and what it allocates stays. So the collector lists what an object
refers to, and the addresses read here only put names on that list. On an interpreter whose layout is not known,
nothing is read and those references go unnamed.

A pointer is read and followed within one expression without a call, where no other thread can run and free its target.
"""

from __future__ import annotations

import ctypes
import sys
import sysconfig
from collections.abc import Generator
from types import CodeType, FrameType
from typing import Any

from snapdiff.inprocess.interpreter import classes

WORD = ctypes.sizeof(ctypes.c_void_p)
_VERSION = sys.version_info[:2]
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
KNOWN = (3, 10) <= _VERSION <= (3, 15) and WORD == 8 and object.__basicsize__ == 2 * WORD and not IS_FREE_THREADED
_FRAME_DATA_WORD = 3  # PyFrameObject.f_frame, from 3.11
_UNTAG = ~3  # from 3.14, a frame keeps flags in the low bits of its pointers
_DEFINITION_WORD = 5  # of a descriptor: its PyMemberDef or PyMethodDef
_OBJECT_MEMBERS = (6, 16)  # T_OBJECT and T_OBJECT_EX
_NO_ARGUMENTS, _COEXIST = 4, 64  # flags of a method
_OPTIMIZED = 1  # CO_OPTIMIZED: the code is a function, with its variables in slots


def _variable_names(code: CodeType) -> tuple[str, ...]:
    """Return the names of a frame's variables, in the order of its slots."""
    plain, cells = code.co_varnames, code.co_cellvars
    if _VERSION >= (3, 11):
        cells = tuple(name for name in cells if name not in plain)
    return plain + cells + code.co_freevars


def _example_generator(marker: object) -> Generator[object, None, None]:
    yield marker


class _Example:
    """A class whose struct is searched for its qualified name, which the pointer to the shared keys follows."""

    __qualname__ = "an example"  # or else it would be the same string as the plain name


class Layout:
    """Reads words of CPython's structs from memory.

    Make a new one for each capture: it can read any address, so no other heap walker should come across it.
    """

    def __init__(self) -> None:
        # Element i is the word at address (i + 1) * WORD, because ctypes refuses to index a null pointer.
        self._words: Any = ctypes.cast(WORD, ctypes.POINTER(ctypes.c_size_t))
        if KNOWN:
            marker = object()
            self._shared_keys_word = self._find(id(_Example), id(_Example.__qualname__)) + 1
            self._frame_slot = self._find_own_argument(marker)
            generator = _example_generator(marker)
            self._generator_slot = self._find(id(generator), id(marker)) if _VERSION >= (3, 11) else 0

    def _find(self, address: int, wanted: int) -> int:
        return next(index for index in range(200) if self.word(address, index) & _UNTAG == wanted)

    def _find_own_argument(self, marker: object) -> int:
        address = id(sys._getframe())
        data = self.word(address, _FRAME_DATA_WORD) if _VERSION >= (3, 11) else address
        return self._find(data, id(marker)) - 1  # `self` is in the first slot

    def word(self, address: int, index: int) -> int:
        """Return word `index` of the struct at `address`, or 0 if the layout is unknown. The caller keeps it alive."""
        value: int = self._words[address // WORD - 1 + index] if KNOWN else 0
        return value

    def dict_address(self, obj: object) -> int:
        """Return the address of the `__dict__` of `obj`, or 0 if it has none yet."""
        cls = type(obj)
        if classes.has_managed_dict(cls):
            address = self.word(id(obj), -3)
            return 0 if address & 1 else address
        offset = classes.dict_offset(cls)
        if offset < 0:  # counted from the end of an object of variable size
            items = abs(ctypes.c_ssize_t(self.word(id(obj), 2)).value)
            offset += -(-(classes.basic_size(cls) + items * classes.item_size(cls)) // WORD) * WORD
        return self.word(id(obj), offset // WORD) if offset else 0

    def last_item_address(self, items: list[Any]) -> int:
        """Return the address of the last item of a list that is not empty, and that no other thread changes."""
        return self.word(self.word(id(items), 3), list.__len__(items) - 1)

    def member_offset(self, member: object) -> int:
        """Return the offset of the field that a member descriptor reads, or 0 unless that field holds an object."""
        definition = self.word(id(member), _DEFINITION_WORD)
        return self.word(definition, 2) if self.word(definition, 1) & 0xFFFFFFFF in _OBJECT_MEMBERS else 0

    def method_address(self, method: object) -> int:
        """Return the C function behind a method descriptor, or 0 unless it takes no arguments."""
        definition = self.word(id(method), _DEFINITION_WORD)
        return self.word(definition, 1) if self.word(definition, 2) & 0xFFFFFFFF & ~_COEXIST == _NO_ARGUMENTS else 0

    def inline_names(self, cls: type) -> list[str]:
        """Return the attributes that instances of `cls` can hold without a dict, in their stored order."""
        if not KNOWN or not classes.has_managed_dict(cls):
            return []
        if _VERSION >= (3, 13) and not classes.flags(cls) & classes.INLINE_VALUES:
            return []
        keys = self.word(id(cls), self._shared_keys_word) if classes.flags(cls) & classes.HEAP_TYPE else 0
        if not keys:
            return []
        # Shared keys are only ever added to, and live as long as their class.
        index_bytes = 1 << ctypes.c_uint8.from_address(keys + WORD + 1).value
        entries = keys + 4 * WORD + index_bytes
        names: list[Any] = [ctypes.py_object.from_address(entries + 2 * WORD * n) for n in range(self.word(keys, 3))]
        return [name.value for name in names]

    def inline_addresses(self, obj: object, count: int) -> list[int]:
        """Return the addresses of the values that go with `inline_names`; 0 for an attribute that is not set."""
        words, at = self._words, id(obj) // WORD - 1
        found: list[int]
        if _VERSION >= (3, 13):
            first = at + classes.basic_size(type(obj)) // WORD + 1
            capacity, _, _, is_valid = ctypes.string_at(first * WORD, 4)
            found = words[first : first + min(count, capacity)] if is_valid else []
        elif _VERSION == (3, 12):
            found = words[(first := words[at - 3] // WORD) : first + count] if words[at - 3] & 1 else []
        else:
            found = words[(first := words[at - 4] // WORD - 1) : first + count] if words[at - 4] else []
        return found

    def frame_variables(self, frame: FrameType) -> dict[int, str]:
        """Return the names of a frame's variables, by the address of their values."""
        names = _variable_names(frame.f_code)
        return dict(zip(self._frame_slots(frame, 0, len(names)), names, strict=False))

    def frame_temporaries(self, frame: FrameType, count: int) -> list[int]:
        """Return the lowest words of a frame's stack of operands. Its thread may run on, so none may be followed."""
        return self._frame_slots(frame, len(_variable_names(frame.f_code)), min(count, frame.f_code.co_stacksize))

    def _frame_slots(self, frame: FrameType, start: int, count: int) -> list[int]:
        if not KNOWN:
            return []
        words, at, slot = self._words, id(frame) // WORD - 1, self._frame_slot + start
        if _VERSION >= (3, 11):
            found = words[(first := words[at + _FRAME_DATA_WORD] // WORD - 1 + slot) : first + count]
        else:
            found = words[at + slot : at + slot + count]
        return [address & _UNTAG for address in found]

    def generator_variables(self, generator: object, code: CodeType) -> dict[int, str]:
        """Return the names of a generator's or coroutine's variables, by the address of their values.

        From 3.11 it holds its variables itself; before that, its frame does.
        """
        if not KNOWN or _VERSION < (3, 11):
            return {}
        slots = enumerate(_variable_names(code), self._generator_slot)
        return {self.word(id(generator), slot) & _UNTAG: name for slot, name in slots}

    def running_variables(self, frame: FrameType) -> list[tuple[str, object]]:
        """Return the (name, value) pairs of a frame that is on a stack, which from 3.11 gc does not list."""
        if _VERSION < (3, 11) or not frame.f_code.co_flags & _OPTIMIZED:
            return []
        if _VERSION >= (3, 13):  # a view, which changes nothing
            return [(name, value) for name, value in frame.f_locals.items() if type(name) is str]
        if not KNOWN:
            return []
        # Indexing reads where the frame's data is now and takes a reference in one step, so the thread may run on.
        slots = ctypes.POINTER(ctypes.py_object).from_address(id(frame) + _FRAME_DATA_WORD * WORD)
        variables = []
        for slot, name in enumerate(_variable_names(frame.f_code), self._frame_slot):
            try:
                variables.append((name, slots[slot]))
            except ValueError:  # not bound
                continue
        return variables
