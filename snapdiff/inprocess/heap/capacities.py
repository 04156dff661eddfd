"""Finds the bound that a hand-written buffer, cache or queue declares for its containers."""

from __future__ import annotations

import re
from collections import deque
from typing import Any

from snapdiff.inprocess.heap.context import Context, Extension
from snapdiff.inprocess.heap.referents import Referents
from snapdiff.inprocess.interpreter import classes
from snapdiff.storage.schema import TypeInfo

# Both the class and the attribute must say so: a connection's `max_size` is no promise about its backlog.
_BOUNDED_CLASS = re.compile(r"(Buffer|Cache|Memory|Queue|Pool|Replay|Ring|Window|History|LRU)\Z").search
_BOUND_NAMES = ("capacity", "maxsize", "max_size", "maxlen", "max_len", "buffer_size", "max_entries", "max_items")
_IS_SIDE_RECORD = re.compile(r"(\b|_)(log|stats|metrics|errors|audit|trace)s?(\b|_)").search
_ARRAYS = ("numpy.ndarray", "torch.Tensor")
_CONTAINERS = (list, dict, deque, set)


def declared_capacity(context: Context, info: TypeInfo, referents: Referents) -> list[Extension]:
    """Return an extension that records the declared capacity, or none if the class's name suggests no bound."""
    if not any(map(_BOUNDED_CLASS, (info.name, *info.bases))):
        return []
    recorder = context.recorder
    names = [prefix + name for name in _BOUND_NAMES for prefix in ("", "_")]
    labels = set(map(recorder.attribute, names))

    def inspect(obj: Any) -> None:
        fields = referents.labelled(obj)
        for label, scope in list(fields):
            if label == recorder.own_dict:
                fields += [(recorder.attribute(key), value) for key, value in dict.items(scope) if type(key) is str]
        capacity = next((value for label, value in fields if label in labels and type(value) is int), 0)
        if capacity <= 0:
            return
        if any(classes.full_name(type(value)) in _ARRAYS for _, value in fields):
            return  # the bound is that of a preallocated ring, and a list beside it is something else
        for label, value in fields:
            if _IS_SIDE_RECORD(recorder.attribute_names.get(label, "")):
                continue
            base: Any = next((base for base in _CONTAINERS if classes.derives(type(value), base)), None)
            if base and label != recorder.own_dict and base.__len__(value) <= capacity:
                recorder.bound(id(value), capacity, base.__len__(value))

    return [Extension(inspectors=(inspect,))]
