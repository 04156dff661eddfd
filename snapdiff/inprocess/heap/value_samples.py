"""Records a few keys and plain values of each container, if the user asked for them.

Only the methods of built-in types are called, so none of the program's code runs, even for a subclass.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from gc import get_referents
from itertools import chain, islice
from types import FunctionType, ModuleType, NoneType
from typing import Any

from snapdiff.inprocess.heap.context import Context, Extension
from snapdiff.inprocess.interpreter import classes
from snapdiff.inprocess.interpreter.object_layout import IS_FREE_THREADED, KNOWN
from snapdiff.storage.samples import LONGEST_SAMPLE, SAMPLES_PER_CONTAINER, sample_text
from snapdiff.storage.schema import Note

_LARGE = 16  # entries
_MOST_CONTAINERS = 50_000  # of the small ones, and of each doubling of the length above them
_MOST_FIELDS = 8
_DEPTH = 3  # an entry, its attributes' dict, and what that holds
_START = slice(LONGEST_SAMPLE + 1)
_LONGEST_INT_BITS = 3 * LONGEST_SAMPLE
_PLAIN: dict[int, Callable[[Any], str]] = {
    id(str): lambda text: sample_text(str.__getitem__(text, _START)),
    id(bytes): lambda data: sample_text(bytes.__getitem__(data, _START)),
    id(bool): bool.__repr__,
    id(int): lambda number: int.__repr__(number) if int.bit_length(number) <= _LONGEST_INT_BITS else "...",
    id(float): float.__repr__,
    id(complex): complex.__repr__,
    id(NoneType): repr,
}
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_NO_DATA = (type, ModuleType, FunctionType)


def _base_among(cls: type, bases: Iterable[type]) -> Any:
    return next((base for base in bases if classes.derives(cls, base)), None)


class ValueSamples:
    """Samples the newest entries of the containers that a walk meets."""

    def __init__(self, context: Context) -> None:
        self._context, self._recorder = context, context.recorder
        # Each is kept until the walk ends, so that its address cannot become that of another object.
        self._sampled: dict[int, object] = {}
        self._counts = [0] * 64
        self._kinds: dict[int, tuple[type, Callable[[Any], str] | None, Any]] = {}

    def extensions_for(self, cls: type) -> list[Extension]:
        """Return the extension that samples the instances of `cls`, if it is a container."""
        if (base := _base_among(cls, _CONTAINERS)) is None:
            return []
        # Small tuples are mostly the constants of code. They are sampled as the entries of other containers.
        least = _LARGE if base is tuple else 1

        def inspect(obj: Any) -> None:
            length = base.__len__(obj)
            size_class = (length // _LARGE).bit_length()
            if length < least or self._counts[size_class] >= _MOST_CONTAINERS:
                return
            if not self._context.frontier.is_namespace(id(obj)):
                self._counts[size_class] += 1
                for entry in self._entries(obj, base, SAMPLES_PER_CONTAINER):
                    self._sample(entry, _DEPTH if size_class else 1)

        return [Extension(inspectors=(inspect,), least_bytes=8 * least)]

    def close(self) -> None:
        """Let go of the sampled objects. Call this before reference counts are read."""
        self._sampled.clear()
        self._kinds.clear()

    def _entries(self, obj: Any, base: Any, most: int) -> list[Any]:
        """Return the last entries, or any of a set."""
        if base is dict:
            # Unlike the other iterators, this one may not notice that another thread has rebuilt the dict. So one C
            # call both makes and reads it.
            items = [list(dict.items(obj)) if IS_FREE_THREADED else dict.items(obj)]
            return list(chain.from_iterable(islice(chain.from_iterable(map(reversed, items)), most)))
        if base is deque:
            return list(islice(deque.__reversed__(obj), most))
        if base in (set, frozenset):
            return list(islice(base.__iter__(obj), most))
        # C code may still be filling it, and indexing an empty slot crashes. Listing all items avoids that, but writes
        # to each, and so copies its page in a forked child.
        if base is list and KNOWN and self._context.alone:
            word, length = self._context.layout.word, list.__len__(obj)
            places = range(max(length - most, 0), length)
            return [list.__getitem__(obj, place) for place in places if word(word(id(obj), 3), place)]
        items = get_referents(obj)  # from the end, after the attributes of a subclass
        return items[max(len(items) - base.__len__(obj), 0) :][:most]

    def _sample(self, obj: Any, depth: int) -> None:
        """Record a plain value. Any other entry gets an empty text, and the plain values that it holds get theirs."""
        cls = type(obj)
        if id(cls) not in self._kinds:
            write = next(filter(None, map(_PLAIN.get, map(id, classes.mro(cls)))), None)
            self._kinds[id(cls)] = cls, write, _base_among(cls, (*_CONTAINERS, *_NO_DATA))
        _, write, base = self._kinds[id(cls)]
        has_fields = not write and depth > 1 and base not in _NO_DATA
        if (write or (has_fields and depth == _DEPTH)) and id(obj) not in self._sampled:
            self._sampled[id(obj)] = obj
            self._recorder.note(id(obj), Note.VALUE, self._recorder.values[write(obj) if write else ""])
        if has_fields:
            parts = self._entries(obj, base, _MOST_FIELDS) if base else get_referents(obj)[:_MOST_FIELDS]
            for part in parts:
                self._sample(part, depth - 1)
