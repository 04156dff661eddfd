"""Works out, once for each type, how to measure and describe its instances."""

from __future__ import annotations

import sys
from array import array
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from io import BytesIO, StringIO
from types import MethodDescriptorType, ModuleType
from typing import Any, NamedTuple

from snapdiff.inprocess.heap.attempts import attempt
from snapdiff.inprocess.heap.context import Context, Extension, Labelled, References
from snapdiff.inprocess.heap.dicts import Dicts
from snapdiff.inprocess.heap.frames_and_code import FrameAndCodeReferents
from snapdiff.inprocess.heap.limits.evaluation import Evaluator
from snapdiff.inprocess.heap.limits.finder import LimitFinder
from snapdiff.inprocess.heap.referents import Referents
from snapdiff.inprocess.heap.value_samples import ValueSamples
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import WORD
from snapdiff.storage.schema import Origin, Ref, Trait, TypeInfo

_COMMON = frozenset(
    {"dict", "list", "tuple", "set", "frozenset", "function", "cell", "method", "types.SimpleNamespace"}
    | {f"collections.{name}" for name in ("OrderedDict", "defaultdict", "deque", "Counter")}
)
_PLUMBING = _COMMON | {
    *("str", "bytes", "int", "float", "bool", "complex", "object", "code", "builtin_function_or_method"),
    *("functools.partial", "functools._lru_list_elem", "weakref", "weakref.ReferenceType", "weakref.KeyedRef"),
    *("getset_descriptor", "managedbuffer", "_contextvars.Context"),
}
# Modules of the standard library whose objects wrap those of a C library.
_WRAPPER_MODULES = frozenset(
    ("sqlite3", "zlib", "_zstd", "compression.zstd", "_bz2", "_lzma", "_hashlib", "_ssl", "pyexpat", "_tkinter")
)
_WRAPPER_TYPES = frozenset(("PyCapsule", "_ctypes._Pointer", "xml.etree.ElementTree.XMLParser"))
_NEED_INIT = frozenset(("_struct.Struct",))  # until then, their __sizeof__ crashes or raises
# Windows' pending reads. Each cuts its bytes to length at the end, which fails if the walk refers to them too.
_RESIZE_THEIR_BYTES = frozenset(("_winapi.Overlapped", "_overlapped.Overlapped"))
# The word that points to a container's storage. Its stack is the line that made the container grow.
_STORAGE_WORD = {id(list): 3, id(array): 3, id(bytearray): 4, id(dict): 4, id(set): 5, id(BytesIO): 2, id(StringIO): 2}
_STORAGE_WORD[id(deque)] = 4  # its last block
_BATCH_BYTES = 1 << 20
_LARGEST_OBJECT = 1 << 48
_MOST_SCANNED_WORDS = 32
_LOWEST_ADDRESS = 1 << 16
_HAS_GC_HEADER = "free-threading" not in sys.version


def header_bytes(cls: type) -> int:
    """Return the number of bytes that CPython allocates ahead of an instance of `cls`."""
    flags = classes.flags(cls)
    managed = sys.version_info >= (3, 11) and flags & (classes.MANAGED_DICT | classes.MANAGED_WEAKREF)
    return 2 * WORD * (bool(_HAS_GC_HEADER and flags & classes.HAS_GC) + bool(managed))


class Rows(NamedTuple):
    """Some objects of one type, with their sizes and their references."""

    objects: list[Any]
    sizes: array[int]
    degrees: list[int]
    targets: array[int]
    labels: array[int]


