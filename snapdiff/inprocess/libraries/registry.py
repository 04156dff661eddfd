"""The descriptions that users give of their own native-backed types."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, TypeVar
from weakref import ref

from snapdiff.inprocess.heap.context import Context, Extension, Labelled
from snapdiff.storage.schema import SPACES, Ref, Trait

Instance = TypeVar("Instance")


class _Registration(NamedTuple):
    cls: ref[type]
    size: Callable[[Any], int] | None
    name: Callable[[Any], str] | None
    references: Callable[[Any], Mapping[str, object]] | None
    space: str


_registrations: dict[int, _Registration] = {}


def register(
    cls: type[Instance],
    *,
    size: Callable[[Instance], int] | None = None,
    name: Callable[[Instance], str] | None = None,
    references: Callable[[Instance], Mapping[str, object]] | None = None,
    space: str = "native",
) -> None:
    """Describe what the instances of `cls`, and of its subclasses, hold outside Python.

    `size` returns the native bytes that one owns, `name` what to call it, and `references` the Python objects that it
    holds, by attribute name. `space` is "native", "gpu" or "heap". The functions run during a capture, perhaps in a
    forked child, so they must only read. If one raises, that one fact is left out.
    """
    if space not in SPACES:
        raise ValueError(f"space must be one of {', '.join(SPACES)}, not {space!r}")
    _registrations[id(cls)] = _Registration(ref(cls), size, name, references, space)


def _extension(context: Context, entry: _Registration) -> Extension:
    recorder = context.recorder

    def take_name(obj: Any) -> None:
        if entry.name:
            recorder.name(id(obj), entry.name(obj))

    def list_references(obj: Any) -> Labelled:
        held = entry.references(obj) if entry.references else {}
        return [(recorder.label(f".{key}", Ref.PLAIN), target) for key, target in held.items()]

    size = (lambda obj: int(entry.size(obj))) if entry.size else None  # type: ignore[misc]
    return Extension(size, (take_name, list_references), Trait.NONE if size else Trait.OPAQUE, entry.space)


def has_registrations() -> bool:
    return bool(_registrations)


def registered(context: Context) -> dict[int, Extension]:
    """Return an extension for each registered class that is still alive, by the address of the class."""
    return {key: _extension(context, entry) for key, entry in list(_registrations.items()) if entry.cls() is not None}
