"""Sizes, bounds and references of the standard library's own types."""

from __future__ import annotations

import ctypes
import sys
from array import array
from collections import deque
from gc import get_referents
from io import StringIO
from itertools import islice
from types import FunctionType
from typing import Any
from weakref import ref

from snapdiff.inprocess.heap.context import Context, Described, Extension, Labelled
from snapdiff.inprocess.heap.frames_and_code import LRU_CACHE
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import WORD
from snapdiff.inprocess.libraries.preallocated import PLACEHOLDERS, record_capacity
from snapdiff.storage.schema import Note, Ref, Trait

_WORTH_A_NOTE_BYTES = 256
_MAY_END_PREALLOCATED = PLACEHOLDERS | {0}  # addresses of a list's last item; 0 is a slot that is still empty
_LONG_LIST = 128
_BYTEARRAY_DATA_WORD = 4
_MAP_DATA_WORD = 2
_MOST_DEAD_CURSORS = 202
_STRING_IO_TEXT_WORDS = (7, 8)  # up to 3.11, the lists in which a StringIO gathers what is written


def buffers(context: Context, _: dict[str, Any]) -> Described:
    """Yield the extensions for str, bytes, bytearray, array, StringIO, memoryview and ctypes objects."""
    recorder, duplicates = context.recorder, context.duplicates
    item_bytes = classes.getter(array, "itemsize")
    owns_memory = classes.getter(ctypes.Array, "_b_needsfree_")
    gathered = recorder.label("", Ref.HIDDEN)

    def growable(obj: Any, allocated: int, used: int, read: Any) -> None:
        duplicates.offer(obj, used, read)
        if allocated - used > _WORTH_A_NOTE_BYTES:
            recorder.note(id(obj), Note.SPARE_BYTES, allocated - used)

    def of_bytearray(obj: Any) -> None:
        growable(obj, bytearray.__alloc__(obj), bytearray.__len__(obj), _copy_bytearray)
        if bytearray.__len__(obj) >= _WORTH_A_NOTE_BYTES:
            context.buffers.own(obj, context.layout.word(id(obj), _BYTEARRAY_DATA_WORD), bytearray.__alloc__(obj))

    def of_array(obj: Any) -> None:
        allocated = array.__sizeof__(obj) - classes.basic_size(type(obj))
        growable(obj, allocated, array.__len__(obj) * item_bytes(obj), array.tobytes)

    def of_bytes(obj: Any) -> None:
        if type(obj) is bytes and len(obj) >= _WORTH_A_NOTE_BYTES:
            duplicates.offer(obj, len(obj), bytes)
            context.buffers.own(obj, id(obj), sys.getsizeof(obj))

    def of_text(obj: Any) -> None:
        if type(obj) is str and len(obj) >= _WORTH_A_NOTE_BYTES:
            duplicates.offer(obj, len(obj), _encode)

    def of_text_buffer(obj: Any) -> None:
        if sys.version_info < (3, 12):
            for word in _STRING_IO_TEXT_WORDS:
                recorder.link(id(obj), context.layout.word(id(obj), word), gathered)

    def text_buffer_bytes(obj: Any) -> int:
        """Return the bytes that a StringIO holds besides its struct.

        Text is kept as written until the first read or seek, and takes 4 bytes a character after that.
        """
        length, allocated = (context.layout.word(id(obj), word) for word in (4, 5))
        return 4 * allocated if allocated >= length else length if sys.version_info >= (3, 12) else 0

    yield bytearray, Extension(inspectors=(of_bytearray,))
    yield array, Extension(inspectors=(of_array,))
    yield bytes, Extension(inspectors=(of_bytes,), least_bytes=_WORTH_A_NOTE_BYTES)
    yield str, Extension(inspectors=(of_text,), least_bytes=_WORTH_A_NOTE_BYTES)
    yield StringIO, Extension(text_buffer_bytes, (of_text_buffer,))
    yield memoryview, Extension(inspectors=(lambda obj: recorder.note(id(obj), Note.VIEW_BYTES, obj.nbytes),))
    yield ctypes.Array.__mro__[1], Extension(lambda obj: ctypes.sizeof(obj) if owns_memory(obj) else 0)


def _encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def _copy_bytearray(obj: Any) -> bytes:
    return bytes(bytearray.copy(obj))