@dataclass
class TypeHandler:
    """Measures the instances of one type and lists their references, a batch at a time."""

    context: Context
    name: str
    type_number: int
    header_bytes: int
    storage_word: int  # the word of an instance that points to its storage, or 0
    fixed_bytes: int = 0
    size_of: Callable[[Any], int] | None = None  # the bytes beyond the fixed ones
    extra_bytes: Callable[[Any], int] | None = None  # the native bytes that an extension knows of
    referents: Referents | None = None
    special_lister: Callable[[Any], Labelled] | None = None
    inspecting: Sequence[Extension] = ()
    record_bounds: Callable[[list[Any]], bool] | None = None

    @property
    def needs_python(self) -> bool:
        return bool(self.extra_bytes or self.special_lister)

    @property
    def least_inspected_bytes(self) -> int:
        """The size below which `inspect` has nothing to say of an instance."""
        sizes = (extension.least_bytes for extension in self.inspecting)
        return 0 if self.record_bounds else min(sizes, default=_LARGEST_OBJECT)

    def sizes(self, batch: list[Any]) -> array[int]:
        """Return each object's size in bytes."""
        if self.size_of:
            sizes = array("Q", map(self.fixed_bytes.__add__, map(self.size_of, batch)))
        else:
            sizes = array("Q", (self.fixed_bytes,)) * len(batch)
        if self.extra_bytes:
            for position, obj in enumerate(batch):
                extra = attempt(self.extra_bytes, obj)
                if type(extra) is int and 0 < extra < _LARGEST_OBJECT:
                    sizes[position] += extra
        return sizes

    def inspect(self, batch: list[Any]) -> bool:
        """Let the extensions record their notes and references. Return whether further instances are worth it."""
        may_have_bounds = self.record_bounds is not None and attempt(self.record_bounds, batch) is not False
        for extension in self.inspecting:
            for inspect in extension.inspectors:
                for obj in batch:
                    for label, target in attempt(inspect, obj) or ():
                        self.context.frontier.add((target,))
                        self.context.recorder.link(id(obj), id(target), label)
        return may_have_bounds or bool(self.inspecting)

    def describe(self, batch: list[Any]) -> Iterator[Rows]:
        """Inspect a batch, queue what it refers to, and yield its rows."""
        sizes = self.sizes(batch)
        self.inspect(batch)
        for part in _by_weight(sizes):
            degrees, labels, targets = self._references(batch[part])
            self.context.frontier.add(targets)
            yield Rows(batch[part], sizes[part], degrees, array("Q", map(id, targets)), labels)

    def _references(self, batch: list[Any]) -> References:
        if self.special_lister:
            return References.of(map(self.special_lister, batch))
        return self.referents.lister()(batch) if self.referents else References([0] * len(batch), array("I"), [])


def _by_weight(sizes: array[int]) -> Iterator[slice]:
    """Split a batch of large containers, whose references would not fit in memory all at once."""
    start = weight = 0
    if sum(sizes) > _BATCH_BYTES:
        for end, size in enumerate(sizes):
            if weight + size > _BATCH_BYTES and end > start:
                yield slice(start, end)
                start, weight = end, 0
            weight += size
    yield slice(start, None)


