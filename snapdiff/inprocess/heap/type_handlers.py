"""Works out, once for each type, how to measure and describe its instances."""

from __future__ import annotations

import sys
from array import array
from collections.abc import Callable, Iterator
from types import MethodDescriptorType, ModuleType
from typing import Any

from snapdiff.inprocess.heap.capacities import Capacities
from snapdiff.inprocess.heap.context import Context, Extension, References
from snapdiff.inprocess.heap.dicts import Dicts
from snapdiff.inprocess.heap.frames_and_code import FrameAndCodeReferents
from snapdiff.inprocess.heap.referents import Referents
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import WORD
from snapdiff.inprocess.system.threads import is_from_signal_handler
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
_LARGEST_OBJECT = 1 << 48
_MOST_SCANNED_WORDS = 32
_LOWEST_ADDRESS = 1 << 16
_HAS_GC_HEADER = "free-threading" not in sys.version


def header_bytes(cls: type) -> int:
    """Return the number of bytes that CPython allocates ahead of an instance of `cls`."""
    flags = classes.flags(cls)
    managed = sys.version_info >= (3, 11) and flags & (classes.MANAGED_DICT | classes.MANAGED_WEAKREF)
    return 2 * WORD * (bool(_HAS_GC_HEADER and flags & classes.HAS_GC) + bool(managed))


class TypeHandler:
    """Measures the instances of one type and lists their references, a batch at a time."""

    def __init__(
        self,
        type_number: int,
        measure: Callable[[list[Any]], Iterator[int]],
        list_references: Callable[[list[Any]], References] | None,
        extensions: list[Extension],
        record_bounds: Callable[[list[Any]], None] | None,
    ) -> None:
        self.type_number = type_number
        self._measure, self._list_references, self._record_bounds = measure, list_references, record_bounds
        self._sizers = [extension.size for extension in extensions if extension.size][:1]
        self._inspectors = [inspect for extension in extensions for inspect in extension.inspectors]

    def sizes(self, batch: list[Any]) -> array[int]:
        """Return each object's size in bytes, with the native bytes that an extension knows of."""
        sizes = array("Q", self._measure(batch))
        for extra_bytes in self._sizers:
            for position, obj in enumerate(batch):
                extra = _attempt(extra_bytes, obj)
                if type(extra) is int and 0 < extra < _LARGEST_OBJECT:
                    sizes[position] += extra
        return sizes

    def references(self, batch: list[Any]) -> References:
        if self._list_references is None:
            return References([0] * len(batch), array("I"), [])
        return self._list_references(batch)

    def inspect(self, batch: list[Any]) -> Iterator[tuple[Any, int, Any]]:
        """Let the extensions take their notes, and yield the further (source, label, target) references they know."""
        if self._record_bounds:
            _attempt(self._record_bounds, batch)
        for inspect in self._inspectors:
            for obj in batch:
                for label, target in _attempt(inspect, obj) or ():
                    yield obj, label, target


def _attempt(question: Callable[[Any], Any], obj: object) -> Any:
    try:
        return question(obj)
    except Exception as error:  # a closed, deleted or half-built object must not cost the whole snapshot
        if is_from_signal_handler(error):
            raise
        return None


class TypeHandlers:
    """Builds and caches the `TypeHandler` of each type."""

    def __init__(self, context: Context, extensions: dict[int, Extension]) -> None:
        self._context, self._extensions = context, extensions
        self._dicts, self._frames_and_code = Dicts(context), FrameAndCodeReferents(context)
        self._capacities = Capacities(context, self._dicts)
        self._handlers: dict[int, TypeHandler] = {}

    def of_type(self, cls: type) -> TypeHandler:
        if id(cls) not in self._handlers:
            self._handlers[id(cls)] = self._make(cls)
        return self._handlers[id(cls)]

    def close(self) -> None:
        """Drop the handlers and the descriptors that they hold. Call this before reference counts are read."""
        self._handlers.clear()
        self._capacities.close()

    def _make(self, cls: type) -> TypeHandler:
        extensions = [self._extensions[id(base)] for base in classes.mro(cls) if id(base) in self._extensions]
        info = self._info(cls, extensions)
        overhead = header_bytes(cls)
        lister: Callable[[list[Any]], References] | None = None
        record_bounds = None
        if special := self._frames_and_code.lister(cls):
            lister = lambda batch: References.of(map(special, batch))  # noqa: E731
        elif classes.flags(cls) & classes.HAS_GC:
            referents = Referents(self._context, self._dicts, cls)
            lister = referents.lister()
            overhead += (referents.inline_count + 2) * WORD if referents.inline_count else 0
            record_bounds = self._capacities.recorder_for(cls, referents)
        if any(known.hides_references for known in extensions) or (info.traits & Trait.OPAQUE and not extensions):
            extensions.append(self._pointer_scan(cls))
        number = self._context.recorder.types[info]
        return TypeHandler(number, self._measurer(cls, overhead), lister, extensions, record_bounds)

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
        return self._context.origins.of_module(classes.module_name(cls)).origin == Origin.RUNTIME

    def _measurer(self, cls: type, overhead: int) -> Callable[[list[Any]], Iterator[int]]:
        """Return the function that gives the shallow sizes of a batch of `cls`.

        Only the interpreter's own `__sizeof__` is trusted: another may be the program's code, or count deeply.
        """
        for base in classes.mro(cls):
            size_of = None if classes.full_name(base) in _NEED_INIT else classes.namespace(base).get("__sizeof__")
            if type(size_of) is MethodDescriptorType and self._is_standard(base):
                # For a foreign type of variable size, object.__sizeof__ may read a length that is not there.
                if base is object and not (classes.item_size(cls) and self._is_standard(classes.native_base(cls))):
                    break
                return lambda batch, size_of=size_of: map(overhead.__add__, map(size_of, batch))  # type: ignore[misc]
        fixed = overhead + classes.basic_size(cls)
        return lambda batch: iter([fixed] * len(batch))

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