def containers(context: Context, _: dict[str, Any]) -> Described:
    """Yield the extensions for lists, deques, `lru_cache` wrappers and weak references."""
    recorder = context.recorder
    max_length = classes.getter(deque, "maxlen")
    of_target = recorder.label("", Ref.HIDDEN | Ref.LAST_RESORT | Ref.UNCOUNTED)

    def of_list(obj: Any) -> None:
        if (length := list.__len__(obj)) <= _LONG_LIST:
            return
        spare_bytes = list.__sizeof__(obj) - classes.basic_size(type(obj)) - length * WORD
        recorder.note(id(obj), Note.SPARE_BYTES, spare_bytes)
        if context.alone and context.layout.last_item_address(obj) not in _MAY_END_PREALLOCATED:
            return  # listing the items would write to each, and so copy its page in a forked child
        # From the end, and without the empty slots of a list that C code is still building: indexing one crashes.
        items = get_referents(obj)
        if len(items) >= length:
            record_capacity(recorder, obj, islice(reversed(items), length), items[-length])

    def of_deque(obj: Any) -> None:
        if (capacity := max_length(obj)) is not None:
            recorder.bound(id(obj), capacity, deque.__len__(obj))

    def of_lru_cache(obj: Any) -> None:
        info = LRU_CACHE.cache_info(obj)
        if info.maxsize is not None:
            recorder.bound(id(obj), info.maxsize, info.currsize)

    def of_weak_reference(obj: Any) -> None:
        if (target := ref.__call__(obj)) is not None:
            recorder.link(id(target), id(obj), of_target)
        else:
            recorder.note(id(obj), Note.IS_FINISHED, 1)

    yield list, Extension(inspectors=(of_list,), least_bytes=_LONG_LIST * WORD)
    yield deque, Extension(inspectors=(of_deque,))
    yield LRU_CACHE, Extension(inspectors=(of_lru_cache,))
    yield ref, Extension(inspectors=(of_weak_reference,), traits=Trait.WEAK)


def functions(context: Context, _: dict[str, Any]) -> Described:
    """Yield the extension that names a function's defaults, its dict and the values in its closure.

    The garbage collector has listed these references already, so they are marked as uncounted.
    """
    recorder = context.recorder
    defaults, keyword_defaults = (
        recorder.label(f".{name}", Ref.UNCOUNTED) for name in ("__defaults__", "__kwdefaults__")
    )
    own_dict, own_cell = (recorder.label(text, Ref.HIDDEN | Ref.UNCOUNTED) for text in (".__dict__", ""))

    def of_function(function: FunctionType) -> Labelled:
        references: Labelled = []
        if function.__defaults__ is not None:
            references.append((defaults, function.__defaults__))
        if function.__kwdefaults__ is not None:
            references.append((keyword_defaults, function.__kwdefaults__))
        if context.layout.dict_address(function):
            context.frontier.add_namespace(function.__dict__)
            references.append((own_dict, function.__dict__))
        if function.__closure__ is not None:
            recorder.name(id(function), function.__qualname__)
            for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True):
                label = recorder.label(f".<closure {name}>", Ref.UNCOUNTED)
                references += [(own_cell, cell), *((label, content) for content in get_referents(cell))]
        return references

    yield FunctionType, Extension(inspectors=(of_function,))


def threads(_: Context, module: dict[str, Any]) -> Described:
    """Yield the extension that marks a Thread as owning native memory of unknown size."""
    yield module["Thread"], Extension(traits=Trait.OPAQUE)  # its stack


def futures(context: Context, module: dict[str, Any]) -> Described:
    """Yield the extension that notes whether an asyncio task or future is done."""
    is_done = module["Future"].done

    def inspect(future: Any) -> None:
        context.recorder.note(id(future), Note.IS_FINISHED, is_done(future))

    yield module["Future"], Extension(inspectors=(inspect,))


def memory_maps(context: Context, module: dict[str, Any]) -> Described:
    """Yield the extension that counts the length of an mmap as native memory."""
    length = module["mmap"].__len__

    def inspect(obj: Any) -> None:
        address = context.layout.word(id(obj), _MAP_DATA_WORD)
        context.buffers.own(obj, address, length(obj))
        context.buffers.note_untouched(id(obj), address, length(obj))

    yield module["mmap"], Extension(length, (inspect,), space="native")


def sqlite_connections(context: Context, module: dict[str, Any]) -> Described:
    """Yield the extension that bounds a connection's list of cursors, which drops its dead ones now and then."""

    def inspect(connection: Any) -> None:
        for held in get_referents(connection):
            if type(held) is list and all(type(entry) is ref for entry in held):
                alive = sum(entry() is not None for entry in held)
                context.recorder.bound(id(held), alive + _MOST_DEAD_CURSORS, len(held))

    yield module["Connection"], Extension(inspectors=(inspect,), traits=Trait.OPAQUE)


def pattern_cache(context: Context, module: dict[str, Any]) -> Described:
    """Record the capacities of the `re` module's caches, and yield no extension.

    `re` bounds its caches in code, where no container shows it.
    """
    for cache, capacity in (("_cache", "_MAXCACHE"), ("_cache2", "_MAXCACHE2")):
        if cache in module:
            context.recorder.bound(id(module[cache]), module[capacity], len(module[cache]))
    yield from ()