class TypeHandlers:
    """Builds and caches the `TypeHandler` of each type."""

    def __init__(self, context: Context, extensions: dict[int, Extension], has_values: bool = False) -> None:
        self._context, self._extensions = context, extensions
        self._values = ValueSamples(context) if has_values else None
        self.dicts = Dicts(context)
        self._evaluator = Evaluator(context, self.dicts)
        self._limits = LimitFinder(context, self._evaluator)
        self._frames_and_code = FrameAndCodeReferents(context, self._limits.record_call)
        self._handlers: dict[int, TypeHandler] = {}

    def of_type(self, cls: type) -> TypeHandler:
        if id(cls) not in self._handlers:
            self._handlers[id(cls)] = self._make(cls)
        return self._handlers[id(cls)]

    def finish(self) -> None:
        """Record what is known only once every object has been described."""
        self._limits.finish()

    def close(self) -> None:
        """Drop the handlers and the descriptors that they hold. Call this before reference counts are read."""
        self._handlers.clear()
        self._limits.close()
        if self._values:
            self._values.close()

    def _make(self, cls: type) -> TypeHandler:
        extensions = [self._extensions[id(base)] for base in classes.mro(cls) if id(base) in self._extensions]
        info = self._info(cls, extensions)
        storage_word = next(filter(None, map(_STORAGE_WORD.get, map(id, classes.mro(cls)))), 0)
        number = self._context.recorder.types[info]
        handler = TypeHandler(self._context, info.name, number, header_bytes(cls), storage_word)
        handler.size_of = self._size_method(cls)
        handler.fixed_bytes = handler.header_bytes + (0 if handler.size_of else classes.basic_size(cls))
        handler.extra_bytes = next((extension.size for extension in extensions if extension.size), None)
        handler.special_lister = self._frames_and_code.lister(cls)
        if not handler.special_lister and classes.flags(cls) & classes.HAS_GC and info.name not in _RESIZE_THEIR_BYTES:
            handler.referents = referents = self._evaluator.referents(cls)
            handler.fixed_bytes += (len(referents.inline) + 2) * WORD if referents.inline else 0
            handler.record_bounds = self._limits.recorder_for(cls)
        if any(known.hides_references for known in extensions) or (info.traits & Trait.OPAQUE and not extensions):
            extensions.append(self._pointer_scan(cls))
        extensions += self._values.extensions_for(cls) if self._values else []
        handler.inspecting = [extension for extension in extensions if extension.inspectors]
        return handler

    def _pointer_scan(self, cls: type) -> Extension:
        """Return an extension that records each word of an instance's struct as a possible reference.

        Many extension types do not tell the collector what they hold.
        """
        recorder, word = self._context.recorder, self._context.layout.word
        guess = recorder.label("", Ref.HIDDEN | Ref.LAST_RESORT | Ref.UNCOUNTED)
        words = range(2, min(classes.basic_size(classes.native_base(cls)) // WORD, _MOST_SCANNED_WORDS))

        def scan(obj: Any) -> None:
            for index in words:
                if (address := word(id(obj), index)) > _LOWEST_ADDRESS and address % WORD == 0:
                    recorder.link(id(obj), address, guess)

        return Extension(inspectors=(scan,))

    def _is_standard(self, cls: type) -> bool:
        module = classes.module_name(cls)
        if module == "builtins" and classes.flags(cls) & classes.HEAP_TYPE:  # as Rust's PyO3 leaves it by default
            return False
        return self._context.origins.of_module(module).origin == Origin.RUNTIME

    def _size_method(self, cls: type) -> Callable[[Any], int] | None:
        """Return the method that gives the shallow size of an instance of `cls`, or None if all have the basic size.

        Only the interpreter's own `__sizeof__` is trusted: another may be the program's code, or count deeply.
        """
        for base in classes.mro(cls):
            size_of = None if classes.full_name(base) in _NEED_INIT else classes.namespace(base).get("__sizeof__")
            if type(size_of) is MethodDescriptorType and self._is_standard(base):
                # For a foreign type of variable size, object.__sizeof__ may read a length that is not there.
                if base is object and not (classes.item_size(cls) and self._is_standard(classes.native_base(cls))):
                    break
                return size_of
        return None

    def _info(self, cls: type, extensions: list[Extension]) -> TypeInfo:
        name, base = classes.full_name(cls), classes.native_base(cls)
        source = self._context.origins.of_module(classes.module_name(cls))
        traits = Trait.COLLECTED if classes.flags(cls) & classes.HAS_GC else Trait.NONE
        traits |= (Trait.COMMON if name in _COMMON else 0) | (Trait.PLUMBING if name in _PLUMBING else 0)
        if classes.derives(cls, type) or classes.derives(cls, ModuleType):
            traits |= Trait.IMPORTED | Trait.COMMON
        for extension in extensions:
            traits |= extension.traits
        is_wrapper = classes.module_name(base) in _WRAPPER_MODULES or classes.full_name(base) in _WRAPPER_TYPES
        if not extensions and (is_wrapper or not self._is_standard(base)):
            traits |= Trait.OPAQUE
        bases = tuple(classes.full_name(parent) for parent in classes.mro(cls)[1:-1])
        bases += tuple(extension.family for extension in extensions if extension.family)
        space = extensions[0].space if extensions else "heap"
        return TypeInfo(name, space, int(source.origin), int(traits), bases, source.tool)
